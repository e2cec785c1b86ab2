"""The start of every run. A command that is no final link is exec'd before any heavy import."""

import _signal  # type: ignore[import-not-found]  # loaded already, unlike `signal`
import os
import sys

_SYMLINK_PREFIX = "swlink-"
# Enough of the command line to find where the user's command starts. typer parses it later.
COMMANDS = """link selftest patch unpatch reserve report check explain verify probe
    include-dir""".split()
VALUE_OPTIONS = """--slave-cc --isa --ldm-base --ldm-size --ldm-budget --prefer --only --skip
    --alias --copy-pack --stack --heap --cache-size --ldm-share-size""".split()
SWITCHES = """--relax --tables --patch --no-patch --strict --no-ldm-stack --ldm-stack
    --no-rename --quiet --dry-run --keep-temps --verbose -v""".split()


def main() -> None:
    _die_on_interrupt()
    from swlink.link.line import LinkLine
    from swlink.system.console import say
    from swlink.system.errors import SwlinkError

    _restore_locale()
    try:
        own, command = _split(os.path.basename(sys.argv[0]), sys.argv[1:])
        line = LinkLine(command) if command else None
        if line and not line.is_final_link:
            _pass_through(command, own + os.environ.get("SWLINK_FLAGS", "").split())
        # typer would draw its help with rich, if it found that, and take a while to import it.
        sys.modules.setdefault("rich", None)  # type: ignore[arg-type]
        from swlink.cli.run import run

        status = run(own, line)
        # All is written and closed. Freeing a large link's objects one by one would take a while.
        for stream in filter(None, (sys.stdout, sys.stderr)):
            stream.flush()
        os._exit(status)
    except SwlinkError as error:
        say(f"error: {error}")
        sys.exit(error.exit_status)


def _die_on_interrupt() -> None:
    """Until there is something to clean up, Ctrl-C simply ends the process."""
    if _signal.getsignal(_signal.SIGINT) is not _signal.default_int_handler:
        return
    # Blocked meanwhile: Python prints an error for a signal that comes just as its handler goes.
    try:
        _signal.pthread_sigmask(_signal.SIG_BLOCK, [_signal.SIGINT])
    except KeyboardInterrupt:
        os.kill(os.getpid(), _signal.SIGINT)
    _signal.signal(_signal.SIGINT, _signal.SIG_DFL)
    _signal.pthread_sigmask(_signal.SIG_UNBLOCK, [_signal.SIGINT])


def _restore_locale() -> None:
    """In the C locale Python exports an LC_CTYPE of its own, which children would inherit."""
    if "LC_CTYPE" in os.environ and os.access("/proc/self/environ", os.R_OK):
        with open("/proc/self/environ", "rb") as file:
            given = dict(entry.partition(b"=")[::2] for entry in file.read().split(b"\0"))
        if b"LC_CTYPE" in given:
            os.environb[b"LC_CTYPE"] = given[b"LC_CTYPE"]
        else:
            del os.environ["LC_CTYPE"]


def _split(program: str, arguments: "list[str]") -> "tuple[list[str], list[str]]":
    """Our own words, led by the command's name, and the user's command, which is never parsed."""
    driver = program[len(_SYMLINK_PREFIX) :] if program.startswith(_SYMLINK_PREFIX) else ""
    if driver[:1].isalpha() and not driver.endswith(".pyz"):
        return ["link"], [driver, *arguments]
    own: "list[str]" = []
    rest = arguments
    is_explicit = False
    while rest:
        if rest[0].partition("=")[0] in VALUE_OPTIONS + SWITCHES:
            length = 2 if rest[0] in VALUE_OPTIONS else 1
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
            from swlink.system.errors import UsageError

            raise UsageError(f"unknown option {rest[0]} before the driver; see `swlink link -h`")
        else:
            break
    return (["link", *own] if arguments else []), rest


def _pass_through(command: "list[str]", own: "list[str]") -> None:
    from swlink.system.console import say, show
    from swlink.system.errors import cannot_run

    own = [word.strip("'\"") for word in own]
    if {"-v", "--verbose", "--dry-run"}.intersection(own):
        from swlink.system.process import shown

        if "--dry-run" in own:
            show(shown(command))
            sys.exit(0)
        say(f"run: {shown(command)}")
    # Python ignores these two, and an exec would hand that on.
    _signal.signal(_signal.SIGPIPE, _signal.SIG_DFL)
    _signal.signal(_signal.SIGXFSZ, _signal.SIG_DFL)
    try:
        os.execvp(command[0] or " ", command)
    except OSError as error:
        from difflib import get_close_matches

        failure = cannot_run(command[0], error)
        for meant in get_close_matches(command[0], COMMANDS, 1, cutoff=0.75):
            failure.args = (f"{failure}, or did you mean `swlink {meant}`?",)
        raise failure from None
