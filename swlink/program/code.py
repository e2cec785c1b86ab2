"""A file's slave code: its words, its relocations and its functions, all by address."""

from bisect import bisect_right
from itertools import compress
from typing import (
    Callable,
    Dict,
    Iterable,
    Iterator,
    List,
    NamedTuple,
    Optional,
    Sequence,
    Set,
    Tuple,
)

from swlink.opcodes.instruction import Instruction
from swlink.opcodes.machine import Machine
from swlink.system.lazy import lazy

# Address, type, symbol index, addend. A plain tuple, since there can be a million.
Relocation = Tuple[int, int, int, int]
Test = Callable[[Instruction], object]


class Function(NamedTuple):
    start: int
    end: int
    symbol: int


class Site(NamedTuple):
    """An instruction that the compiler emitted as a GOT load."""

    address: int
    kind: int
    symbol: int
    addend: int


# What GOT loads have in common: the relocation's type, symbol and addend, and the word.
LoadKey = Tuple[int, int, int, int]


class Relocated:
    """What the relocations say of the words."""

    def __init__(self) -> None:
        self.loads: Dict[LoadKey, List[int]] = {}
        # The GOT load that each call takes its callee from, and the loads that have other uses.
        self.load_of_call: Dict[int, int] = {}
        self.serving_more: Set[int] = set()
        # Each pair's `ldi`, by its `ldih`.
        self.gp_pairs: Dict[int, int] = {}
        # The other rows, by type.
        self.others: Dict[int, List[Relocation]] = {}


class SlaveCode:
    def __init__(
        self,
        spans: List[range],
        words: Sequence[int],
        functions: List[Function],
        relocated: Optional[Relocated],
    ) -> None:
        """`spans` are the sections' addresses. `words` has zeros in the gaps between them."""
        self.spans, self.words, self.functions = spans, words, functions
        self.start = spans[0].start if spans else 0
        self.end = self.start + 4 * len(words)
        self.has_relocations = relocated is not None
        self._relocated = relocated = relocated or Relocated()
        self.loads, self.load_of_call = relocated.loads, relocated.load_of_call
        self.gp_pairs, self._others = relocated.gp_pairs, relocated.others
        self._span_starts = [span.start for span in spans]
        self._function_starts = [function.start for function in functions]

    @lazy
    def sites(self) -> List[Site]:
        """Each GOT load by itself, in order."""
        return sorted(
            Site(address, kind, symbol, addend)
            for (kind, symbol, addend, _), addresses in self.loads.items()
            for address in addresses
        )

    @lazy
    def call_loads(self) -> Set[int]:
        """The GOT loads that serve calls, and nothing else."""
        return set(self.load_of_call.values()) - self._relocated.serving_more

    @lazy
    def calls_of_load(self) -> Dict[int, List[int]]:
        calls: Dict[int, List[int]] = {}
        for call, load in self.load_of_call.items():
            calls.setdefault(load, []).append(call)
        return calls

    def relocations(self, kinds: Optional[Iterable[int]] = None) -> List[Relocation]:
        """Of types other than those of the sites and the gp pairs. By default, of all those."""
        kinds = self._others if kinds is None else kinds
        return [row for kind in kinds for row in self._others.get(kind, ())]

    def word(self, address: int) -> int:
        return self.words[(address - self.start) >> 2]

    def holds(self, address: int) -> bool:
        if address & 3 or not self.start <= address < self.end:
            return False
        return len(self.spans) == 1 or address + 3 in self.spans[self.span_number(address)]

    def span_number(self, address: int) -> int:
        return bisect_right(self._span_starts, address) - 1

    def function_at(self, address: int) -> Optional[Function]:
        position = bisect_right(self._function_starts, address) - 1
        if position >= 0 and address < self.functions[position].end:
            return self.functions[position]
        return None


class Selection:
    """Some of the instructions. The others are skipped without being decoded."""

    def __init__(self, start: int, is_chosen: bytes) -> None:
        self._start, self._is_chosen = start, is_chosen

    def within(self, span: range) -> Iterator[int]:
        first, last = (span.start - self._start) >> 2, (span.stop - self._start) >> 2
        return compress(range(span.start, span.stop, 4), self._is_chosen[first:last])

    def first_from(self, address: int) -> int:
        """Past the last one, an address that is not in the code."""
        position = self._is_chosen.find(1, (address - self._start) >> 2)
        return self._start + 4 * position


class Listing:
    """The code as instructions."""

    def __init__(self, code: SlaveCode, machine: Machine) -> None:
        self.code, self.machine = code, machine
        self._decoded, self._words, self._start = machine.decoded, code.words, code.start
        self._selections: Dict[Test, Selection] = {}

    def at(self, address: int) -> Instruction:
        return self._decoded[self._words[(address - self._start) >> 2]]

    def run(self, start: int, stop: int) -> Iterator[Tuple[int, Instruction]]:
        words = self._words[(start - self._start) >> 2 : (stop - self._start) >> 2]
        return zip(range(start, stop, 4), map(self._decoded.__getitem__, words))

    def select(self, test: Test) -> Selection:
        """The instructions that pass. The test sees no displacements."""
        if test not in self._selections:
            passes = {shape: bool(test(self._decoded[shape])) for shape in self._distinct_shapes}
            is_chosen = bytes(map(passes.__getitem__, self._shapes))
            self._selections[test] = Selection(self._start, is_chosen)
        return self._selections[test]

    def where(self, test: Test) -> List[int]:
        return list(self.select(test).within(range(self._start, self.code.end)))

    @lazy
    def _shapes(self) -> Sequence[int]:
        return self.machine.shapes(self._words)

    @lazy
    def _distinct_shapes(self) -> List[int]:
        return list(set(self._shapes))
