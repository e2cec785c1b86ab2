"""The recipe of the previous output, read from the output itself.

It is only a hint for a link that runs beside round one. That link is used only if a clean build
must end at this very recipe, so a wrong hint costs nothing but time.
"""

import os
from typing import Optional

from swlink.elf.image import Elf
from swlink.elf.symbols import Symbols
from swlink.elf.table import MOST_SLOTS, SLOT_BYTES, TABLE_SYMBOL
from swlink.link.line import LinkLine
from swlink.link.linker import is_stream
from swlink.link.naming import Rules
from swlink.link.recipe import BOUNDS, Recipe
from swlink.link.syntax import REPORTS
from swlink.names.aliases import resolve
from swlink.names.demangle import PREFIX
from swlink.system.errors import SwlinkError
from swlink.system.files import map_file


def previous_recipe(line: LinkLine, rules: Rules) -> Optional[Recipe]:
    """None where there is none, or where two links should not run at once."""
    # Both would write the same reports and the same intermediate files.
    shares_files = line.values(*REPORTS) or line.has_sources or any(map(is_stream, line.may_read))
    if shares_files or len(os.sched_getaffinity(0)) < 2:
        return None
    try:
        return _read_recipe(Elf(line.output, map_file(line.output)), rules)
    except SwlinkError:
        return None


def _read_recipe(elf: Elf, rules: Rules) -> Optional[Recipe]:
    symbols = Symbols(elf)
    if not symbols:
        return None
    slave_code = elf.slave_sections
    if not slave_code:
        return Recipe(plain=True)
    # By value, since an older ld makes a --defsym absolute.
    start, end = min(part.address for part in slave_code), max(part.end for part in slave_code)
    values = {
        symbols.name(index): value
        for index, value in enumerate(symbols.values)
        if start <= value < end
    }
    slave_side = {name for name in values if name.startswith(PREFIX)} - rules.given.keys()
    slave_side |= values.keys() & set(rules.given.values())
    pairs = resolve(values, slave_side, *rules).aliases.items()
    aliases = sorted((host, slave) for host, slave in pairs if values[host] == values.get(slave))
    table = symbols.find(TABLE_SYMBOL)
    slots = 0 if table is None else min(symbols.sizes[table] // SLOT_BYTES, MOST_SLOTS)
    return Recipe(tuple(aliases), slots, bounds=symbols.find(min(BOUNDS)) is not None)
