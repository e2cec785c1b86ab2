"""`swlink report`."""

import json
import os
import sys
from typing import List, Optional

from swlink.link.request import Request
from swlink.link.toolchain import standalone_toolchain
from swlink.report.collect import collect
from swlink.report.document import SCHEMA, document, narrowed
from swlink.report.text import render
from swlink.rewrite.settings import Settings
from swlink.system.console import say, show
from swlink.system.errors import SwlinkError


def run(
    files: List[str], kernel: Optional[str], as_json: bool, settings: Settings, request: Request
) -> int:
    entries = []
    with standalone_toolchain(request, settings.isa) as toolchain:
        for path in files:
            try:
                found = collect(path, settings, lambda: toolchain.models(probe_first=False))
                entry = document(found, not settings.no_ldm_stack)
                entries.append(entry if kernel is None else narrowed(entry, kernel))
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
        show("\n\n".join(render(it, colour, settings.tables, kernel is not None) for it in entries))
    return 0 if len(entries) == len(files) else 1
