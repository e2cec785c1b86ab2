"""What the patched program will find in its table, and whether the loader puts that in the LDM."""

from typing import Iterator, Optional, Set

from swlink.elf.image import Elf
from swlink.elf.relocations import LDM_HIGH, LDM_LOW
from swlink.elf.symbols import STT_SECTION
from swlink.elf.table import TABLE_SYMBOL
from swlink.opcodes.instruction import ZERO
from swlink.verify.claims import Wrong
from swlink.verify.view import View


class Ldm:
    def __init__(self, patched: Elf, view: View, base: int, recorded: Optional[range]) -> None:
        self._elf, self._view, self._base = patched, view, base
        symbols = view.symbols
        index = symbols.find(TABLE_SYMBOL)
        self.table = recorded or range(0)
        if index is not None:
            self.table = range(symbols.values[index], symbols.values[index] + symbols.sizes[index])
        self._contents = patched.read(self.table.start, len(self.table)) or b""
        self._used: Set[int] = set()

    def read(self, ldm_address: int, size: int) -> bytes:
        offset = self._base + ldm_address - self.table.start
        if ldm_address < 0 or not 0 <= offset <= len(self._contents) - size:
            raise Wrong(f"LDM address {ldm_address:#x} is not in the table")
        self._used.update(range(offset, offset + size))
        return self._contents[offset : offset + size]

    def unread_changes(self, old: Optional[bytes]) -> Iterator[str]:
        """`old` is the table before the patch, if that is known."""
        for offset, (was, now) in enumerate(zip(old or bytes(len(self.table)), self._contents)):
            if was != now and offset not in self._used:
                self._used.update(range(offset, offset + 8 - offset % 8))
                yield f"slot {offset // 8} of the table was filled, but no load reads it"

    def misplacements(self) -> Iterator[str]:
        home = self._elf.holding(self.table.start)
        if not home or not self._used:
            return
        loaded = (it for it in self._elf.sections if it.takes_memory and it.address <= home.address)
        for section in loaded:
            is_ldm = section.name.startswith(".ldm") and not section.name.startswith(".ldm_share")
            if section.end > self._base and not is_ldm:
                yield f"{TABLE_SYMBOL} is not in the LDM: {section.name} lies at or before it"
        view, others = self._view, self._view.others
        highs = {(it.symbol, it.addend): at for at, it in others.items() if it.kind == LDM_HIGH}
        for address, (kind, symbol, addend) in others.items():
            owner = view.symbols.section(symbol) if kind == LDM_LOW else None
            if (
                owner
                and owner.name in (".ldm", ".ldm_fix")
                and view.symbols.kind(symbol) != STT_SECTION
            ):
                high = highs.get((symbol, addend))
                if address in view.words and (high or view.at(address).base == ZERO):
                    formed = ((view.elf.integer(high or 0, 2) or 0) << 16) + (
                        view.elf.integer(address, 2) or 0
                    )
                    # Pro's loads and stores keep a sub-opcode in the low three bits.
                    if abs(view.symbols.values[symbol] + addend - self._base - formed) >= 8:
                        yield f"the linker's LDM base is not {self._base:#x}; check --ldm-base"
                        return
