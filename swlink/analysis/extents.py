"""How much read-only data an address may be used to reach: its whole input section.

A symbol's size is no guide. `t[i - 8]` points into the neighbour, and assembly reaches several
tables from one base. The output does not list input sections, but under -q the addend of a section
symbol stays relative to one, so value - addend is where one starts. A start that no relocation
shows for sure only makes a block larger.
"""

from bisect import bisect_left, bisect_right
from typing import List, Optional, Set

from swlink.analysis.mentions import Mention, Mentions
from swlink.elf.symbols import STT_OBJECT, STT_SECTION
from swlink.program.program import Program


class Extents:
    def __init__(self, program: Program, mentions: Mentions) -> None:
        self._elf, symbols = program.elf, program.symbols
        self._symbols = symbols
        sections = [section for section in self._elf.sections if section.is_read_only_data]
        inside = symbols.inside(sections)
        # Every place in the file that names read-only data.
        self.mentions = mentions.of({*inside, *symbols.pointing_into(sections)})
        starts = sorted(
            {
                it.values[0] - it.addend
                for it in self.mentions
                if it.values and len(it.values) == 1 and symbols.kind(it.symbol) == STT_SECTION
            }
        )
        # Merged constants can suggest a start inside an object, where none is.
        doubted: Set[int] = set()
        for index in inside:
            if symbols.kind(index) == STT_OBJECT:
                value, end = symbols.values[index], symbols.values[index] + symbols.sizes[index]
                doubted.update(starts[bisect_right(starts, value) : bisect_left(starts, end)])
        edges = {edge for section in sections for edge in (section.address, section.end)}
        self._edges: List[int] = sorted(edges.union(set(starts) - doubted))

    def around(self, address: int) -> Optional[range]:
        home = self._elf.holding(address)
        if not home or not home.is_read_only_data:
            return None
        position = bisect_right(self._edges, address)
        return range(self._edges[position - 1], self._edges[position])

    def reach(self, mention: Mention, values: Optional[List[int]]) -> List[range]:
        """For these values of a mention: its own section, and then any that it points into.

        ld may have merged a string with one of another object.
        """
        home = self._symbols.home(mention.symbol)
        if not home:
            return []
        whole, blocks = range(home.address, home.end), []
        for value in values or ():
            blocks.append(self._own(mention.symbol, value - mention.addend, whole))
            blocks += filter(None, [self.around(value)] if value in whole else [])
        return blocks or [whole]

    def _own(self, symbol: int, origin: int, whole: range) -> range:
        symbols, places = self._symbols, [origin]
        if symbols.kind(symbol) != STT_SECTION and not symbols.sizes[symbol]:
            if not symbols.name(symbol).startswith((".", "$")):
                return whole  # the linker's, such as __start_X, span many
            places = [origin - 1, origin]  # a compiler's label may end the section before
        parts = [self.around(min(max(it, whole.start), whole.stop - 1)) or whole for it in places]
        return range(parts[0].start, parts[-1].stop)
