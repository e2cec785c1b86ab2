"""Which words can run after which.

A routine is all the code that can be reached from one entry, without following calls. So a `.cold`
part, or a branch into a neighbour, is part of it because it is reached, and not because of a name.
"""

from bisect import bisect_left, bisect_right
from typing import (
    Dict,
    Iterable,
    List,
    Mapping,
    NamedTuple,
    Optional,
    Sequence,
    Set,
    Tuple,
)

from swlink.analysis.marks import Marks
from swlink.analysis.saves import WHOLE_CONTEXT, unsaved_registers
from swlink.opcodes.instruction import (
    BRANCH,
    CALLEE_ADDRESS,
    CONDITIONAL,
    GP,
    JUMP,
    NOP,
    OFFSET,
    RETURN,
    RETURN_ADDRESS,
    TRANSFERS,
    ZERO,
)
from swlink.program.code import Listing, Selection
from swlink.system.lazy import lazy

PAIR_BYTES = 8
# A block with no words, after all others. Every switch goes to it and it goes to every case, so
# that n switches with n cases make 2n edges.
SWITCH = 1 << 64


class Block(NamedTuple):
    addresses: range
    successors: Sequence[int]
    # The other functions that it goes on to.
    tail_calls: Sequence[int] = ()
    # Where an exception out of its last call lands.
    pads: Sequence[int] = ()


