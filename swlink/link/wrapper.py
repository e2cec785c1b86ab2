"""The `link` command: settle the rounds, patch the result, and deliver it."""

import os
import shutil
from contextlib import suppress
from stat import S_ISFIFO
from typing import List

from swlink.errors import SwlinkError, counted, say, show
from swlink.files import explained, is_special, move_into_place, scratch_folder
from swlink.link.line import LinkLine
from swlink.link.linker import STANDARD_INPUTS, Guess, link_command
from swlink.link.rounds import Outcome, Rounds
from swlink.names.aliases import parse_aliases
from swlink.options import Options
from swlink.process import Interrupted, Runner, shown
from swlink.toolchain import Toolchain, compile_command, slave_compilers


def link(line: LinkLine, options: Options) -> int:
    if options.dry_run:
        show("\n".join(_planned_commands(line, options)))
        return 0
    _check_line(line)
    keep = options.keep_temps
    with scratch_folder(line.output, keep) as scratch, Runner(options.verbose) as runner:
        if keep:
            say(f"keeping the rounds' files in {scratch}")
        rounds = Rounds(line, options, runner, scratch)
        status = 1
        try:
            status = _build(rounds, line, options, runner, scratch)
        finally:
            # As ld does: make must not take the old program for the new one.
            if status and not is_special(line.output):
                with suppress(OSError):
                    os.unlink(line.output)
    return status


def _check_line(line: LinkLine) -> None:
    if any(word.startswith(("-C", "--chdir")) for word in line.driver):
        raise SwlinkError("the driver would run in another folder; change to it before swlink")
    for path in line.may_read:
        if path not in STANDARD_INPUTS and os.path.exists(path) and S_ISFIFO(os.stat(path).st_mode):
            raise SwlinkError(f"{path}: a pipe cannot be read in each round; save it to a file")
    if os.path.isdir(line.output) or not os.path.basename(line.output):
        raise SwlinkError(f"{line.output}: the output is a folder; give -o a file name")
    if os.path.isfile(line.output):
        for path in filter(os.path.exists, line.inputs):
            if os.path.samefile(path, line.output):
                raise SwlinkError(f"{path}: the output is also an input; give -o another name")


def _build(rounds: Rounds, line: LinkLine, options: Options, runner: Runner, scratch: str) -> int:
    outcome = rounds.settle()
    rounds.linker.publish(outcome.attempt)
    status = outcome.attempt.finished.status
    for hint in outcome.hints:
        say(hint)
    if status < 0:
        raise Interrupted(-status)
    if status or not os.path.exists(outcome.attempt.output):
        return status

    finished = os.path.join(scratch, "output")
    summary = _finish(rounds, outcome, options, line.output, finished)
    if line.strip_option and not outcome.guess.plain:
        _strip(finished, line, rounds.toolchain, runner)
    move_into_place(finished, line.output)
    if not options.quiet:
        say(f"{line.output}: {counted(len(outcome.guess.aliases), 'alias', 'aliases')}, {summary}")
    return 0


def _finish(rounds: Rounds, outcome: Outcome, options: Options, name: str, finished: str) -> str:
    """Make the file `finished` from the last round's, and return the summary."""
    from swlink.rewrite.pipeline import rewrite

    data, summary, warnings = None, "no slave code", sorted(rounds.naming.warnings)
    if outcome.survey:
        _, data, summary, hazards = rewrite(outcome.survey, options, rounds.sizer.cap)
        warnings += hazards
        if outcome.survey.obstacle:
            summary = f"renamed only: {summary}"
    for warning in warnings:
        say(f"warning: {name}: {warning}")
    with explained(name, "write"):
        if options.keep_temps:
            shutil.copy(
                outcome.attempt.output, os.path.join(os.path.dirname(finished), "unpatched")
            )
            shutil.copy(outcome.attempt.output, finished)
        else:
            os.rename(outcome.attempt.output, finished)
        if data:
            with open(finished, "r+b") as file:
                file.write(data)
    return summary


def _strip(path: str, line: LinkLine, toolchain: Toolchain, runner: Runner) -> None:
    """ld refuses -s with -q, so the symbols go once they have served."""
    complaint = "the driver names no strip program"
    for program in toolchain.helper_programs("strip"):
        stripped = runner.run([program, os.path.abspath(path)])
        if not stripped.status:
            return
        complaint = stripped.complaint
    raise SwlinkError(f"{line.output}: cannot strip: {complaint}; link without -s")


def _planned_commands(line: LinkLine, options: Options) -> List[str]:
    compiler = slave_compilers(options.slave_cc, line.driver)[0]
    output = os.path.join("TMP", os.path.basename(line.output))
    by_rule = [] if options.no_rename else [("HOST", "SLAVE")]
    aliases = (*parse_aliases(options.alias).items(), *by_rule)
    table = None if options.no_patch else "TMP/got1.o"
    steps = [
        (
            "find the aliases and the table's size",
            link_command(line, Guess(), output, None, lenient=True, trace=True),
        ),
        ("probe the opcodes", [] if options.isa else compile_command(compiler, "TMP/probe.s")),
        ("build the table", compile_command(compiler, "TMP/got1.c") if table else []),
        (
            "link; HOST and SLAVE stand for each alias found",
            link_command(line, Guess(aliases), output, table, lenient=False, trace=False),
        ),
    ]
    lines = [f"# {purpose}\n{shown(command)}" for purpose, command in steps if command]
    last = ["patch, verify, "] * bool(table) + ["strip, "] * bool(line.strip_option)
    return [*lines, f"# then {''.join(last)}rename {output} to {line.output}"]
