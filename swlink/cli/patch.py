"""`swlink patch`."""

from typing import Iterator

from swlink.analysis.facts import facts_of
from swlink.analysis.loads import GOT, NO_RELOCATIONS
from swlink.cli.adviser import Adviser
from swlink.cli.opening import open_executable
from swlink.elf.image import Elf
from swlink.elf.record import read_record, undo
from swlink.link.request import Request
from swlink.link.toolchain import standalone_toolchain
from swlink.names.demangle import demangle
from swlink.opcodes.store import recorded_models
from swlink.program.job import Job, to_remember
from swlink.program.program import Program
from swlink.rewrite.claims import fresh_claims
from swlink.rewrite.pipeline import Rewrite, rewrite
from swlink.rewrite.plan import Plan
from swlink.rewrite.reserved import as_before, best_room, budget_as_before, table_warnings
from swlink.rewrite.room import HeapFinder, room_in_table
from swlink.rewrite.settings import Settings
from swlink.rewrite.survey import SW5CC, Survey, make_survey
from swlink.system.console import ascii_safe, first_few, say, show
from swlink.system.errors import SwlinkError
from swlink.system.files import write_file
from swlink.verify.check import verify

_UNRECORDED = "an earlier swlink patched it, and it stays as it is; link it again to change it"


def run(path: str, output: str, asked: Settings, job: Job, request: Request) -> int:
    elf = open_executable(path)
    data, summary, survey = elf.data, "no slave code", None
    adviser = Adviser(path, asked.strict)
    if elf.slave_sections:
        program = _as_linked(elf, job, request)
        settings = as_before(asked, program.record)
        survey = _survey(elf, program, settings)
        patch = _patch(survey, settings, adviser.heaps)
        adviser.gate(survey, patch)
        for warning in patch.warnings:
            say(f"warning: {path}: {warning}")
        summary = patch.summary
        if not _has_it_all(program, patch.plan, settings):
            data = memoryview(patch.data) if patch.data else program.elf.data
        if request.dry_run and patch.plan.edits and data != elf.data:
            show(ascii_safe("\n".join(_edit_lines(program, patch.plan))))
    is_changed = data != elf.data
    if request.dry_run:
        summary = f"dry run, nothing written: {summary}"
    elif is_changed or output != path:
        write_file(output, data, like=path)
    if survey:
        adviser.warn(survey)
    if not request.quiet:
        say(f"{output}: {summary}" if is_changed else f"{output}: nothing to change: {summary}")
    return 0


def _as_linked(elf: Elf, job: Job, request: Request) -> Program:
    """A second patch starts again from the code as it was linked."""
    record = read_record(elf)
    with standalone_toolchain(request) as toolchain:
        models = toolchain.models(probe_first=True)
        program = Program(undo(elf, record).elf if record else elf, models, job, record)
    path = elf.path
    if program.ldm.is_sw5cc_layout:
        raise SwlinkError(f"{path}: {SW5CC}; `swlink report` shows what to change in the source")
    if not program.symbols:
        raise SwlinkError(f"{path}: stripped; link it with -Wl,-q and without -s, and strip last")
    if not program.elf.has_kept_relocations:
        raise SwlinkError(f"{path}: {NO_RELOCATIONS}, so it has no relocations; link with it")
    program.require_model(request.isa)
    return program


def _survey(elf: Elf, program: Program, settings: Settings) -> Survey:
    survey = make_survey(program, facts_of(program), settings)
    if survey.obstacle:
        raise SwlinkError(f"{elf.path}: {survey.obstacle}; it is correct as it is")
    if program.record:
        models = [*recorded_models(), *filter(None, [program.model])]
        wrong = verify(elf, models, fresh_claims).wrong
        if wrong:
            raise SwlinkError(f"{elf.path}: it failed its check: {first_few(wrong)}; link it again")
    if any(load.form != GOT for load in survey.loads):
        say(f"warning: {elf.path}: {_UNRECORDED}")
        return make_survey(program, survey.facts, settings, "an earlier swlink left it")
    return survey


def _patch(survey: Survey, settings: Settings, find_heaps: HeapFinder) -> Rewrite:
    program, facts = survey.program, survey.facts
    if not facts:
        return rewrite(survey, settings, room_in_table(program.ldm, settings.ldm_budget))
    facts.require_stated_names()
    warnings = table_warnings(survey, facts, settings, find_heaps)
    budget = budget_as_before(settings, program.record)
    patch = rewrite(survey, settings, best_room(survey, facts, settings, budget, find_heaps))
    return patch._replace(warnings=patch.warnings + warnings)


def _has_it_all(program: Program, plan: Plan, settings: Settings) -> bool:
    """Only --only and --skip take back what an earlier patch did."""
    record = program.record
    if not record or settings.only or settings.skip:
        return False
    is_same_job = to_remember(program.job) == record.options
    return is_same_job and plan.made_by.items() <= record.made_by.items()


def _edit_lines(program: Program, plan: Plan) -> Iterator[str]:
    functions = {address: program.labels.function(address) for address in sorted(plan.edits)}
    readable = demangle(functions.values(), keep_prefix=True)
    for address, function in functions.items():
        words = program.code.word(address), plan.edits[address]
        spelled = [program.machine.disassemble(it, address) for it in words if program.machine]
        yield f"{address:#x}  {readable[function]}:  {'  ->  '.join(spelled)}"
