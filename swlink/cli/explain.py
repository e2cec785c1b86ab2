"""`swlink explain`."""

import os
import sys
from typing import List, Optional

from swlink.advice.study import Study
from swlink.analysis.facts import facts_of
from swlink.cli.collecting import open_reports
from swlink.cli.opening import open_executable
from swlink.elf.archive import is_archive
from swlink.elf.image import ET_REL, Elf
from swlink.link.request import Request
from swlink.link.toolchain import standalone_toolchain
from swlink.program.job import Job
from swlink.program.program import Program
from swlink.report.addresses import addresses_in_log, addresses_of_word
from swlink.report.explain import Explainer
from swlink.rewrite.settings import Settings
from swlink.system.console import ascii_safe, show
from swlink.system.errors import SwlinkError, UsageError
from swlink.system.files import map_file, read_stream

_LARGEST_LOG = 1 << 28


def run(path: str, words: List[str], settings: Settings, job: Job, request: Request) -> int:
    words = [] if words == ["-"] else words
    if not words and (not sys.stdin or sys.stdin.isatty()):
        raise UsageError("no address; give one, or pipe the job's log to standard input")
    explainer = _open(path, job, request)
    program, joined = explainer.program, explainer.joined
    if words:
        addresses = [it for word in words for it in addresses_of_word(program, joined, word)]
    else:
        addresses = addresses_in_log(program, joined, os.fsdecode(read_stream("-", _LARGEST_LOG)))
    show(ascii_safe("\n".join(explainer.explain(addresses))))
    return 0


def _open(path: str, job: Job, request: Request) -> Explainer:
    data = map_file(path)
    if is_archive(data) or Elf(path, data).kind == ET_REL:
        (report,) = open_reports([path], None, job, request)
        if not report.study:
            raise SwlinkError(f"{path}: it has no slave code; pass a slave object, or the program")
        return Explainer(report.study.program, lambda: report.study, report.subject.joined)
    elf = open_executable(path)
    with standalone_toolchain(request) as toolchain:
        program = Program(elf, toolchain.models(probe_first=False), job)

    def study() -> Optional[Study]:
        facts = facts_of(program.as_linked())
        return Study(facts) if facts else None

    return Explainer(program, study, None)
