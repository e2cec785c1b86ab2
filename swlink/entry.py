"""The start of every run. A command that is no final link is exec'd before any heavy import."""

import os
import sys

from swlink.errors import SwlinkError, UsageError, cannot_run, say, show
from swlink.flags import COMMANDS, flag_length
from swlink.link.line import LinkLine

_SYMLINK_PREFIX = "swlink-"


def main() -> None:
    try:
        own, command = _split(os.path.basename(sys.argv[0]), sys.argv[1:])
        line = LinkLine(command) if command else None
        if line and not line.is_final_link:
            _pass_through(command, own + os.environ.get("SWLINK_FLAGS", "").split())
        from swlink.cli import run

        sys.exit(run(own, line))
    except SwlinkError as error:
        say(f"error: {error}")
        sys.exit(error.exit_status)


def _split(program: str, arguments: "list[str]") -> "tuple[list[str], list[str]]":
    """Our own words, led by the command's name, and the user's command, which is never parsed."""
    driver = program[len(_SYMLINK_PREFIX) :] if program.startswith(_SYMLINK_PREFIX) else ""
    if driver[:1].isalpha() and not driver.endswith(".pyz"):
        return ["link"], [driver, *arguments]
    own: "list[str]" = []
    rest = arguments
    is_explicit = False
    while rest:
        length = flag_length(rest[0])
        if length:
            own, rest = own + rest[:length], rest[length:]
        elif rest[0] == "link" and not is_explicit:
            is_explicit, rest = True, rest[1:]
        elif rest[0] in COMMANDS and not is_explicit:
            return [rest[0], *own, *rest[1:]], []
        elif rest[0] == "--":
            return ["link", *own], rest[1:]
        elif rest[0] in ("-h", "--help", "help"):
            return (["link", "--help"] if is_explicit else ["--help"]), []
        elif rest[0] == "--version":
            return rest[:1], []
        elif rest[0].startswith("-"):
            raise UsageError(f"unknown option {rest[0]} before the driver; see `swlink link -h`")
        else:
            break
    return (["link", *own] if arguments else []), rest


def _pass_through(command: "list[str]", own: "list[str]") -> None:
    import signal

    own = [word.strip("'\"") for word in own]
    if {"-v", "--verbose", "--dry-run"}.intersection(own):
        from swlink.process import shown

        if "--dry-run" in own:
            show(shown(command))
            sys.exit(0)
        say(f"run: {shown(command)}")
    # Python ignores these two, and an exec would hand that on.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    try:
        os.execvp(command[0] or " ", command)
    except OSError as error:
        raise cannot_run(command[0], error) from None
