"""What a link or a patch says of its work."""

from collections import Counter
from typing import List, Sequence

from swlink.elf.record import BLOCK, CONSTANT
from swlink.elf.relocations import GPREL16, GPRELHIGH
from swlink.names.demangle import demangle
from swlink.program.program import Program
from swlink.program.selection import match
from swlink.rewrite.allocate import demands_of, names_of
from swlink.rewrite.plan import Plan
from swlink.rewrite.survey import Survey
from swlink.system.console import counted, first_few


def one_line(survey: Survey, plan: Plan) -> str:
    """As "18 GOT loads patched, 0 left, 80 LDM bytes"."""
    patched = sum(len(load.addresses) for load in survey.loads) - len(plan.left)
    text = f"{counted(patched, 'GOT load')} patched, {len(plan.left)} left"
    if plan.left:
        text += f" ({_reasons(plan)})"
    text += f", {survey.program.ldm.table_bytes} LDM bytes"
    made = Counter(plan.made_by.values())
    if made[BLOCK] or made[CONSTANT]:
        tables = counted(len(plan.blocks), "table")
        text += f", {tables} and {counted(made[CONSTANT], 'constant load')} moved"
    if _addresses_data(survey):
        text += "; other main-memory loads may remain: see `swlink report`"
    return text


def left_loads(program: Program, plan: Plan) -> List[str]:
    """What --strict objects to, if anything."""
    if not plan.left:
        return []
    functions = list(demangle(map(program.labels.function, plan.left)).values())
    loads = counted(len(plan.left), "GOT load")
    return [f"{loads} left ({_reasons(plan)}) in {first_few(functions)}"]


def unknown_preferences(survey: Survey, prefer: Sequence[str]) -> List[str]:
    if not prefer or not survey.facts or survey.obstacle:
        return []
    labels, symbols = survey.program.labels, survey.program.symbols
    names = set()
    for load in survey.loads:
        names.update([symbols.name(load.symbol), labels.symbol(load.value or 0) or ""])
    for demand in demands_of(survey):
        names |= names_of(survey.facts, demand)
    for site, block, _, _ in survey.refusals:
        names.update([labels.function(site), *labels.within(block.start, block.stop)])
    return [
        f"--prefer {name}: no slave code loads that symbol; see `swlink report`"
        for name in match(prefer, names - {""}).unknown
    ]


def _reasons(plan: Plan) -> str:
    reasons = Counter(plan.left.values()).most_common()
    if len(reasons) == 1:
        return reasons[0][0]
    return "; ".join(f"{count}: {reason}" for reason, count in reasons)


def _addresses_data(survey: Survey) -> bool:
    code, elf = survey.program.code, survey.program.elf
    if code.relocations([GPRELHIGH, GPREL16]):
        return True
    values = {load.value for load in survey.loads if load.value}
    return any(not code.holds(value) and elf.holding(value) for value in values)
