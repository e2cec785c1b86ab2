"""What the patched program will find in its table, and whether the loader puts that in the LDM."""

from typing import Iterator, Optional

from swlink.elf.image import Elf
from swlink.elf.relocations import LDM_HIGH, LDM_LOW
from swlink.elf.symbols import STT_SECTION
from swlink.elf.table import SLOT_BYTES, TABLE_SYMBOL
from swlink.opcodes.instruction import ZERO
from swlink.verify.claims import Wrong
from swlink.verify.old_code import OldCode


class FilledTable:
    def __init__(self, patched: Elf, old: OldCode, ldm_base: int, recorded: range) -> None:
        """`recorded` is where the record puts the table, for a file that has lost the symbol."""
        self._elf, self._old, self._base = patched, old, ldm_base
        self.addresses = recorded
        index = old.symbols.find(TABLE_SYMBOL)
        if index is not None:
            start = old.symbols.values[index]
            self.addresses = range(start, start + old.symbols.sizes[index])
        self.ldm_addresses = range(self.addresses.start - ldm_base, self.addresses.stop - ldm_base)
        self._contents = patched.read(self.addresses.start, len(self.addresses)) or b""
        self._is_read = bytearray(len(self._contents))

    def read(self, ldm_address: int, size: int) -> bytes:
        offset = ldm_address - self.ldm_addresses.start
        if ldm_address < 0 or not 0 <= offset <= len(self._contents) - size:
            raise Wrong(f"LDM address {ldm_address:#x} is not in the table")
        self._is_read[offset : offset + size] = b"\1" * size
        return self._contents[offset : offset + size]

    def unread_changes(self, before: Optional[bytes]) -> Iterator[str]:
        """A patch fills only what it reads, so anything else shows damage. `before` may be lost."""
        columns = zip(before or bytes(len(self._contents)), self._contents, self._is_read)
        unread = [n for n, (was, now, is_read) in enumerate(columns) if was != now and not is_read]
        for slot in sorted({offset // SLOT_BYTES for offset in unread}):
            yield f"slot {slot} of the table was filled, but no load reads it"

    def misplacements(self) -> Iterator[str]:
        if any(self._is_read):
            yield from self._strangers_before_it()
            if self._linker_shows_another_base():
                yield f"the linker's LDM base is not {self._base:#x}; check --ldm-base"

    def _strangers_before_it(self) -> Iterator[str]:
        """The loader copies `.ldm*` alone, from the base on."""
        for section in self._elf.sections:
            is_ldm = section.name.startswith(".ldm") and not section.name.startswith(".ldm_share")
            is_between = section.end > self._base and section.address <= self.addresses.start
            if section.takes_memory and is_between and not is_ldm:
                yield f"{TABLE_SYMBOL} is not in the LDM: {section.name} lies at or before it"

    def _linker_shows_another_base(self) -> bool:
        """Relocations 42 and 43 hold the halves of a variable's address less the linker's base."""
        old, symbols = self._old, self._old.symbols
        highs = {
            (symbol, addend): old.elf.integer(address, 2) or 0
            for address, (kind, symbol, addend) in old.others.items()
            if kind == LDM_HIGH
        }
        for address, (kind, symbol, addend) in old.others.items():
            if kind != LDM_LOW or symbols.kind(symbol) == STT_SECTION:
                continue
            home = symbols.section(symbol)
            if not home or home.name not in (".ldm", ".ldm_fix") or address not in old.addresses:
                continue
            if (symbol, addend) not in highs and old.at(address).base != ZERO:
                continue
            formed = (highs.get((symbol, addend), 0) << 16) + (old.elf.integer(address, 2) or 0)
            # Pro's loads and stores keep a sub-opcode in the low three bits.
            if abs(symbols.values[symbol] + addend - self._base - formed) >= 8:
                return True
        return False
