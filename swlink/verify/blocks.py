"""The read-only data that an address may be used to reach, and who else may have an address there.

An index is taken to stay in its variable, or in its input section. So a copy is whole if it runs
from one proved boundary to another.
"""

from bisect import bisect_right
from typing import Dict, List

from swlink.elf.symbols import STB_LOCAL, STT_OBJECT, STT_SECTION
from swlink.system.lazy import lazy
from swlink.verify.namings import Naming, Namings
from swlink.verify.old_code import OldCode


class Blocks:
    def __init__(self, old: OldCode, namings: Namings) -> None:
        self._symbols = old.symbols
        self._sections = [section for section in old.elf.sections if section.is_read_only_data]
        self.namings: Dict[int, Naming] = {it.address: it for it in namings.of(self._sections)}

    def reach(self, naming: Naming) -> List[range]:
        """The block of the symbol, and that of the address. A merged string makes them differ."""
        _, symbol, addend = naming.reference
        home = self._symbols.home(symbol)
        if not home:
            return []
        whole = range(home.address, home.end)
        if not naming.values or self._may_span_sections(symbol):
            return [whole]
        blocks = []
        for value in naming.values:
            own = self._around(value - addend, whole)
            if self._is_label(symbol):  # it may mark the end of the block before
                own = range(self._around(value - addend - 1, whole).start, own.stop)
            blocks.append(own)
        return blocks + [self._around(value, whole) for value in naming.values if value in whole]

    def _is_label(self, symbol: int) -> bool:
        return self._symbols.kind(symbol) != STT_SECTION and not self._symbols.sizes[symbol]

    def _may_span_sections(self, symbol: int) -> bool:
        """The linker's symbols, such as __start_X, are for C to name. No other object sees $LC0."""
        if not self._is_label(symbol):
            return False
        is_local = self._symbols.binding(symbol) == STB_LOCAL
        return not is_local or self._symbols.name(symbol).isidentifier()

    def _around(self, address: int, section: range) -> range:
        inside = min(max(address, section.start), section.stop - 1)
        position = bisect_right(self._boundaries, inside)
        return range(self._boundaries[position - 1], self._boundaries[position])

    @lazy
    def _boundaries(self) -> List[int]:
        """The ends of the output sections, and each input section's start that cuts no variable."""
        boundaries = {edge for section in self._sections for edge in (section.address, section.end)}
        variables = self._variables()
        furthest_end = 0
        for start in self._shown_starts():
            while variables and variables[-1].start < start:
                furthest_end = max(furthest_end, variables.pop().stop)
            if start >= furthest_end:
                boundaries.add(start)
        return sorted(boundaries)

    def _shown_starts(self) -> List[int]:
        """Under -q, ld leaves a section symbol's addend relative to the input section."""
        starts = set()
        for _, (_, symbol, addend), values in self.namings.values():
            if values and len(values) == 1 and self._symbols.kind(symbol) == STT_SECTION:
                starts.add(values[0] - addend)
        return sorted(starts)

    def _variables(self) -> List[range]:
        """The highest first."""
        symbols, variables = self._symbols, []
        for index in symbols.inside(self._sections):
            if symbols.kind(index) == STT_OBJECT:
                start = symbols.values[index]
                variables.append(range(start, start + symbols.sizes[index]))
        return sorted(variables, key=lambda variable: -variable.start)
