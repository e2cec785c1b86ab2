"""`swlink include-dir`."""

import hashlib
import os

import swlink
from swlink.system.console import show
from swlink.system.errors import SwlinkError
from swlink.system.files import read_file, shipped, write_file

_HEADER = "tuple_spawn.hpp"


def run() -> int:
    folder = os.path.join(os.path.dirname(os.path.abspath(swlink.__file__)), "include")
    show(folder if os.path.isdir(folder) else _unpack())
    return 0


def _unpack() -> str:
    """A compiler cannot read inside the zipapp. Each version of the header gets its own folder."""
    header = shipped(f"include/{_HEADER}")
    cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    folder = os.path.abspath(os.path.join(cache, "swlink", hashlib.sha256(header).hexdigest()[:16]))
    path = os.path.join(folder, _HEADER)
    if not os.path.isfile(path) or read_file(path) != header:
        try:
            os.makedirs(folder, exist_ok=True)
        except OSError as error:
            raise SwlinkError(
                f"{folder}: cannot write: {error.strerror}; set XDG_CACHE_HOME to a folder of yours"
            ) from None
        write_file(path, memoryview(header))
    return folder
