"""The one path from a survey to the output, which the wrapper and `patch` share."""

from collections import Counter
from typing import Dict, List, NamedTuple, Optional

from swlink.elf.image import Elf
from swlink.elf.record import BLOCK, CONSTANT
from swlink.elf.relocations import GPREL16, GPRELHIGH
from swlink.names.demangle import demangle
from swlink.opcodes.store import recorded_models
from swlink.program.selection import match
from swlink.rewrite.allocate import allocate, demands_of, names_of
from swlink.rewrite.apply import Plan, apply_plan, make_plan
from swlink.rewrite.claims import claims_from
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


def rewrite(found: Survey, settings: Settings, room: Room) -> Rewrite:
    """Allocate, apply and check. What is not proved is dropped, and the rest tried again."""
    program = found.program
    dropped: List[str] = []
    if found.facts:
        found.facts.require_stated_names()
    while True:
        allocation = allocate(found, room, settings.prefer)
        plan = make_plan(found, allocation)
        data = apply_plan(program, plan, settings.ldm_budget)
        unproved = _check(found, plan, data)
        if not unproved:
            break
        dropped += unproved.values()
        found = without(found, unproved.keys(), plan.made_by)
        # What the dropped edits kept out may need more than the table has.
        room = room.within(Cap(program.ldm.table_bytes, TABLE_FULL))
    if settings.strict and plan.left:
        raise SwlinkError(f"{program.elf.path}: --strict: {_left_loads(found, plan)}")
    warnings = [*found.warnings, *_unknown_preferences(found, settings)]
    if any(why == MALLOC_NEEDS_IT for _, why in allocation.denied):
        warnings.append(f"--tables moved no data: {MALLOC_NEEDS_IT}")
    if dropped:
        edits = counted(len(dropped), "edit")
        warnings.append(f"{edits} dropped as unproved, which is safe; the first: {dropped[0]}")
    return Rewrite(plan, data, summary(found, plan), warnings)


def _check(found: Survey, plan: Plan, data: Optional[bytearray]) -> Dict[int, str]:
    """Returns the edits that are not proved."""
    program = found.program
    if not program.model or not (data or len(plan.left) < len(found.loads)):
        return {}
    output = Elf(program.elf.path, memoryview(data)) if data else program.elf
    claims = claims_from(lambda: found.facts)
    models = [*recorded_models(), program.model]
    verdict = verify(output, models, lambda *_: claims, program.ldm.base, program.elf)
    if verdict.obstacle and plan.edits and not verdict.wrong:
        return dict.fromkeys(plan.edits, verdict.obstacle)
    # What an earlier patch did cannot be dropped.
    failed = verdict.wrong + [why for at, why in verdict.unproved.items() if at not in plan.edits]
    failed += filter(None, [verdict.obstacle])
    if failed:
        raise SwlinkError(
            f"{program.elf.path}: the patched code failed its check, so nothing was written: "
            f"{first_few(failed)}; pass --skip for that function, or --no-patch"
        )
    return verdict.unproved


def _unknown_preferences(found: Survey, settings: Settings) -> List[str]:
    facts = found.facts
    if not settings.prefer or not facts or found.obstacle:
        return []
    labels, symbols = found.program.labels, found.program.symbols
    names = {symbols.name(load.site.symbol) for load in found.loads}
    names.update(filter(None, (labels.symbol(load.value or 0) for load in found.loads)))
    names.update(*(names_of(facts, demand) for demand in demands_of(found)))
    for site, block, _, _ in found.refusals:
        names.update([labels.function(site), *labels.within(block.start, block.stop)])
    return [
        f"--prefer {name}: no slave code loads that symbol; see `swlink report`"
        for name in match(settings.prefer, names - {""}).unknown
    ]


def _left_loads(found: Survey, plan: Plan) -> str:
    functions = demangle(map(found.program.labels.function, plan.left))
    return (
        f"{counted(len(plan.left), 'GOT load')} left ({_reasons(plan)}) "
        f"in {first_few(list(functions.values()))}"
    )


def _reasons(plan: Plan) -> str:
    reasons = Counter(plan.left.values()).most_common()
    if len(reasons) == 1:
        return reasons[0][0]
    return "; ".join(f"{count}: {reason}" for reason, count in reasons)


def summary(found: Survey, plan: Plan) -> str:
    left = len(plan.left)
    patched = counted(len(found.loads) - left, "GOT load") + " patched"
    why = f" ({_reasons(plan)})" if left else ""
    text = f"{patched}, {left} left{why}, {found.program.ldm.table_bytes} LDM bytes"
    made = Counter(plan.made_by.values())
    if made[BLOCK] or made[CONSTANT]:
        moved = counted(len(plan.blocks), "table"), counted(made[CONSTANT], "constant load")
        text += f", {moved[0]} and {moved[1]} moved"
    if _addresses_data(found):
        text += "; other main-memory loads may remain: see `swlink report`"
    return text


def _addresses_data(found: Survey) -> bool:
    code = found.program.code
    values = {load.value for load in found.loads if load.value and not code.holds(load.value)}
    return bool(code.relocations([GPRELHIGH, GPREL16])) or any(
        map(found.program.elf.holding, values)
    )
