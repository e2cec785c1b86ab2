"""`swlink check`."""

from typing import List, Optional

from swlink.advice.answers import KERNELS, Answer
from swlink.cli.collecting import open_files
from swlink.link.request import Request
from swlink.program.job import Job
from swlink.report.baseline import compare
from swlink.report.document import document
from swlink.rewrite.settings import Settings
from swlink.system.console import ascii_safe, counted, say, show
from swlink.system.errors import SwlinkError


def run(
    paths: List[str],
    baseline: Optional[str],
    fails_on_doubts: bool,
    kernel: Optional[str],
    settings: Settings,
    job: Job,
    request: Request,
) -> int:
    files = open_files(paths, kernel, settings, job, request)
    title = f"{paths[0]} and {len(paths) - 1} more" if paths[2:] else " ".join(paths)
    for found in files:
        if found.kind == "executable" and found.parts[0].program.is_stripped:
            raise SwlinkError(
                f"{found.path}: stripped, so its kernels cannot be told; check it before strip"
            )
    answers = [it for found in files for it in found.answers(with_types=True)]
    answers += (
        Answer(KERNELS, f"skipped {it}", is_doubt=True) for found in files for it in found.skipped
    )
    if baseline:
        answers += compare(baseline, [document(it, not job.no_ldm_stack) for it in files])
    studied = [(found, study) for found in files for study in found.studies]
    kernels = sum(len(found.kernels(study)) for found, study in studied)
    if not kernels:
        fix = "pass the linked program, or the slave's objects"
        answers.append(
            Answer(KERNELS, "no kernel was found, so no stack or struct was checked", fix, True)
        )
    partly = {
        (id(study), it.address)
        for found, study in studied
        for it in study.facts.transfers
        if it.unchecked and not it.mistakes and found.shows(study, it.address, it.kernels)
    }
    failures = list(dict.fromkeys(it.text for it in answers if it.cause and not it.is_doubt))
    doubts = list(dict.fromkeys(it.text for it in answers if it.is_doubt))
    for doubt in doubts:
        say(f"warning: {title}: undecided: {ascii_safe(doubt)}")
    if failures:
        show(ascii_safe("\n".join(failures)))
        say(f"error: {title}: {counted(len(failures), 'finding')}")
    elif doubts and fails_on_doubts:
        say(f"error: {title}: --strict: {counted(len(doubts), 'question')} could not be decided")
    if not request.quiet:
        holding = sum(not it.cause for it in answers)
        counts = f"{holding} hold, {len(failures)} fail, {len(doubts)} undecided"
        counts += f"; {counted(len(partly), 'DMA transfer')} not checked in full" * bool(partly)
        verdict = counted(len(failures), "finding") if failures else "no findings"
        is_whole = not (failures or doubts or partly)
        show(f"{title}: {'ok: ' * is_whole}{verdict} in {counted(kernels, 'kernel')}; {counts}")
    return 1 if failures or (doubts and fails_on_doubts) else 0
