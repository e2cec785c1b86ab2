"""With the lief extra: confirm that a second ELF reader sees the bytes that were checked."""

from typing import Any, List, Optional

from swlink.elf.table import TABLE_SYMBOL
from swlink.rewrite.program import Program
from swlink.rewrite.verify import checked_sections


def lief_violations(program: Program) -> Optional[List[str]]:
    """None where lief is not installed."""
    try:
        import lief
    except ImportError:
        return None
    lief.logging.disable()
    # Not its relocations: lief does not know these machines' types.
    config = lief.ELF.ParserConfig()
    config.parse_relocations = False
    binary: Any = lief.ELF.parse(bytes(program.elf.data), config)
    if binary is None:
        return ["lief cannot read the file"]
    violations = [
        f"lief finds other bytes at the address of {section.name}"
        for section in checked_sections(program)
        if bytes(binary.get_content_from_virtual_address(section.address, section.size))
        != bytes(program.elf.contents(section))
    ]
    table = program.ldm.table
    symbol = binary.get_symtab_symbol(TABLE_SYMBOL)
    if table and (symbol is None or symbol.value != table.address):
        violations.append(f"lief does not find {TABLE_SYMBOL} at {table.address:#x}")
    return violations
