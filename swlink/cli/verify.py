"""`swlink verify`."""

from typing import Optional

from swlink.cli.executable import open_executable
from swlink.elf.table import TABLE_SYMBOL
from swlink.link.request import Request
from swlink.link.toolchain import Toolchain, standalone_toolchain
from swlink.rewrite.loads import GOT, NO_RELOCATIONS, SLOT, find_loads
from swlink.rewrite.second_reader import lief_violations
from swlink.rewrite.settings import Settings
from swlink.rewrite.verify import Original, verify
from swlink.system.console import ascii_safe, counted, say, show
from swlink.system.errors import SwlinkError


def run(path: str, original_path: Optional[str], options: Settings, request: Request) -> int:
    with standalone_toolchain(request, options.isa) as toolchain:
        return _run(path, original_path, options, request, toolchain)


def _run(
    path: str,
    original_path: Optional[str],
    options: Settings,
    request: Request,
    toolchain: Toolchain,
) -> int:
    # A corrupted word must come out as a violation, not as a file that no model fits.
    program = open_executable(path, options, toolchain, tolerant=True)
    original = None
    if original_path:
        unpatched = open_executable(original_path, options, toolchain)
        original = Original(unpatched, find_loads(unpatched))
    model, loads = program.model, find_loads(program)
    if loads and not program.code.has_relocations:
        raise SwlinkError(f"{path}: its slave code was {NO_RELOCATIONS}; link with it")
    if program.ldm.sections and not program.ldm.table and any(it.form == SLOT for it in loads):
        raise SwlinkError(f"{path}: stripped of {TABLE_SYMBOL}; verify the unstripped file")
    words = (program.code.word(load.site.address) for load in loads)
    if model and not model.knows_control_flow and any(map(model.is_nop, words)):
        raise SwlinkError(
            f"{path}: it has direct calls, and model {model.name} lacks the branches; "
            "pass the --slave-cc or --isa that it was patched with"
        )

    verdict = verify(program, model, original)
    second_opinion = lief_violations(program)
    violations = verdict.violations + (second_opinion or [])
    if violations:
        show(ascii_safe("\n".join(violations)))
        say(f"error: {path}: {counted(len(violations), 'violation')}; do not run it; link it again")
        return 1
    checks = [f"{counted(verdict.patched, 'patched load')} correct"]
    if verdict.patched and not original:
        checks.append(
            f"{verdict.weakly_checked} of them had the weaker check for section symbols "
            "(--original checks those, and all destination registers)"
        )
    checks.append(f"{len(loads) - verdict.patched} left in the GOT")
    if original:
        inherited = sum(load.form != GOT for load in original.loads)
        if inherited:
            checks.append(f"{inherited} had only the weaker checks: the original is patched too")
        checks.append(f"nothing else differs from {original_path}")
    if second_opinion is not None:
        checks.append("lief agrees")
    if not request.quiet:
        show(f"{path}: ok: {'; '.join(checks)}")
    return 0
