"""The addresses that relocations put into code and data."""

from typing import AbstractSet, Dict, Iterator, NamedTuple, Optional, Tuple

from swlink.elf import relocations as rela
from swlink.elf.symbols import STT_SECTION
from swlink.verify.gp import Gp
from swlink.verify.view import View


class Pointer(NamedTuple):
    address: int
    kind: int
    symbol: int
    addend: int
    value: int


def pointers_to(view: View, gp: Gp, symbols: AbstractSet[int]) -> Iterator[Pointer]:
    """All that can be worked out, but for loads that serve calls alone."""
    integer = view.elf.integer
    for section, table, rows in rela.relocations_naming(view.elf, symbols):
        high_halves: Dict[Tuple[int, int], int] = {}
        rows = sorted(
            (it for it in rows if table.kinds[it] != rela.HINT), key=table.offsets.__getitem__
        )
        # A high half may come after its low one, where a loop's blocks were reordered.
        for row in reversed(rows):
            if table.kinds[row] == rela.GPRELHIGH:
                high_halves[table.symbols[row], table.addends[row]] = table.offsets[row]
        for row in rows:
            address, kind = table.offsets[row], table.kinds[row]
            symbol, addend = table.symbols[row], table.addends[row]
            uses = view.relocated.uses.get(address)
            value: Optional[int] = None
            if kind == rela.GPRELHIGH:
                high_halves[symbol, addend] = address
            elif kind == rela.REFQUAD:
                value = integer(address, 8)
            elif kind == rela.GPREL32:
                for base in gp.known:
                    label = base + (integer(address, 4) or 0)
                    if label in view.words and gp.at(label) in (base, None):
                        yield Pointer(address, kind, symbol, addend, label)
            elif uses and all(how in rela.LITUSE_CALLS for _, how in uses):
                continue
            elif kind in (rela.LITERAL, rela.GPRELLOW, rela.GPREL16):
                base = (gp.at(address) if section.is_slave_code else gp.only) or 0
                value = base + (integer(address, 2) or 0)
                if view.symbols.kind(symbol) != STT_SECTION:
                    value = view.symbols.values[symbol] + addend
                elif kind == rela.LITERAL:
                    value = view.got_entry(value)
                elif kind == rela.GPRELLOW:
                    value += (integer(high_halves.get((symbol, addend), 0), 2) or 0) << 16
            if value:
                yield Pointer(address, kind, symbol, addend, value)
