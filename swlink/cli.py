"""Run one command: options from the environment and the line, signals, and the exit status."""

import gc
import os
import shlex
import signal
from typing import List, Optional

from swlink.errors import SwlinkError, UsageError
from swlink.flags import COMMANDS, SHORT_FLAGS, flag_length
from swlink.link.line import LinkLine
from swlink.options import Options
from swlink.process import Interrupted, catch_signals, die_by


def run(own: List[str], line: Optional[LinkLine]) -> int:
    # A run is short and makes few cycles; the collector would only rescan the large tables.
    gc.disable()
    try:
        catch_signals()
        return _dispatch([*own[:1], *_from_environment(own[:1]), *own[1:]], line)
    except Interrupted as interruption:
        die_by(interruption.number)
        return 128 + interruption.number
    except BrokenPipeError:
        die_by(signal.SIGPIPE)
        return 1
    except OSError as error:
        raise SwlinkError(f"{error.filename or 'cannot write'}: {error.strerror}") from None


def _dispatch(own: List[str], line: Optional[LinkLine]) -> int:
    if line and own == ["link"]:
        options = Options()
    else:
        from swlink.arguments import parse

        options, arguments = parse(own)
        if arguments.command != "link":
            from swlink.commands import run_command

            return run_command(arguments, options)
    if not line:
        raise UsageError("no link command follows; try `swlink sw5g++ host.o slave.o -o app`")
    from swlink.link.wrapper import link

    return link(line, options)


def _from_environment(command: List[str]) -> List[str]:
    """Those of SWLINK_FLAGS that the command takes."""
    if not command or command[0] not in COMMANDS:
        return []
    try:
        words = shlex.split(os.environ.get("SWLINK_FLAGS", ""))
    except ValueError as error:
        raise UsageError(f"SWLINK_FLAGS: {error}; check its quotes") from None
    taken = []
    while words:
        length = flag_length(words[0])
        if not 0 < length <= len(words):
            raise UsageError(f"SWLINK_FLAGS: {words[0]} is no whole option; see `swlink link -h`")
        if SHORT_FLAGS.get(words[0], words[0].partition("=")[0]) in COMMANDS[command[0]][0]:
            taken += words[:length]
        words = words[length:]
    return taken
