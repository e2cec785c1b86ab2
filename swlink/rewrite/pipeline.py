"""The one path from an image to its output, which the wrapper, `patch` and `report` share."""

from collections import Counter
from typing import List, NamedTuple, Optional, Set

from swlink.elf.table import SLOT_BYTES
from swlink.names.demangle import demangle
from swlink.opcodes.model import PRO
from swlink.rewrite.apply import apply_plan
from swlink.rewrite.hazards import find_hazards
from swlink.rewrite.heat import values_by_name
from swlink.rewrite.loads import DYNAMIC, GOT, NO_MODEL, NO_RELOCATIONS, Load, find_loads
from swlink.rewrite.plan import TABLE_FULL, Cap, Demand, Plan, assess, caps, make_plan, tightest
from swlink.rewrite.program import Program
from swlink.rewrite.settings import Settings
from swlink.rewrite.verify import Original, verify
from swlink.system.console import counted, first_few
from swlink.system.errors import SwlinkError

NOT_ON_PRO = "SW26010-Pro has a data cache, so only --patch patches it"


class Survey(NamedTuple):
    program: Program
    loads: List[Load]
    # Why nothing may be patched.
    obstacle: Optional[str]
    demand: Demand


class Rewrite(NamedTuple):
    plan: Plan
    # None where nothing changes.
    data: Optional[bytearray]
    summary: str
    warnings: List[str]


def require_model(program: Program, options: Settings) -> None:
    code = program.code
    # Without relocations, only a model can tell whether there are loads.
    if not program.model and (
        code.sites or (code.sections and not program.elf.has_kept_relocations)
    ):
        cause = f"--isa {options.isa} does not decode its slave code" if options.isa else NO_MODEL
        raise SwlinkError(f"{program.elf.path}: {cause}; pass its --slave-cc, or the right --isa")


def survey(program: Program, options: Settings, obstacle: Optional[str] = None) -> Survey:
    loads = find_loads(program)
    if options.isa:
        require_model(program, options)
    obstacle = obstacle or _find_obstacle(program, loads, options)
    if obstacle or not program.model:
        left = [(load, str(obstacle)) for load in loads if load.form == GOT]
        return Survey(program, loads, obstacle, Demand({}, left, {}, {}, 0))
    return Survey(program, loads, None, assess(program, program.model, loads, options))


def _find_obstacle(program: Program, loads: List[Load], options: Settings) -> Optional[str]:
    if options.no_patch:
        return "--no-patch"
    if program.elf.is_dynamic:
        return DYNAMIC
    if not program.model:
        return f"{NO_MODEL}; pass --slave-cc or --isa" if loads else None
    if program.model.name == PRO and not options.patch:
        return NOT_ON_PRO
    if loads and not program.code.has_relocations:
        return NO_RELOCATIONS
    return program.ldm.base_problem(program.code, program.model) or program.ldm.table_problem


def plan_for(found: Survey, options: Settings, preferred: Set[int], cap: Optional[Cap]) -> Plan:
    """`cap` is what limited the table's size, if the caller sized it."""
    program = found.program
    if found.obstacle or not program.model:
        return Plan({}, {}, found.demand.left)
    table = program.ldm.table
    limits = [*caps(program, options), Cap(table.slots if table else 0, TABLE_FULL)]
    limit = tightest([cap, *limits] if cap else limits)
    return make_plan(program, program.model, found.demand, limit, preferred)


def rewrite(found: Survey, options: Settings, cap: Optional[Cap] = None) -> Rewrite:
    """Plan, apply and verify."""
    program = found.program
    warnings = find_hazards(program, found.loads)
    preferred: Set[int] = set()
    by_name = values_by_name(program, found.loads) if options.prefer else {}
    for name in options.prefer:
        preferred |= by_name.get(name, set())
        if name not in by_name and not found.obstacle:
            warnings.append(
                f"--prefer {name}: no slave code loads that symbol; see `swlink report`"
            )
    if options.relax and program.model and not program.model.knows_control_flow:
        warnings.append(f"--relax has no effect: model {program.model.name} lacks the branches")

    plan = plan_for(found, options, preferred, cap)
    if options.strict and plan.left:
        functions = demangle(program.function_name(load.site.address) for load, _ in plan.left)
        raise SwlinkError(
            f"{program.elf.path}: --strict: {counted(len(plan.left), 'GOT load')} left "
            f"({_reasons(plan)}) in {first_few(list(functions.values()))}"
        )
    data = apply_plan(program, plan) if plan.edits else None
    if program.model and (data or len(plan.left) < len(found.loads)):
        output = program.rewritten(data) if data else program
        violations = verify(output, program.model, Original(program, found.loads)).violations
        if violations:
            raise SwlinkError(
                f"{program.elf.path}: the patched code failed its check, so nothing was written: "
                f"{first_few(violations)}; link again, or with --no-patch"
            )
    return Rewrite(plan, data, _summary(found, plan), warnings)


def _reasons(plan: Plan) -> str:
    reasons = Counter(reason for _, reason in plan.left).most_common()
    if len(reasons) == 1:
        return reasons[0][0]
    return "; ".join(f"{count}: {reason}" for reason, count in reasons)


def _summary(found: Survey, plan: Plan) -> str:
    left = len(plan.left)
    patched = counted(len(found.loads) - left, "GOT load") + " patched"
    table = found.program.ldm.table
    table_bytes = table.slots * SLOT_BYTES if table else 0
    why = f" ({_reasons(plan)})" if left else ""
    return f"{patched}, {left} left{why}, {table_bytes} LDM bytes"
