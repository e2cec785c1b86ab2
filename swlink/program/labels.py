"""Names for addresses."""

from bisect import bisect_right
from typing import List, NamedTuple, Optional

from swlink.elf.symbols import STT_FILE, STT_FUNC, STT_OBJECT, STT_SECTION, STT_TLS, Symbols
from swlink.program.code import SlaveCode
from swlink.program.reading import Layout
from swlink.system.lazy import lazy


class Label(NamedTuple):
    address: int
    size: int
    symbol: int


class Labels:
    def __init__(self, symbols: Symbols, layout: Layout, code: SlaveCode) -> None:
        self._symbols, self._layout, self._code = symbols, layout, code

    def function(self, address: int) -> str:
        function = self._code.function_at(address)
        if function:
            return self._symbols.name(function.symbol)
        # In an object, a label may stand at the very end.
        end = self._code.end + 1 if self._layout.is_object else self._code.end
        if not self._code.start <= address < end:
            return self.nearest(address)
        section = self._layout.sections[self._code.span_number(address)]
        label = self._before(address)
        is_in_code = label and label.address >= self._code.start
        return self._symbols.name(label.symbol) if label and is_in_code else section.name

    def entry(self, address: int) -> str:
        """For the start of a function, which may have lost its symbol."""
        is_named = self._code.function_at(address) or self.starts_symbol(address)
        return self.function(address) if is_named else f"{address:#x}"

    def holding(self, address: int) -> Optional[Label]:
        function = self._code.function_at(address)
        if function and function.start == address:
            return Label(address, function.end - address, function.symbol)
        label = self._before(address)
        return label if label and address < label.address + max(label.size, 1) else None

    def symbol(self, address: int) -> Optional[str]:
        """The symbol that holds the address."""
        label = self.holding(address)
        return self._symbols.name(label.symbol) if label else None

    def place(self, address: int) -> Optional[str]:
        """As `name` or `name+0x10`."""
        label = self.holding(address)
        if not label:
            return None
        offset = address - label.address
        return self._symbols.name(label.symbol) + (f"+{offset:#x}" if offset else "")

    def starts_symbol(self, address: int) -> bool:
        label = self.holding(address)
        return label is not None and label.address == address

    def nearest(self, address: int) -> str:
        label = self._before(address)
        return self._symbols.name(label.symbol) if label else f"{address:#x}"

    def within(self, start: int, end: int) -> List[str]:
        first, last = (bisect_right(self._all, (address,)) for address in (start, end))
        return [self._symbols.name(label.symbol) for label in self._all[first:last]]

    def _before(self, address: int) -> Optional[Label]:
        position = bisect_right(self._all, (address + 1,))
        return self._all[position - 1] if position else None

    @lazy
    def _all(self) -> List[Label]:
        symbols, layout = self._symbols, self._layout
        indices = layout.symbols if layout.is_object else range(len(symbols))
        return sorted(
            Label(layout.address_of(index), symbols.sizes[index], index)
            for index in filter(self._is_label, indices)
        )

    def _is_label(self, index: int) -> bool:
        kind = self._symbols.kind(index)
        if kind in (STT_SECTION, STT_FILE, STT_TLS) or not self._symbols.is_defined(index):
            return False
        # Compilers leave labels such as .BB2_func and $f..ng inside functions.
        return kind in (STT_FUNC, STT_OBJECT) or self._symbols.name(index)[:1] not in ".$"
