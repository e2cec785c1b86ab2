"""The lines of the result, and the block of text for a bug report."""

import os
import platform
import pwd
import re
from contextlib import suppress
from typing import List, NamedTuple

from swlink import __version__
from swlink.system.console import ascii_safe

OK, FAILED, NOT_CHECKED = "ok", "FAILED", "not checked"


class Result(NamedTuple):
    name: str
    status: str
    # What was seen, and what follows for the user.
    text: str

    @property
    def line(self) -> str:
        return ascii_safe(f"{self.status:11}  {self.name}: {self.text}")


def for_a_bug_report(facts: List[str], rows: List[Result]) -> str:
    lines = [
        f"swlink {__version__}, Python {platform.python_version()}, {platform.machine()}",
        *facts,
        *(row.line for row in rows),
    ]
    block = ascii_safe(_anonymous("\n".join(lines)))
    return f"----- for a bug report -----\n{block}\n----- end -----"


def _anonymous(text: str) -> str:
    """A compiler's message may name a folder, the user or the machine."""
    text = re.sub(r"(?<![\w.])/[^:;'\"`\n]*/", ".../", text)
    home, machine = os.path.expanduser("~"), platform.node()
    names = [os.environ.get(variable, "") for variable in ("USER", "LOGNAME")]
    with suppress(KeyError):
        names.append(pwd.getpwuid(os.getuid()).pw_name)
    for name in [os.path.basename(home), machine, machine.partition(".")[0], *names]:
        if name:
            text = re.sub(rf"(?<![a-zA-Z0-9]){re.escape(name)}(?![a-zA-Z0-9])", "...", text)
    return text
