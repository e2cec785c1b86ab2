"""`swlink report`."""

import json
import os
import sys
from typing import List, Optional

from swlink.link.request import Request
from swlink.link.toolchain import Toolchain, standalone_toolchain
from swlink.report.collect import collect
from swlink.report.document import document
from swlink.report.text import render
from swlink.rewrite.settings import Settings
from swlink.system.console import say, show
from swlink.system.errors import SwlinkError

SCHEMA = 1


def run(
    files: List[str], kernel: Optional[str], as_json: bool, options: Settings, request: Request
) -> int:
    with standalone_toolchain(request, options.isa) as toolchain:
        return _run(files, kernel, as_json, options, request, toolchain)


def _run(
    files: List[str],
    kernel: Optional[str],
    as_json: bool,
    options: Settings,
    request: Request,
    toolchain: Toolchain,
) -> int:
    entries = []
    for path in files:
        try:
            entries.append(
                document(collect(path, options, lambda: toolchain.models(options.relax)))
            )
        except SwlinkError as error:
            say(f"error: {error}")
    for entry in entries:
        for skipped in entry["skipped"]:
            say(f"warning: skipped {skipped}")
    if as_json:
        show(json.dumps({"schema": SCHEMA, "files": entries}, indent=1))
    elif entries:
        is_terminal = sys.stdout.isatty() and os.environ.get("TERM") != "dumb"
        colour = is_terminal and not os.environ.get("NO_COLOR")
        show("\n\n".join(render(entry, colour) for entry in entries))
    return 0 if len(entries) == len(files) else 1
