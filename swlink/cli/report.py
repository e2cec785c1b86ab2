"""`swlink report`."""

import json
import os
import sys
from typing import List, Optional

from swlink.cli.collecting import open_files
from swlink.link.request import Request
from swlink.program.job import Job
from swlink.report.document import SCHEMA, document, outline
from swlink.report.style import View
from swlink.report.text import render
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
    files = open_files(paths, kernel, settings, job, request, lambda error: say(f"error: {error}"))
    stack_in_ldm = not job.no_ldm_stack
    if as_json:
        entries = [document(found, stack_in_ldm) for found in files]
        show(json.dumps({"schema": SCHEMA, "files": entries}, indent=1))
    elif files:
        is_terminal = sys.stdout.isatty() and os.environ.get("TERM") != "dumb"
        view = View(
            has_colour=is_terminal and not os.environ.get("NO_COLOR"),
            lists_all=lists_all or kernel is not None,
            unfolds=lists_all,
            lists_tables=lists_all or settings.tables,
        )
        show("\n\n".join(render(it, outline(it, stack_in_ldm), view) for it in files))
    return 0 if len(files) == len(paths) else 1
