"""Run one command: options from the environment and the line, signals, and the exit status."""

import gc
import os
import shlex
import signal
from typing import Any, Iterator, List, Optional, Tuple

import typer
from typer.core import TyperCommand, TyperOption

from swlink.cli.app import app
from swlink.link.line import LinkLine
from swlink.system.errors import SwlinkError, UsageError
from swlink.system.signals import catch_signals, die_by

# An older typer builds on click, and a newer on its own copy. Neither exports this class.
_BAD_USAGE: Any = typer.BadParameter.__base__


def run(own: List[str], line: Optional[LinkLine]) -> int:
    # A run is short and makes few cycles; the collector would only rescan the large tables.
    gc.disable()
    try:
        catch_signals()
        return _dispatch(own, line)
    except BrokenPipeError:
        die_by(signal.SIGPIPE)
        return 1
    except OSError as error:
        raise SwlinkError(f"{error.filename or 'cannot write'}: {error.strerror}") from None


def _dispatch(own: List[str], line: Optional[LinkLine]) -> int:
    root: Any = typer.main.get_command(app)
    command = root.commands.get(own[0]) if own else None
    if command:
        link, given = root.commands["link"], own[1:]
        if command.name == "include-dir":
            # So that a makefile's `$(SWLINK) include-dir` works whatever options $(SWLINK) holds.
            given = [word for known, words in _options(given, link) if not known for word in words]
        own = [own[0], *_from_environment(command, link), *given]
    # Not click's `main`, which refuses the C locale on Python 3.6 and prints errors its own way.
    try:
        with root.make_context("swlink", own, obj=line) as context:
            # click 8.0 drops the result where there is no command.
            return int(root.invoke(context) or 0)
    except typer.Exit as finished:
        return finished.exit_code
    except _BAD_USAGE as error:
        name = f"swlink {command.name}" if command else "swlink"
        message = error.format_message().rstrip(".")
        raise UsageError(f"{message[:1].lower()}{message[1:]}; see `{name} -h`") from None


def _options(words: List[str], command: TyperCommand) -> Iterator[Tuple[Optional[Any], List[str]]]:
    """The words in groups, each with the option of `command` that it spells in full, if any."""
    by_name = {name: it for it in command.params for name in it.opts if name.startswith("-")}
    while words:
        name, equals, _ = words[0].partition("=")
        option = by_name.get(name)
        length = 2 if isinstance(option, TyperOption) and not (option.is_flag or equals) else 1
        yield (option if length <= len(words) else None), words[:length]
        words = words[length:]


def _from_environment(command: TyperCommand, link: TyperCommand) -> List[str]:
    """Those of SWLINK_FLAGS that the command takes."""
    try:
        words = shlex.split(os.environ.get("SWLINK_FLAGS", ""))
    except ValueError as error:
        raise UsageError(f"SWLINK_FLAGS: {error}; check its quotes") from None
    taken = []
    for option, spelling in _options(words, link):
        if not option:
            raise UsageError(
                f"SWLINK_FLAGS: {spelling[0]} is no whole option; see `swlink link -h`"
            )
        if any(option.name == own.name for own in command.params):
            taken += spelling
    return taken
