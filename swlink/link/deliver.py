"""From the last round to the user's output: patch, strip, and say what was done."""

import os
import shutil
from contextlib import suppress
from typing import Callable, List

from swlink.link.rounds import Build, Outcome
from swlink.rewrite.pipeline import rewrite
from swlink.rewrite.survey import Survey
from swlink.system.console import counted, say
from swlink.system.errors import SwlinkError
from swlink.system.files import explained, is_special, move_into_place
from swlink.system.process import Interrupted, Runner


def deliver(
    build: Build, outcome: Outcome, runner: Runner, advise: Callable[[Survey], List[str]]
) -> int:
    attempt, name = outcome.attempt, build.line.output
    build.linker.publish(attempt)
    for hint in outcome.hints:
        say(hint)
    is_delivered = False
    try:
        if attempt.finished.status < 0:
            raise Interrupted(-attempt.finished.status)
        if not attempt.made_output:
            return attempt.finished.status
        finished = os.path.join(build.scratch, "output")
        summary = _finish(build, outcome, finished, advise)
        if build.line.strip_option and not outcome.guess.recipe.plain:
            _strip(finished, build, runner)
        move_into_place(finished, name)
        is_delivered = True
    finally:
        # As ld does: nobody must take the old program for the new one.
        if not (is_delivered or attempt.spares_output or is_special(name)):
            with suppress(OSError):
                os.unlink(name)
    if not build.request.quiet:
        say(f"{name}: {counted(len(outcome.guess.recipe.aliases), 'alias', 'aliases')}, {summary}")
    return 0


def _finish(
    build: Build, outcome: Outcome, finished: str, advise: Callable[[Survey], List[str]]
) -> str:
    """Make the file `finished` from the last round's, and return the summary."""
    name, linked = build.line.output, outcome.attempt.output
    data, summary, warnings = None, "no slave code", sorted(outcome.guess.names.warnings)
    if outcome.sized:
        _, data, summary, hazards = rewrite(
            outcome.sized.survey, build.settings, outcome.sized.room
        )
        warnings += advise(outcome.sized.survey) + hazards
        if outcome.sized.survey.obstacle:
            summary = f"renamed only: {summary}"
    for warning in warnings:
        say(f"warning: {name}: {warning}")
    with explained(name, "write"):
        if build.request.keep_temps:
            shutil.copy(linked, os.path.join(build.scratch, "unpatched"))
            shutil.copy(linked, finished)
        else:
            os.rename(linked, finished)
        if data:
            with open(finished, "r+b") as file:
                file.write(data)
    return summary


def _strip(path: str, build: Build, runner: Runner) -> None:
    """ld refuses -s with -q, so the symbols go once they have served."""
    complaint = "the driver names no strip program"
    for program in build.toolchain.helper_programs("strip"):
        stripped = runner.run([program, os.path.abspath(path)])
        if not stripped.status:
            return
        complaint = stripped.complaint
    raise SwlinkError(f"{build.line.output}: cannot strip: {complaint}; link without -s")
