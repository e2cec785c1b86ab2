"""Warnings for programs that link, and then die when the job starts."""

from typing import Iterator, List, Optional, Sequence, Set, Tuple

from swlink.elf.image import ET_REL, SHF_ALLOC, SHF_EXECINSTR, SHT_NOBITS
from swlink.elf.relocations import (
    BRANCHES,
    LITERAL,
    LITUSE,
    LITUSE_CALLS,
    read_relocations,
    relocation_sections,
)
from swlink.elf.symbols import STT_SECTION
from swlink.names.demangle import demangle
from swlink.opcodes.model import CALLEE_ADDRESS
from swlink.rewrite.flow import branches, is_call
from swlink.rewrite.loads import Load
from swlink.rewrite.program import Program
from swlink.system.console import first_few

Call = Tuple[str, str]
_ROWS_AT_ONCE = 4096


def find_hazards(program: Program, loads: List[Load]) -> List[str]:
    found = [_ldm_overflow(program)]
    if program.elf.kind != ET_REL:
        found += [
            _describe(
                list(_calls_into_host(program, loads)),
                "slave code calls host code",
                "compile the callee with -mslave",
            ),
            _describe(
                [*_calls_into_slave(program), *_slave_constructors(program)],
                "host code calls slave code",
                "start a kernel with athread_spawn",
            ),
        ]
    return list(filter(None, found))


def _ldm_overflow(program: Program) -> Optional[str]:
    ldm = program.ldm
    if ldm.used <= ldm.capacity:
        return None
    tenants = ldm.tenants()
    names = demangle(tenant.name for tenant in tenants)
    largest = first_few([f"{names[tenant.name]} ({tenant.size} bytes)" for tenant in tenants])
    return (
        f"static LDM data takes {ldm.used} bytes, and the LDM has {ldm.capacity}; "
        f"shrink the largest: {largest or 'no symbol names them'}; or pass --ldm-size"
    )


def _describe(calls: List[Call], what: str, fix: str) -> Optional[str]:
    if not calls:
        return None
    names = demangle((name for call in calls for name in call), keep_prefix=True)
    ends = [f"{names[caller]} -> {names[callee]}" for caller, callee in sorted(set(calls))]
    return f"{what}, which its core cannot run: {first_few(ends)}; {fix}"


def _calls_into_host(program: Program, loads: List[Load]) -> Iterator[Call]:
    code, symbols = program.code, program.symbols
    host_code = [
        range(section.address, section.end)
        for section in program.elf.sections
        if section.flags & SHF_EXECINSTR and not section.is_slave_code
    ]
    slave_span = range(code.start, code.end)
    calls = [
        (load.site.address, load.value or program.named_value(load.site) or 0)
        for load in loads
        if (load.value is None or len(code.sections) > 1 or load.value not in slave_span)
        and (load.site.calls or _looks_like_call(program, load))
    ]
    decoded = {}
    relocated = code.relocations(BRANCHES)
    if program.model and (relocated or not code.has_relocations):
        decoded = dict(branches(code, program.model))
    for address, _, symbol, addend in relocated:
        if address in decoded:
            calls.append((address, decoded[address].target(address)))
        elif symbols.kind(symbol) != STT_SECTION:
            calls.append((address, symbols.values[symbol] + addend))
    if not code.has_relocations:
        # Tables in the code decode as branches too, but hardly to the start of a symbol.
        for address, branch in decoded.items():
            target = branch.target(address)
            if is_call(branch) and "+" not in (program.name_of_value(target) or "+"):
                calls.append((address, target))
    for address, target in calls:
        if any(target in part for part in host_code):
            yield program.function_name(address), program.label_before(target)


def _looks_like_call(program: Program, load: Load) -> bool:
    """Without relocations, the address of code in $27 is all that there is to go by."""
    if program.code.has_relocations or not program.model:
        return False
    word = program.code.word(load.site.address)
    return program.model.ldl.fields["ra"].read(word) == CALLEE_ADDRESS


def _slave_constructors(program: Program) -> Iterator[Call]:
    """The host's start-up code calls what these tables list."""
    for section in program.elf.sections:
        if section.name in (".init_array", ".ctors") and section.kind != SHT_NOBITS:
            for address in program.elf.addresses(section):
                if program.code.holds(address):
                    yield f"start-up ({section.name})", program.function_name(address)


def _calls_into_slave(program: Program) -> Iterator[Call]:
    elf, symbols = program.elf, program.symbols
    slave_symbols = set(program.code.symbols)
    for number, tables in relocation_sections(elf).items():
        section = elf.sections[number]
        if not section.flags & SHF_EXECINSTR or section.is_slave_code:
            continue
        for table in tables:
            if table.flags & SHF_ALLOC:  # the dynamic linker's, with other symbol indices
                continue
            offsets, kinds, targets, addends = read_relocations(elf, table)
            for row in _rows_naming(slave_symbols, targets):
                use = row + 1
                is_called = (
                    use < len(kinds) and kinds[use] == LITUSE and addends[use] in LITUSE_CALLS
                )
                if kinds[row] in BRANCHES or (kinds[row] == LITERAL and is_called):
                    callee = symbols.name(targets[row]) or "a static slave function"
                    yield program.label_before(offsets[row]), callee


def _rows_naming(wanted: Set[int], targets: Sequence[int]) -> Iterator[int]:
    """Few do, and a set rules out a whole block of rows much faster than each row."""
    for start in range(0, len(targets), _ROWS_AT_ONCE):
        block = targets[start : start + _ROWS_AT_ONCE]
        if not wanted.isdisjoint(block):
            yield from (row for row, target in enumerate(block, start) if target in wanted)
