"""With the lief extra: confirm that a second ELF reader sees the bytes that were checked."""

from typing import Any, List, Optional

from swlink.elf.image import Elf
from swlink.elf.symbols import Symbols
from swlink.elf.table import TABLE_SYMBOL
from swlink.verify.check import checked_sections


def lief_violations(elf: Elf) -> Optional[List[str]]:
    """None where lief is not installed."""
    try:
        import lief
    except ImportError:
        return None
    lief.logging.disable()
    # Not its relocations: lief does not know these machines' types.
    config = lief.ELF.ParserConfig()
    config.parse_relocations = False
    binary: Any = lief.ELF.parse(bytes(elf.data), config)
    if binary is None:
        return ["lief cannot read the file"]
    violations = [
        f"lief finds other bytes at the address of {section.name}"
        for section in checked_sections(elf)
        if bytes(binary.get_content_from_virtual_address(section.address, section.size))
        != bytes(elf.contents(section))
    ]
    symbols, theirs = Symbols(elf), binary.get_symtab_symbol(TABLE_SYMBOL)
    table = symbols.find(TABLE_SYMBOL)
    if table is not None and (theirs is None or theirs.value != symbols.values[table]):
        violations.append(f"lief does not find {TABLE_SYMBOL} at {symbols.values[table]:#x}")
    return violations
