"""`swlink patch`."""

from typing import List

from swlink.cli.executable import open_executable
from swlink.elf.table import MOST_SLOTS, SLOT_BYTES, TABLE_SYMBOL
from swlink.link.request import Request
from swlink.link.toolchain import Toolchain, standalone_toolchain
from swlink.names.demangle import demangle
from swlink.opcodes.model import Model
from swlink.rewrite.pipeline import rewrite, survey
from swlink.rewrite.plan import OUT_OF_REACH, TABLE_FULL, Plan, caps, tightest
from swlink.rewrite.program import Program
from swlink.rewrite.settings import Settings
from swlink.system.console import ascii_safe, say, show
from swlink.system.errors import SwlinkError
from swlink.system.files import write_file


def run(path: str, output: str, options: Settings, request: Request) -> int:
    with standalone_toolchain(request, options.isa) as toolchain:
        return _run(path, output, options, request, toolchain)


def _run(path: str, output: str, options: Settings, request: Request, toolchain: Toolchain) -> int:
    # Asking for a patch by name is consent enough on Pro.
    options = options._replace(patch=True)
    program = open_executable(path, options, toolchain)
    found = survey(program, options)
    if found.obstacle:
        fix = "" if "; " in found.obstacle else "; it is correct unpatched, or link it otherwise"
        raise SwlinkError(f"{path}: {found.obstacle}{fix}")
    allowed = tightest(caps(program, options))
    slots = min(found.demand.slots, allowed.slots)
    reserve = (
        f"link it with the object from `swlink reserve --slots {slots}` first on the line, "
        f"and with -Wl,-u,{TABLE_SYMBOL}"
    )
    if slots and not program.ldm.table:
        raise SwlinkError(f"{path}: it has no table {TABLE_SYMBOL}; {reserve}")

    plan, data, summary, warnings = rewrite(found, options)
    reasons = {reason for _, reason in plan.left}
    if TABLE_FULL in reasons:
        needed = f"{found.demand.slots} slots ({found.demand.slots * SLOT_BYTES} bytes)"
        if slots < found.demand.slots:
            needed += f", of which {slots} can be used (the rest: {allowed.reason})"
        warnings.append(f"the table is too small: it needs {needed}; {reserve}")
    elif OUT_OF_REACH in reasons and slots < MOST_SLOTS // 2:
        warnings.append("the table comes late in the LDM; put its object first on the link line")
    for warning in warnings:
        say(f"warning: {path}: {warning}")
    if request.dry_run:
        summary = f"dry run, nothing written: {summary}"
        if program.model and plan.edits:
            show(ascii_safe("\n".join(_edit_lines(program, program.model, plan))))
    elif data or output != path:
        write_file(output, memoryview(data) if data else program.elf.data, like=path)
    if not data:
        summary = f"nothing to change: {summary}"
    if not request.quiet:
        say(f"{output}: {summary}")
    return 0


def _edit_lines(program: Program, model: Model, plan: Plan) -> List[str]:
    functions = {address: program.function_name(address) for address in sorted(plan.edits)}
    readable = demangle(functions.values(), keep_prefix=True)
    return [
        f"{address:#x}  {readable[function]}:  "
        f"{model.disassemble(program.code.word(address), address)}  ->  "
        f"{model.disassemble(plan.edits[address], address)}"
        for address, function in functions.items()
    ]
