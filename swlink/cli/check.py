"""`swlink check`."""

from typing import List, Optional

from swlink.advice.findings import FAILS, HOLDS, KERNELS, UNDECIDED, Finding, as_a_compilers
from swlink.cli.collecting import open_reports
from swlink.link.request import Request
from swlink.program.job import Job
from swlink.report.baseline import Comparison, compare
from swlink.report.document import document
from swlink.report.inputs import EXECUTABLE
from swlink.report.report import Report
from swlink.rewrite.settings import Settings
from swlink.system.console import ascii_safe, counted, note, say, show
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
    reports = open_reports(paths, kernel, job, request)
    title = f"{paths[0]} and {len(paths) - 1} more" if len(paths) > 2 else " ".join(paths)
    findings = _findings(reports)
    comparison = Comparison([], set())
    if baseline:
        comparison = compare(baseline, list(map(document, reports)))
    findings += comparison.findings

    failures = as_a_compilers((it for it in findings if it.status == FAILS), title, "error")
    doubts = [finding for finding in findings if finding.status == UNDECIDED]
    notes = as_a_compilers((it for it in doubts if not comparison.accepts(it)), title, "note")
    for line in notes:
        note(ascii_safe(line))
    if failures:
        show(ascii_safe("\n".join(failures)))
        say(f"error: {title}: {counted(len(failures), 'finding')}")
    elif notes and fails_on_doubts:
        say(f"error: {title}: --strict: {counted(len(notes), 'question')} could not be decided")
    if not request.quiet:
        undecided = len(as_a_compilers(doubts, title, "note"))
        summary = _summary(reports, findings, len(failures), undecided)
        if undecided > len(notes):
            summary += f"; the baseline accepts {counted(undecided - len(notes), 'doubt')}"
        show(f"{title}: {summary}")
    return 1 if failures or (notes and fails_on_doubts) else 0


def _findings(reports: List[Report]) -> List[Finding]:
    findings = []
    for report in reports:
        path, kind, parts, skipped = report.file
        if kind == EXECUTABLE and parts[0].program.is_stripped:
            cause = "stripped, so its kernels cannot be told"
            raise SwlinkError(f"{path}: {cause}; check it before strip")
        findings += report.all_findings
        findings += (Finding(KERNELS, UNDECIDED, f"skipped {cause}") for cause in skipped)
    if not any(report.kernel_count for report in reports):
        cause = "no kernel was found, so no stack or struct was checked"
        fix = "pass the linked program, or the slave's objects"
        findings.append(Finding(KERNELS, UNDECIDED, cause, fix))
    return findings


def _summary(reports: List[Report], findings: List[Finding], failures: int, doubts: int) -> str:
    partly = {
        (report.study, transfer.address)
        for report in reports
        for transfer in report.transfers
        if transfer.unchecked and not transfer.mistakes
    }
    verdict = counted(failures, "finding") if failures else "no findings"
    if not (failures or doubts or partly):
        verdict = f"ok: {verdict}"
    kernels = counted(sum(report.kernel_count for report in reports), "kernel")
    holding = [finding for finding in findings if finding.status == HOLDS]
    summary = f"{verdict} in {kernels}; {len(holding)} hold, {failures} fail, {doubts} undecided"
    if partly:
        summary += f"; {counted(len(partly), 'DMA transfer')} not checked in full"
    return summary
