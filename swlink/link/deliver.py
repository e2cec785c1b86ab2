"""From the last round to the user's output: patch, strip and rename."""

import os
import shutil
from contextlib import suppress
from typing import Callable, NamedTuple, Optional, Sequence

from swlink.link.build import Build
from swlink.link.rounds import Outcome
from swlink.rewrite.pipeline import Rewrite, rewrite
from swlink.rewrite.settings import Settings
from swlink.rewrite.survey import Survey
from swlink.system.console import counted, say
from swlink.system.errors import SwlinkError
from swlink.system.files import explained, is_special, move_into_place, write_changes
from swlink.system.signals import die_by

# It sees the program before the user does, and may raise an error to keep it back.
Gate = Callable[[Survey, Rewrite], None]


class Delivery(NamedTuple):
    status: int
    summary: str = ""
    warnings: Sequence[str] = ()
    # None for a program with no slave code.
    survey: Optional[Survey] = None


def deliver(build: Build, outcome: Outcome, settings: Settings, gate: Gate) -> Delivery:
    attempt, name = outcome.attempt, build.line.output
    build.linker.publish(attempt)
    for hint in outcome.hints:
        say(hint)
    status = attempt.finished.status
    if status:
        if not attempt.spares_output:
            _remove(name)
        if status < 0:
            die_by(-status)
        return Delivery(status)
    # A mistyped name, like any mistyped option, leaves the old output.
    if outcome.sized and outcome.sized.survey.facts:
        outcome.sized.survey.facts.require_stated_names()
    try:
        return _finish(build, outcome, settings, gate)
    except SwlinkError:
        _remove(name)
        raise


def _remove(output: str) -> None:
    """As ld does: nobody must take the old program for the new one."""
    if not is_special(output):
        with suppress(OSError):
            os.unlink(output)


def _finish(build: Build, outcome: Outcome, settings: Settings, gate: Gate) -> Delivery:
    name, linked = build.line.output, outcome.attempt.output
    finished = os.path.join(build.scratch, "output")
    with explained(name, "write"):
        if build.request.keep_temps:
            shutil.copy(linked, os.path.join(build.scratch, "unpatched"))
            shutil.copy(linked, finished)
        else:
            os.rename(linked, finished)
    summary, warnings, survey = "no slave code", outcome.warnings, None
    if outcome.sized:
        survey = outcome.sized.survey
        patch = rewrite(survey, settings, outcome.sized.room)
        gate(survey, patch)
        if patch.data:
            with explained(name, "write"):
                write_changes(finished, survey.program.elf.data, memoryview(patch.data))
        summary = f"renamed only: {patch.summary}" if survey.obstacle else patch.summary
        warnings = warnings + patch.warnings
    if build.line.strip_option and not outcome.recipe.plain:
        _strip(finished, build)
    move_into_place(finished, name)
    aliases = counted(len(outcome.recipe.aliases), "alias", "aliases")
    return Delivery(0, f"{aliases}, {summary}", warnings, survey)


def _strip(path: str, build: Build) -> None:
    """ld refuses -s with -q, so the symbols go once they have served."""
    complaint = "the driver names no strip program"
    for program in build.toolchain.helper_programs("strip"):
        stripped = build.runner.run([program, os.path.abspath(path)])
        if not stripped.status:
            return
        complaint = stripped.complaint
    raise SwlinkError(f"{build.line.output}: cannot strip: {complaint}; link without -s")
