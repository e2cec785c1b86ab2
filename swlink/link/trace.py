"""What `ld -t` prints: one line for each file that it reads."""

import os
import re
from typing import Optional

# A path; `(archive)member`; or `-lname (path)`.
_TRACED = re.compile(r"\((?P<archive>.+)\)[^()/]+|-l\S+ \((?P<library>.+)\)")
_MODE_TRACE = re.compile(r"\S*ld: mode \w+")
# What the driver compiled for this link, and has deleted.
_TEMPORARY_OBJECT = re.compile(r"(/.+|\S+)\.o")


def traced_file(line: str) -> Optional[str]:
    match = _TRACED.fullmatch(line)
    paths = [line, *filter(None, match.groups())] if match else [line]
    return next(filter(os.path.isfile, paths), None)


def without_trace(stdout: bytes) -> bytes:
    def is_trace(line: str) -> bool:
        return bool(
            traced_file(line) or _MODE_TRACE.fullmatch(line) or _TEMPORARY_OBJECT.fullmatch(line)
        )

    lines = stdout.splitlines(keepends=True)
    return b"".join(line for line in lines if not is_trace(os.fsdecode(line).rstrip("\n")))
