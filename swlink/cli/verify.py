"""`swlink verify`."""

from itertools import chain
from typing import Iterator, Optional

from swlink.cli.opening import open_executable
from swlink.elf.record import read_record
from swlink.link.request import Request
from swlink.link.toolchain import standalone_toolchain
from swlink.opcodes.store import recorded_models
from swlink.program.job import Job
from swlink.rewrite.claims import fresh_claims
from swlink.rewrite.settings import Settings
from swlink.system.console import ascii_safe, counted, first_few, say, show
from swlink.verify.check import Verdict, verify
from swlink.verify.second_reader import lief_violations


def run(
    path: str, original_path: Optional[str], settings: Settings, job: Job, request: Request
) -> int:
    elf = open_executable(path)
    original = open_executable(original_path) if original_path else None
    with standalone_toolchain(request) as toolchain:
        forced = [toolchain.forced_model] if toolchain.forced_model else []
        models = forced or chain(recorded_models(), toolchain.probed_models())
        verdict = verify(elf, models, fresh_claims, job.ldm_base, original)
    second_opinion = lief_violations(elf)
    wrong = verdict.wrong + (second_opinion or [])
    unproved = verdict.doubts
    if wrong:
        show(ascii_safe("\n".join(wrong + unproved)))
        say(f"error: {path}: {counted(len(wrong), 'violation')}; do not run it; link it again")
    elif unproved:
        causes = ascii_safe(first_few(unproved))
        say(f"error: {path}: cannot check it, though nothing wrong was found: {causes}")
    elif not request.quiet:
        checks = list(_checks(verdict, original_path, read_record(elf) is not None))
        if second_opinion is not None:
            checks.append("lief agrees")
        show(f"{path}: ok: {'; '.join(checks)}")
    return 1 if wrong or unproved else 0


def _checks(verdict: Verdict, original: Optional[str], has_record: bool) -> Iterator[str]:
    yield f"{counted(verdict.patched, 'patched load')} correct"
    if verdict.moved:
        yield f"{counted(verdict.moved, 'use')} of moved data correct"
    yield f"{verdict.left} left in the GOT"
    if verdict.unrecorded:
        cause = "the original is patched too" if original else "an earlier swlink kept no record"
        yield (
            f"NOT CHECKED, since {cause}: the other instructions, most destination registers, and "
            f"which address {verdict.weakly_checked} loads of static symbols yield "
            "(--original with the unpatched file checks those)"
        )
    if original:
        yield f"nothing else differs from {original}"
    elif has_record:
        yield "no other slave instruction has changed"
