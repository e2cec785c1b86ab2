"""`swlink check`."""

from typing import Optional

from swlink.cli.opening import open_executable
from swlink.link.request import Request
from swlink.link.toolchain import standalone_toolchain
from swlink.report.baseline import compare
from swlink.report.collect import collect
from swlink.report.document import document
from swlink.report.drift import find_drift
from swlink.rewrite.room import overflows
from swlink.rewrite.settings import Settings
from swlink.system.console import ascii_safe, counted, say, show
from swlink.system.errors import SwlinkError


def run(path: str, baseline: Optional[str], settings: Settings, request: Request) -> int:
    open_executable(path)
    with standalone_toolchain(request, settings.isa) as toolchain:
        found = collect(path, settings, lambda: toolchain.models(probe_first=False))
    (part,), entry = found.parts, document(found, not settings.no_ldm_stack)
    if part.program.is_stripped:
        raise SwlinkError(f"{path}: stripped, so its kernels cannot be told; check it before strip")
    findings = overflows(part.program, part.facts, settings.no_ldm_stack)
    notes = [warning for warning in entry["warnings"] if warning not in findings]
    notes += [
        f"kernel {it['demangled']} may not fit, since its stack has no bound: {it['unbounded']}"
        for it in entry["kernels"]
        if it["unbounded"] and not settings.no_ldm_stack
    ]
    results = [find_drift(part.facts)] if part.facts and entry["kernels"] else []
    results += [compare(baseline, entry)] if baseline else []
    for result in results:
        findings += result.findings
        notes += [note for note in result.notes if note not in notes]
    if not entry["kernels"]:
        notes.append("no kernel was found, so no stack or struct was checked")
    for note in notes:
        say(f"warning: {path}: {ascii_safe(note)}")
    if findings:
        show(ascii_safe("\n".join(findings)))
        say(f"error: {path}: {counted(len(findings), 'finding')}")
    elif not request.quiet:
        show(f"{path}: ok: no findings in {counted(len(entry['kernels']), 'kernel')}")
    return 1 if findings else 0
