"""`swlink report`."""

import json
import os
import sys
from typing import List, Optional

from swlink.advice.study import Study
from swlink.cli.adviser import heap_amounts
from swlink.cli.collecting import open_reports
from swlink.link.request import Request
from swlink.program.job import Job
from swlink.program.prospects import Prospects
from swlink.report.document import SCHEMA, document
from swlink.report.style import View
from swlink.report.text import render
from swlink.rewrite.prospects import find_prospects
from swlink.rewrite.settings import Settings
from swlink.system.console import say, show


def run(
    paths: List[str],
    kernel: Optional[str],
    lists_all: bool,
    as_json: bool,
    settings: Settings,
    job: Job,
    request: Request,
) -> int:
    reports = open_reports(paths, kernel, job, request, lambda error: say(f"error: {error}"))
    for report in reports:
        for skipped in report.file.skipped:
            say(f"warning: skipped {skipped}")
        if report.study and not report.subject.joined:
            report.prospects = _prospects(report.study, settings)
    if as_json:
        show(json.dumps({"schema": SCHEMA, "files": list(map(document, reports))}, indent=1))
    elif reports:
        is_terminal = sys.stdout.isatty() and os.environ.get("TERM") != "dumb"
        view = View(
            has_colour=is_terminal and not os.environ.get("NO_COLOR"),
            lists_all=lists_all or kernel is not None,
            unfolds=lists_all,
            lists_tables=lists_all or settings.tables,
        )
        show("\n\n".join(render(report, view) for report in reports))
    return 0 if len(reports) == len(paths) else 1


def _prospects(study: Study, settings: Settings) -> Prospects:
    return find_prospects(study.facts, settings, lambda _: heap_amounts(study))
