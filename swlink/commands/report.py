"""`swlink report`."""

import json
import os
import sys
from argparse import Namespace

from swlink.errors import SwlinkError, say, show
from swlink.options import Options
from swlink.report.collect import collect
from swlink.report.document import document
from swlink.report.text import render
from swlink.toolchain import Toolchain

SCHEMA = 1


def run(arguments: Namespace, options: Options, toolchain: Toolchain) -> int:
    entries = []
    for path in arguments.files:
        try:
            entries.append(document(collect(path, options, toolchain)))
        except SwlinkError as error:
            say(f"error: {error}")
    for entry in entries:
        for skipped in entry["skipped"]:
            say(f"warning: skipped {skipped}")
    if arguments.json:
        show(json.dumps({"schema": SCHEMA, "files": entries}, indent=1))
    elif entries:
        is_terminal = sys.stdout.isatty() and os.environ.get("TERM") != "dumb"
        colour = is_terminal and not os.environ.get("NO_COLOR")
        show("\n\n".join(render(entry, colour) for entry in entries))
    return 0 if len(entries) == len(arguments.files) else 1
