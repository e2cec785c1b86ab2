"""One Sunway file, opened: everything that the later passes read."""

import copy
from bisect import bisect_right
from typing import Iterable, List, Optional, Tuple

from swlink.elf.image import ET_REL, PT_TLS, Elf
from swlink.elf.relocations import GOTTPREL, LITERAL
from swlink.elf.symbols import STT_FILE, STT_FUNC, STT_OBJECT, STT_SECTION, STT_TLS, Symbols
from swlink.opcodes.model import Model
from swlink.rewrite.code import Site, SlaveCode
from swlink.rewrite.fit import choose_model
from swlink.rewrite.ldm import Ldm
from swlink.rewrite.settings import Settings

WORD_MASK = (1 << 64) - 1
_THREAD_CONTROL_BYTES = 16


class Program:
    def __init__(
        self, elf: Elf, options: Settings, models: Iterable[Model], tolerant: bool = False
    ) -> None:
        elf.require_sunway()
        self.elf = elf
        self.symbols = Symbols(elf)
        self.code = SlaveCode(elf, self.symbols)
        self.model = choose_model(self.code, models, tolerant)
        self.ldm = Ldm(elf, self.symbols, self.model, options)
        got = elf.named(".got") if elf.kind != ET_REL else None
        self.got_start = got.address if got else 0
        self.got = elf.addresses(got) if got else memoryview(b"")
        tls = [segment for segment in elf.segments if segment.kind == PT_TLS]
        self._thread_offset = max(_THREAD_CONTROL_BYTES, tls[0].alignment if tls else 0)
        self._labels: Optional[List[Tuple[int, int, int]]] = None

    def rewritten(self, data: bytearray) -> "Program":
        """The patched copy. It shares the tables, which `verify` proves to be unchanged."""
        twin = copy.copy(self)
        twin.elf = Elf(self.elf.path, memoryview(data))
        twin.code = self.code.rewritten(twin.elf)
        return twin

    def got_entry(self, address: int) -> Optional[int]:
        offset = address - self.got_start
        return self.got[offset >> 3] if 0 <= offset < 8 * len(self.got) and not offset & 7 else None

    def named_value(self, site: Site) -> Optional[int]:
        """What the relocation says that the load yields.

        Under -q a section symbol's addend stays relative to the input section, so it says nothing.
        """
        symbols, index = self.symbols, site.symbol
        if not index or symbols.kind(index) == STT_SECTION:
            return None
        value = symbols.values[index] + site.addend
        if site.kind == LITERAL:
            return value & WORD_MASK
        if not symbols.is_defined(index):
            return None
        return (value + (self._thread_offset if site.kind == GOTTPREL else 0)) & WORD_MASK

    def could_yield(self, site: Site, value: int) -> bool:
        """The weaker check for a section symbol: the address is in that section."""
        if site.kind != LITERAL or self.symbols.kind(site.symbol) != STT_SECTION:
            return True
        home = self.symbols.section(site.symbol)
        if not home:
            return True
        return home.address <= value <= home.end or home.address <= value - site.addend <= home.end

    def function_name(self, address: int) -> str:
        function = self.code.function_at(address)
        if function:
            return self.symbols.name(function.symbol)
        label = self._label_at(address)
        return self.symbols.name(label[2]) if label else self.code.locate(address)[0].name

    def name_of_value(self, value: int) -> Optional[str]:
        function = self.code.function_at(value)
        if function and function.start == value:
            return self.symbols.name(function.symbol)
        label = self._label_at(value)
        if not label or value >= label[0] + max(label[1], 1):
            return None
        return self.symbols.name(label[2]) + (f"+{value - label[0]:#x}" if value > label[0] else "")

    def label_before(self, address: int) -> str:
        label = self._label_at(address)
        return self.symbols.name(label[2]) if label else f"{address:#x}"

    def _label_at(self, address: int) -> Optional[Tuple[int, int, int]]:
        if self._labels is None:
            symbols = self.symbols
            indices = self.code.symbols if self.elf.kind == ET_REL else range(len(symbols))
            self._labels = sorted(
                (self.code.address_of(symbols, index), symbols.sizes[index], index)
                for index in indices
                if self._is_label(index)
            )
        position = bisect_right(self._labels, (address + 1,))
        return self._labels[position - 1] if position else None

    def _is_label(self, index: int) -> bool:
        kind = self.symbols.kind(index)
        if kind in (STT_SECTION, STT_FILE, STT_TLS) or not self.symbols.is_defined(index):
            return False
        # Compilers leave labels such as .BB2_func and $f..ng inside functions.
        return kind in (STT_FUNC, STT_OBJECT) or self.symbols.name(index)[:1] not in ".$"
