"""Every way by which control may get to a word of the old code."""

from bisect import bisect_right
from typing import Dict, Iterable, List, Optional, Set

from swlink.elf import relocations as rela
from swlink.elf.symbols import STB_LOCAL, STT_OBJECT
from swlink.elf.unwind import landing_pads
from swlink.opcodes import instruction as kinds
from swlink.opcodes.instruction import CALLEE_ADDRESS
from swlink.system.lazy import lazy
from swlink.verify.gp import PAIR_BYTES, Gp
from swlink.verify.namings import Naming, Namings
from swlink.verify.old_code import OldCode


class Paths:
    def __init__(self, old: OldCode, gp: Gp, namings: Namings) -> None:
        self._old, self._gp, self._namings = old, gp, namings
        # Where each call and branch goes, as far as its word or its relocation says.
        self.targets: Dict[int, Optional[int]] = {}
        for load, uses in old.words.uses.items():
            for use in uses:
                if use.is_call and use.address in old.addresses:
                    self.targets[use.address] = gp.loaded_by(load)
        for address in old.where(lambda it: it.kind in (kinds.BRANCH, kinds.CONDITIONAL)):
            self.targets[address] = old.at(address).target(address)
        self.sources: Dict[int, List[int]] = {}
        for source, target in self.targets.items():
            if target is not None:
                self.sources.setdefault(target, []).append(source)
        # The addresses that have a global name.
        self.named = {
            old.symbols.values[index]
            for index in old.code_symbols
            if old.symbols.binding(index) != STB_LOCAL and old.symbols.kind(index) != STT_OBJECT
        }
        start = old.words.start
        pads = landing_pads(old.elf, range(start, start + 4 * len(old.words.all)))
        self.has_unread_pads = pads is None
        # Where an exception out of each call lands.
        self.pads = {call: pad.address for pad in pads or () for call in pad.calls[::4]}

    def part(self, address: int) -> range:
        """A function, or the code between two places where one starts."""
        start = self._old.function(address)
        if start is not None:
            return range(start, self._old.functions[start], 4)
        position = bisect_right(self._edges, address)
        return range(self._edges[position - 1], self._edges[position], 4)

    @lazy
    def held(self) -> Set[int]:
        """The code addresses that some code or data holds, other than in a jump table."""
        held: Set[int] = set()
        for naming in self._of_code:
            if naming.reference.kind not in (rela.GPREL32, *rela.BRANCHES):
                held.update(self._addresses(naming))
        return held

    @lazy
    def jump_tables(self) -> Dict[int, List[List[int]]]:
        """For each label, the labels of each run of GPREL32 entries that it stands in."""
        entries = {it.address: it for it in self._of_code if it.reference.kind == rela.GPREL32}
        tables: Dict[int, List[List[int]]] = {}
        run: List[int] = []
        for address in sorted(entries):
            if address - 4 not in entries:
                run = []
            distance = self._old.elf.integer(address, 4) or 0
            for label in self._addresses(entries[address]):
                if self._gp.at(label) in (None, label - distance):
                    run.append(label)
                    tables.setdefault(label, []).append(run)
        return tables

    @lazy
    def pointer_calls(self) -> List[int]:
        jumps = self._old.where(lambda it: it.kind == kinds.JUMP)
        return [address for address in jumps if self.targets.get(address) is None]

    @lazy
    def _edges(self) -> List[int]:
        old = self._old
        starts = self.named | {high for high in old.pairs if old.at(high).base == CALLEE_ADDRESS}
        for source, target in self.targets.items():
            if target and (old.at(source).is_call or old.at(source).kind == kinds.JUMP):
                starts.add(target)
        starts -= {start + PAIR_BYTES for start in starts if start in old.pairs}
        edges = {it for it in starts if it in old.addresses and old.function(it) is None}
        edges.update(old.functions, old.functions.values())
        for section in old.elf.slave_sections:
            edges.update([section.address, section.end])
        return sorted(edges)

    def _addresses(self, naming: Naming) -> Iterable[int]:
        if naming.values is None:
            return self._old.functions
        if len(naming.values) == 1:
            return naming.values
        # The addend counts from the start of an input section, and none starts inside a function.
        starts = [(value, value - naming.reference.addend) for value in naming.values]
        return [value for value, start in starts if self._old.function(start) in (None, start)]

    @lazy
    def _of_code(self) -> List[Naming]:
        return list(self._namings.of(self._old.elf.slave_sections))
