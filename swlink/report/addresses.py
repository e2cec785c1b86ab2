"""The addresses that a user means: by a number, by a function's name, or by a job's whole log."""

import re
from typing import Dict, List, Optional

from swlink.advice.objects.joining import Joined
from swlink.elf.symbols import STT_FUNC
from swlink.program.program import Program
from swlink.program.selection import match, nearest, require_known
from swlink.system.console import counted
from swlink.system.errors import SwlinkError, UsageError

# As logs print one: `PC=0x4ff04102d0:`, `0000004ff04102d0`, `[0X4FF04102D0],`.
_ADDRESS = re.compile(r"(?:\w+\s*[=:]\s*)?\W*(?:0x)?([0-9a-f]{1,16})\W*", re.IGNORECASE)
_IN_A_FUNCTION = re.compile(r"(.+)\+(?:0x)?([0-9a-f]{1,8})", re.IGNORECASE)
# A short PC has so few digits that only `0x` or a label tells it from another number.
_IN_A_LOG = re.compile(
    r"(?:(?<![0-9a-z])(?:0x)?([0-9a-f]{10,16})|(?:\b0x|pc\W{1,4})([0-9a-f]{6,8}))(?![0-9a-z])",
    re.IGNORECASE,
)
_SHORT_PC, _MOST_SECTIONS = 1 << 24, 4
_LINKED = "a linked address says nothing of an object; pass the program that ran"


def addresses_of_word(program: Program, joined: Optional[Joined], word: str) -> List[int]:
    relative, number = _IN_A_FUNCTION.fullmatch(word), _ADDRESS.fullmatch(word)
    functions = _functions(program)
    if relative:
        return _in_function(program, functions, relative.group(1), int(relative.group(2), 16))
    # `add` and `f1` are hexadecimal too.
    if (word.isidentifier() or not number) and match([word], functions).symbols:
        return _in_function(program, functions, word, 0)
    if not number:
        cause = f"'{word}' is not an address in hexadecimal, and no function has that name"
        raise UsageError(f"{cause}; {nearest(word, functions)}")
    address = int(number.group(1), 16)
    if joined:
        return _at_offset(program, joined, address)
    return _completed(program, address) or [address]


def addresses_in_log(program: Program, joined: Optional[Joined], log: str) -> List[int]:
    if joined:
        raise SwlinkError(f"{program.elf.path}: {_LINKED}")
    addresses: List[int] = []
    for long, short in dict.fromkeys(_IN_A_LOG.findall(log)):
        number = int(long or short, 16)
        addresses += [number] if program.code.holds(number & ~3) else _completed(program, number)
    if not addresses:
        cause = "the log has no address of its slave code"
        raise SwlinkError(f"{program.elf.path}: {cause}; check the file")
    return list(dict.fromkeys(addresses))


def _functions(program: Program) -> Dict[str, List[int]]:
    """The host's too."""
    symbols, functions = program.symbols, dict(program.function_addresses)
    for index in range(len(symbols)):
        if symbols.kind(index) == STT_FUNC and symbols.is_defined(index):
            functions.setdefault(symbols.name(index), [symbols.values[index]])
    return functions


def _in_function(
    program: Program, functions: Dict[str, List[int]], name: str, offset: int
) -> List[int]:
    """Where both sides have the name, the slave's function is meant."""
    require_known("explain", [name], "function", functions)
    starts = {start for symbol in match([name], functions).symbols for start in functions[symbol]}
    starts = set(filter(program.code.holds, starts)) or starts
    addresses = sorted(start + offset for start in starts if offset < _room_from(program, start))
    if not addresses:
        raise SwlinkError(f"{name}+{offset:#x} is past its end; the offset is hexadecimal")
    return addresses


def _room_from(program: Program, start: int) -> int:
    """A function with no size may reach to its section's end."""
    label, home = program.labels.holding(start), program.elf.holding(start)
    return label.size if label and label.size else home.end - start if home else 0


def _completed(program: Program, short: int) -> List[int]:
    """The slave instructions whose low 24 or 32 bits these are. A small number is of the LDM."""
    code, period = program.code, _SHORT_PC if short < _SHORT_PC else 1 << 32
    if not program.ldm.capacity <= short < period:
        return []
    first = code.start + (short - code.start) % period
    return [address for address in range(first, code.end, period) if code.holds(address & ~3)]


def _at_offset(program: Program, joined: Joined, offset: int) -> List[int]:
    """In each section that is long enough."""
    if offset >= _SHORT_PC:
        raise SwlinkError(f"{program.elf.path}: {_LINKED}")
    candidates = ((provider, provider.address + offset) for provider in joined.providers)
    addresses = [
        address
        for provider, address in candidates
        if joined.provider(address) == provider and program.code.holds(address & ~3)
    ]
    if not 0 < len(addresses) <= _MOST_SECTIONS:
        sections = counted(len(addresses), "section")
        raise SwlinkError(f"{offset:#x} is an offset in {sections}; give it as FUNCTION+OFFSET")
    return addresses
