"""`swlink patch`."""

from typing import Iterator, List, Optional, Tuple

from swlink.analysis.facts import facts_of
from swlink.analysis.loads import GOT, NO_RELOCATIONS
from swlink.cli import adviser
from swlink.cli.opening import open_executable
from swlink.elf.image import Elf
from swlink.elf.record import Record, read_record, undo
from swlink.elf.table import REACH, SLOT_BYTES, TABLE_SYMBOL
from swlink.link.request import Request
from swlink.link.toolchain import standalone_toolchain
from swlink.names.demangle import demangle
from swlink.opcodes.store import recorded_models
from swlink.program.job import Job
from swlink.program.program import Program
from swlink.rewrite.allocate import allocate, demands_of
from swlink.rewrite.apply import Plan
from swlink.rewrite.claims import fresh_claims
from swlink.rewrite.pipeline import rewrite
from swlink.rewrite.room import (
    OUT_OF_REACH,
    Room,
    room_for_table,
    room_in_table,
    room_within_reach,
)
from swlink.rewrite.settings import Settings
from swlink.rewrite.survey import SW5CC, Survey, as_before, survey
from swlink.system.console import ascii_safe, first_few, say, show
from swlink.system.errors import SwlinkError
from swlink.system.files import write_file
from swlink.verify.check import verify

_UNRECORDED = "an earlier swlink patched it, and it stays as it is; link it again to change it"


def run(path: str, output: str, asked: Settings, job: Job, request: Request) -> int:
    elf = open_executable(path)
    data: Optional[memoryview] = None
    summary = "no slave code"
    if elf.slave_sections:
        record = read_record(elf)
        # A second patch starts again from the code as it was linked.
        settings = as_before(asked, record)
        if record and job.ldm_base is None:
            job = job._replace(ldm_base=record.ldm_base)
        with standalone_toolchain(request) as toolchain:
            models = toolchain.models(probe_first=True)
            linked = undo(elf, record)[0] if record else elf
            program = Program(linked, models, job)
        found = _survey(program, settings, request.isa)
        if record:
            _require_sound(elf, program)
        if any(load.form != GOT for load in found.loads):
            say(f"warning: {path}: {_UNRECORDED}")
            found = survey(program, found.facts, settings, "an earlier swlink left it")
        advice = _table_advice(found, settings)
        room = _best_room(found, settings, record)
        plan, patched, summary, warnings = rewrite(found, settings, room)
        for warning in adviser.warnings(program, found.facts, settings.strict) + warnings + advice:
            say(f"warning: {path}: {warning}")
        data = memoryview(patched) if patched else linked.data
        if data == elf.data or _has_all(record, plan, settings):
            data = None
        elif request.dry_run and plan.edits:
            show(ascii_safe("\n".join(_edit_lines(program, plan))))
    if request.dry_run:
        summary = f"dry run, nothing written: {summary}"
    elif data or output != path:
        write_file(output, data or elf.data, like=path)
    if not request.quiet:
        say(f"{output}: {'' if data else 'nothing to change: '}{summary}")
    return 0


def _survey(program: Program, settings: Settings, isa: Optional[str]) -> Survey:
    path = program.elf.path
    if program.ldm.is_sw5cc_layout:
        raise SwlinkError(f"{path}: {SW5CC}; `swlink report` shows what to change in the source")
    if not program.symbols:
        raise SwlinkError(f"{path}: stripped; link it with -Wl,-q and without -s, and strip last")
    if not program.elf.has_kept_relocations:
        raise SwlinkError(f"{path}: {NO_RELOCATIONS}, so it has no relocations; link with it")
    program.require_model(isa)
    found = survey(program, facts_of(program), settings)
    if found.obstacle:
        raise SwlinkError(f"{path}: {found.obstacle}; it is correct as it is")
    return found


def _best_room(found: Survey, settings: Settings, record: Optional[Record]) -> Room:
    """A table that was sized for its contents is filled with them only in the room it was sized in.

    In less, the constants of a block may crowd out the block, which would have replaced them.
    """
    facts, reserved = found.facts, room_in_table(found.program.ldm, settings.ldm_budget)
    if not facts or not settings.tables:
        return reserved
    if record and settings.ldm_budget is None:
        settings = settings._replace(ldm_budget=record.ldm_budget)

    def merit(room: Room) -> Tuple[bool, float]:
        allocation = allocate(found, room, settings.prefer)
        saved = {address for demand in allocation.granted for address in demand.saves}
        return allocation.size <= found.program.ldm.table_bytes, facts.heat(sorted(saved))

    return max(
        [reserved, room_for_table(facts, adviser.heaps, settings.ldm_budget, True)], key=merit
    )


def _require_sound(elf: Elf, program: Program) -> None:
    wrong = verify(elf, [*recorded_models(), *filter(None, [program.model])], fresh_claims).wrong
    if wrong:
        raise SwlinkError(f"{elf.path}: it failed its check: {first_few(wrong)}; link it again")


def _has_all(record: Optional[Record], plan: Plan, settings: Settings) -> bool:
    """Only --only and --skip take back what an earlier patch did."""
    is_chosen = settings.only or settings.skip
    made_by = {address: edit.made_by for address, edit in record.edits.items()} if record else {}
    return bool(record) and not is_chosen and plan.made_by.items() <= made_by.items()


def _table_advice(found: Survey, settings: Settings) -> List[str]:
    ldm = found.program.ldm
    if not found.facts or not demands_of(found):
        return []
    room = room_within_reach(found.program.ldm, settings.ldm_budget)
    room = (
        room_for_table(found.facts, adviser.heaps, settings.ldm_budget, True)
        if settings.tables
        else room
    )
    allocation = allocate(found, room, settings.prefer)
    reserve = (
        f"link it with the object from `swlink reserve --slots {allocation.size // SLOT_BYTES}` "
        f"first on the line, and with -Wl,-u,{TABLE_SYMBOL}"
    )
    if allocation.size and not ldm.table:
        raise SwlinkError(f"{found.program.elf.path}: it has no table {TABLE_SYMBOL}; {reserve}")
    if allocation.size > ldm.table_bytes:
        whole = allocation.size + sum(demand.need.cost for demand, _ in allocation.denied)
        needed = f"{whole // SLOT_BYTES} slots ({whole} bytes)"
        if allocation.denied:
            usable = allocation.size // SLOT_BYTES
            needed += f", of which {usable} can be used (the rest: {allocation.denied[0][1]})"
        return [f"the table is too small: it needs {needed}; {reserve}"]
    if any(why == OUT_OF_REACH for _, why in allocation.denied) and ldm.table_start > REACH // 2:
        return ["the table comes late in the LDM; put its object first on the link line"]
    return []


def _edit_lines(program: Program, plan: Plan) -> Iterator[str]:
    functions = {address: program.labels.function(address) for address in sorted(plan.edits)}
    readable = demangle(functions.values(), keep_prefix=True)
    for address, function in functions.items():
        words = program.code.word(address), plan.edits[address]
        spelled = [program.machine.disassemble(it, address) for it in words if program.machine]
        yield f"{address:#x}  {readable[function]}:  {'  ->  '.join(spelled)}"