class Flow:
    def __init__(self, listing: Listing, marks: Marks) -> None:
        self.listing, self.marks, self.code, self.at = listing, marks, listing.code, listing.at
        self.convention = listing.machine.convention
        self._sized = {it.start: range(it.start, it.end & ~3, 4) for it in self.code.functions}
        self._unsaved_by: Dict[int, List[int]] = {}

    def part(self, address: int) -> range:
        """The function that holds an address. Without a symbol, the code between two starts."""
        if address in self._sized:
            return self._sized[address]
        function = self.code.function_at(address)
        if function:
            return self._sized[function.start]
        position = bisect_right(self._edges, address)
        return range(self._edges[position - 1], self._edges[position], 4)

    def entry(self, target: int) -> int:
        """The function that a branch past its gp pair enters."""
        start = target - PAIR_BYTES
        if target in self._sized or not self.code.holds(target) or self.part(target).start != start:
            return target
        return start if self.at(start).result == GP == self.at(start + 4).result else target

    def callee(self, call: int) -> Optional[int]:
        """As far as the instruction and its relocation tell."""
        instruction = self.at(call)
        return (
            instruction.target(call) if instruction.kind == BRANCH else self.marks.callees.get(call)
        )

    def is_padding(self, address: int) -> bool:
        """After a call that does not return, GCC still restores gp."""
        instruction = self.at(address)
        is_gp = (instruction.kind, instruction.result) == (OFFSET, GP)
        return instruction.kind == NOP or is_gp or not self.code.word(address)

    def is_saved(self, entry: int, register: int) -> bool:
        """A function saves a kept register before using it, but not a global register variable."""
        return register not in self.global_registers and register not in self._unsaved(entry)

    def pads(self, call: int) -> List[int]:
        pads = self.marks.pads
        pad = pads[bisect_right(self._pad_starts, call) - 1] if pads else None
        return [pad.address] if pad and call in pad.calls else []

    def pads_in(self, part: range) -> List[int]:
        return [it for start in within(self._pad_starts, part) for it in self.pads(start)]

    def ends_in(self, call: int, stop: int) -> bool:
        """A call that ends its function does not return. Only a size shows where one ends."""
        is_usual = (
            self.at(call).result == RETURN_ADDRESS and self.code.function_at(call) is not None
        )
        return is_usual and all(map(self.is_padding, range(call + 4, stop, 4)))

    @lazy
    def global_registers(self) -> Set[int]:
        """Those that some function uses unsaved. Others may save one by hand, and change it."""
        each = (self._unsaved(it) for it in self._sized if it not in self.marks.cold)
        return {
            register for unsaved in each if len(unsaved) < WHOLE_CONTEXT for register in unsaved
        }

    def blocks(self, entry: int, jumps: Mapping[int, Sequence[int]]) -> Dict[int, Block]:
        """`jumps` gives the targets of the jumps through a register, and those of SWITCH."""
        runs: Dict[int, Tuple[int, List[int]]] = {}
        pending, own = [entry], self.part(entry)
        inside = own if own.start == entry else ()
        while pending:
            start = pending.pop()
            if start not in runs:
                if start == SWITCH:
                    runs[start] = start, list(jumps[start])
                else:
                    stop = own.stop if start in inside else self.part(start).stop
                    runs[start] = self._run(start, stop, jumps)
                for it in runs[start][1]:
                    if (it in inside and it not in self._sized) or not self._leaves(entry, it):
                        pending.append(it)
        blocks = {}
        starts = sorted(runs)
        for start, following in zip(starts, [*starts[1:], SWITCH]):
            end, targets = runs[start]
            if following < end:
                blocks[start] = Block(range(start, following, 4), [following])
                continue
            blocks[start] = Block(
                addresses=range(start, end, 4),
                successors=[it for it in targets if it in runs],
                tail_calls=[it for it in targets if it not in runs],
                pads=self.pads(end - 4) if end > start and self.at(end - 4).is_call else (),
            )
        return blocks

    def cases(self, parts: Iterable[range]) -> List[int]:
        """The labels that jump tables name in these parts, and their neighbours in no other."""
        numbers = {n for part in parts for it in within(self._cases, part) for n in self._runs[it]}
        starts = {part.start for part in parts}

        def is_own(label: int) -> bool:
            function = self.code.function_at(label)
            return not function or function.start in starts or function.start in self.marks.cold

        return sorted({it for n in numbers for it in self.marks.jump_tables[n] if is_own(it)})

    def labels(self, part: range) -> List[int]:
        """The addresses inside a part that some code or data holds."""
        inside = within(self._held, range(part.start + 4, part.stop))
        is_cold = part.start in self.marks.cold and part.start in self.marks.holders
        return [part.start, *inside] if is_cold else inside

    def ways_in(self, span: range) -> List[Tuple[int, int]]:
        """The source and target of each branch or named call that goes into the span."""
        targets = within(self._targets, span)
        return [(source, target) for target in targets for source in self._sources[target]]

    def names(self, span: range) -> List[int]:
        return within(self._named, span)

    @lazy
    def pointer_calls(self) -> List[int]:
        jumps = self.listing.where(lambda it: it.kind == JUMP)
        return [address for address in jumps if address not in self.marks.callees]

    def _unsaved(self, entry: int) -> List[int]:
        if entry not in self._unsaved_by:
            users = map(self.at, self._kept_users.within(self.part(entry)))
            self._unsaved_by[entry] = unsaved_registers(users, self.convention.kept)
        return self._unsaved_by[entry]

    @lazy
    def _kept_users(self) -> Selection:
        kept = set(self.convention.kept)
        return self.listing.select(lambda it: it.kind == RETURN or kept & set(it.named_registers))

    def _leaves(self, entry: int, target: int) -> bool:
        if target == SWITCH:
            return False
        if not self.code.holds(target):
            return True
        start = self.entry(target)
        if start == entry or start in self.marks.cold:
            return False
        return start in self._sized or (not self.code.function_at(start) and start in self._starts)

    def _run(
        self, start: int, stop: int, jumps: Mapping[int, Sequence[int]]
    ) -> Tuple[int, List[int]]:
        """The end of the words that run one after another, and where control goes from there."""
        last_call = None
        for address, instruction in self.listing.run(start, stop):
            if instruction.kind in TRANSFERS:
                if instruction.is_call:
                    last_call = address
                    if self.pads(address):
                        onward = [] if self.ends_in(address, stop) else [address + 4]
                        return address + 4, [*self.pads(address), *onward]
                elif instruction.kind == CONDITIONAL:
                    return address + 4, [address + 4, instruction.target(address)]
                elif instruction.kind == BRANCH:
                    return address + 4, [instruction.target(address)]
                else:
                    return address + 4, list(jumps.get(address, ()))
        return stop, [] if last_call is not None and self.ends_in(last_call, stop) else [stop]

    @lazy
    def _sources(self) -> Dict[int, List[int]]:
        by_target: Dict[int, List[int]] = {}
        for address in self.listing.where(lambda it: it.kind in (BRANCH, CONDITIONAL)):
            by_target.setdefault(self.at(address).target(address), []).append(address)
        for address, callee in self.marks.callees.items():
            by_target.setdefault(callee, []).append(address)
        return by_target

    @lazy
    def _starts(self) -> Set[int]:
        """Of the functions that have no symbol with a size."""
        pairs = (it for it in self.code.gp_pairs if self.at(it).base == CALLEE_ADDRESS)
        calls = self.listing.where(lambda it: it.kind == BRANCH and it.result != ZERO)
        called = {self.at(it).target(it) for it in calls if self.at(it).is_call}
        starts = called.union(pairs, self.marks.named, self.marks.callees.values())
        starts = {it for it in starts if self.code.holds(it) and not self.code.function_at(it)}
        return starts - {it + PAIR_BYTES for it in starts if it in self.code.gp_pairs}

    @lazy
    def _edges(self) -> List[int]:
        spans = [*self.code.spans, *(range(it.start, it.end) for it in self.code.functions)]
        return sorted(self._starts.union(*((it.start, it.stop & ~3) for it in spans)))

    @lazy
    def _runs(self) -> Dict[int, Set[int]]:
        run_numbers: Dict[int, Set[int]] = {}
        for number, labels in enumerate(self.marks.jump_tables):
            for label in labels:
                run_numbers.setdefault(label, set()).add(number)
        return run_numbers

    @lazy
    def _cases(self) -> List[int]:
        return sorted(self._runs)

    @lazy
    def _held(self) -> List[int]:
        return sorted(self.marks.holders)

    @lazy
    def _named(self) -> List[int]:
        return sorted(self.marks.named)

    @lazy
    def _targets(self) -> List[int]:
        return sorted(self._sources)

    @lazy
    def _pad_starts(self) -> List[int]:
        return [pad.calls.start for pad in self.marks.pads or ()]


def within(addresses: List[int], span: range) -> List[int]:
    return addresses[bisect_left(addresses, span.start) : bisect_left(addresses, span.stop)]
