"""The guess that built the previous output, read from the output itself."""

from typing import Dict, Optional

from swlink.elf.image import Elf
from swlink.elf.symbols import Symbols
from swlink.errors import SwlinkError
from swlink.files import map_file
from swlink.link.line import LinkLine
from swlink.link.linker import Guess, is_stream
from swlink.link.naming import Naming
from swlink.options import Options
from swlink.table import MOST_SLOTS, SLOT_BYTES, TABLE_SYMBOL

# With one of these the linker's stdout is the user's, and has no room for a trace.
_PRINTING = frozenset(
    "t trace M print-map verbose cref print-memory-usage print-output-format".split()
)


def previous_guess(line: LinkLine, options: Options, naming: Naming) -> Optional[Guess]:
    """None where there is none, or where no proof of it could succeed."""
    prints = any(name in _PRINTING for name, _ in line.linker_options)
    if prints or any(map(is_stream, line.values("Map"))):
        return None
    try:
        guess = _read_guess(Elf(line.output, map_file(line.output)), naming)
    except SwlinkError:
        return None
    if not guess or ((guess.aliases or guess.plain) and line.has_sources):
        return None
    if guess.plain and (line.strip_option or options.alias):
        return None
    budget = MOST_SLOTS if options.ldm_budget is None else options.ldm_budget // SLOT_BYTES
    return guess._replace(slots=0 if options.no_patch else min(guess.slots, budget, MOST_SLOTS))


def _read_guess(elf: Elf, naming: Naming) -> Optional[Guess]:
    symbols = Symbols(elf)
    if not symbols:
        return None
    slave_code = elf.slave_sections
    if not slave_code:
        return Guess(plain=True)
    # By value, since an older ld makes a --defsym absolute.
    start, end = min(part.address for part in slave_code), max(part.end for part in slave_code)
    values: Dict[str, int] = {
        symbols.name(index): value
        for index, value in enumerate(symbols.values)
        if start <= value < end
    }
    aliases = naming.recognise(values)
    table = symbols.find(TABLE_SYMBOL)
    return Guess(aliases, 0 if table is None else symbols.sizes[table] // SLOT_BYTES)
