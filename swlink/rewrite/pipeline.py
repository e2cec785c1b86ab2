"""The one path from a survey to the patched bytes, which the wrapper and `patch` share."""

from typing import Dict, List, NamedTuple, Optional

from swlink.analysis.loads import GOT
from swlink.elf.image import Elf
from swlink.opcodes.store import recorded_models
from swlink.rewrite import summary
from swlink.rewrite.allocate import allocate
from swlink.rewrite.apply import apply_plan
from swlink.rewrite.claims import claims_from
from swlink.rewrite.plan import Plan, make_plan
from swlink.rewrite.room import MALLOC_NEEDS_IT, TABLE_FULL, Cap, Room
from swlink.rewrite.settings import Settings
from swlink.rewrite.survey import Survey, without
from swlink.system.console import counted, first_few
from swlink.system.errors import SwlinkError
from swlink.verify.check import verify


class Rewrite(NamedTuple):
    plan: Plan
    # None where nothing changes.
    data: Optional[bytearray]
    summary: str
    warnings: List[str]


def rewrite(survey: Survey, settings: Settings, room: Room) -> Rewrite:
    """Allocate, apply and check. What is not proved is dropped, and the rest tried again."""
    program = survey.program
    dropped: List[str] = []
    while True:
        allocation = allocate(survey, room, settings.prefer)
        plan = make_plan(survey, allocation)
        # A record without its edits would hide that an earlier swlink has patched the file.
        data = None if _was_patched(survey) else apply_plan(program, plan, settings.ldm_budget)
        unproved = _unproved_edits(survey, plan, data)
        if not unproved:
            break
        dropped += unproved.values()
        survey = without(survey, set(unproved), plan.made_by)
        # What the dropped edits kept out may need more than the table has.
        room = room.within(Cap(program.ldm.table_bytes, TABLE_FULL))

    warnings = [*survey.warnings, *summary.unknown_preferences(survey, settings.prefer)]
    if any(denial.reason == MALLOC_NEEDS_IT for denial in allocation.denied):
        warnings.append(f"--tables moved no data: {MALLOC_NEEDS_IT}")
    if dropped:
        edits = counted(len(dropped), "edit")
        warnings.append(f"{edits} dropped as unproved, which is safe; the first: {dropped[0]}")
    return Rewrite(plan, data, summary.one_line(survey, plan), warnings)


def _was_patched(survey: Survey) -> bool:
    return any(load.form != GOT for load in survey.loads)


def _unproved_edits(survey: Survey, plan: Plan, data: Optional[bytearray]) -> Dict[int, str]:
    """With the reason for each. A wrong one fails the link."""
    program = survey.program
    if not program.model or not (plan.edits or _was_patched(survey)):
        return {}
    output = Elf(program.elf.path, memoryview(data)) if data else program.elf
    claims = claims_from(lambda: survey.facts)
    models = [*recorded_models(), program.model]
    verdict = verify(output, models, lambda *_: claims, program.ldm.base, program.elf)
    if verdict.obstacle and plan.edits and not verdict.wrong:
        return dict.fromkeys(plan.edits, verdict.obstacle)
    failures = list(verdict.wrong)
    # What an earlier patch did cannot be dropped.
    failures += (why for address, why in verdict.unproved.items() if address not in plan.edits)
    if verdict.obstacle:
        failures.append(verdict.obstacle)
    if failures:
        raise SwlinkError(
            f"{program.elf.path}: the patched code failed its check, so nothing was written: "
            f"{first_few(failures)}; pass --skip for that function, or --no-patch"
        )
    return verdict.unproved
