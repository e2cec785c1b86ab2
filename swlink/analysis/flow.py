"""Where control goes from each instruction.

The code is cut into parts, one for each function. Parts that branch into the middle of each other,
as a function and its `.cold` half do, form a family, and are analysed together.
"""

from bisect import bisect_left, bisect_right
from typing import AbstractSet, Dict, Iterator, List, Mapping, NamedTuple, Sequence, Set

from swlink.opcodes.instruction import (
    BRANCH,
    CALLEE_ADDRESS,
    CONDITIONAL,
    GP,
    HALT,
    JUMP,
    NOP,
    OFFSET,
    RETURN,
    RETURN_ADDRESS,
    TRANSFERS,
    ZERO,
)
from swlink.program.code import Listing
from swlink.system.lazy import lazy

PAIR_BYTES = 8


class Marks(NamedTuple):
    """What symbols and relocations say about control flow."""

    # Code addresses that have a global name.
    named: AbstractSet[int] = frozenset()
    # Code addresses that some code or data holds.
    taken: AbstractSet[int] = frozenset()
    # The targets in each run of jump-table entries.
    jump_tables: Sequence[Sequence[int]] = ()
    # Where a call through a register goes, by the call's address.
    callees: Mapping[int, int] = {}
    divisions: AbstractSet[int] = frozenset()
    # Addresses in the functions that have exception handlers.
    handled: Sequence[int] = ()
    # The functions that each `.cold` part may belong to.
    cold: Mapping[int, Sequence[int]] = {}


class Flow:
    def __init__(self, listing: Listing, marks: Marks) -> None:
        self.listing, self.marks, self.code, self.at = listing, marks, listing.code, listing.at
        self.transfers = listing.where(lambda it: it.kind in TRANSFERS)
        # Direct branches that are no calls, by target; and the callee of each call that has one.
        self.sources: Dict[int, List[int]] = {}
        self.callees = dict(marks.callees)
        self._jumps: List[int] = []
        self._self_locating: List[int] = []
        self.unknown_calls: List[int] = []
        for address in self.transfers:
            self._sort_transfer(address)
        code = self.code
        self._called = set(filter(code.holds, {*self.callees.values(), *marks.named}))
        starts = {it.start for it in code.functions} | {span.start for span in code.spans}
        starts.update(it for it in self._called - starts if not code.function_at(it))
        self.starts = sorted(filter(code.holds, starts))
        self._leaders = {start: start for start in self.starts}
        self._members: Dict[int, List[int]] = {}
        self._join_families()
        self._last_calls: Dict[int, int] = {}

    def part(self, address: int) -> int:
        return self.starts[bisect_right(self.starts, address) - 1]

    def span(self, part: int) -> range:
        position = bisect_right(self.starts, part)
        end = self.code.spans[self.code.span_number(part)].stop & ~3
        return range(part, min(end, *self.starts[position : position + 1], end), 4)

    def family(self, address: int) -> int:
        return self._leaders[self.part(address)]

    def members(self, family: int) -> List[int]:
        return self._members.get(family) or [family]

    def within(self, addresses: List[int], span: range) -> List[int]:
        return addresses[bisect_left(addresses, span.start) : bisect_left(addresses, span.stop)]

    def entry(self, target: int) -> int:
        """The function that a branch past its gp pair enters."""
        start = target - PAIR_BYTES
        has_pair = (
            start in self._leaders and self.at(start).result == GP == self.at(start + 4).result
        )
        return start if has_pair and target not in self._leaders else target

    @lazy
    def entries(self) -> Set[int]:
        """Where control may come from anywhere."""
        labels = {it for it in self.marks.taken if self.family(it) in self.switches}
        inner = self._called.union(self.marks.taken - labels)
        return inner.union(it for it in self.starts if it not in self.marks.cold)

    @lazy
    def switches(self) -> Set[int]:
        """The families that jump through a register, other than to leave."""
        marked = {self.family(it) for run in self.marks.jump_tables for it in run}
        return {
            self.family(address)
            for address in self._jumps
            if self.at(address).base != RETURN_ADDRESS or self.family(address) in marked
        }

    @lazy
    def labels(self) -> Dict[int, List[int]]:
        """Where each family's switches go. None is known for one that works out its own address."""
        found: Dict[int, Set[int]] = {}
        inner = (it for it in self.marks.taken if it not in self._leaders or it in self.marks.cold)
        for label in set(inner).union(*self.marks.jump_tables):
            found.setdefault(self.family(label), set()).add(label)
        unknown = set(map(self.family, self._self_locating))
        return {it: sorted(found[it]) for it in (self.switches & found.keys()) - unknown}

    @lazy
    def wild(self) -> Set[int]:
        """The families in which control may go to places that nothing names."""
        return (self.switches - self.labels.keys()).union(map(self.family, self._self_locating))

    def cases(self, family: int) -> List[int]:
        """The labels, or for want of them, the start of every block."""
        if family in self.labels:
            return self.labels[family]
        spans = map(self.span, self.members(family))
        return [address for span in spans for address in span[1:] if self.starts_block(address)]

    def is_case(self, address: int) -> bool:
        family = self.family(address)
        if family in self.labels:
            return address in self._all_labels
        return family in self.switches and self.starts_block(address)

    @lazy
    def _all_labels(self) -> Set[int]:
        return set().union(*self.labels.values())

    def starts_block(self, address: int) -> bool:
        return address in self.sources or not self.falls_through(address - 4)

    def is_switch(self, address: int) -> bool:
        found = self.at(address)
        return (
            found.kind == JUMP
            and found.result == ZERO
            and found.base != CALLEE_ADDRESS
            and address not in self.callees
            and self.family(address) in self.switches
        )

    def is_return(self, address: int) -> bool:
        found = self.at(address)
        if found.kind not in (JUMP, RETURN) or found.is_call or found.base == CALLEE_ADDRESS:
            return False
        return address not in self.callees and not self.is_switch(address)

    def falls_through(self, address: int) -> bool:
        found = self.at(address)
        if found.kind in (JUMP, RETURN, BRANCH) and found.result == ZERO:
            return found.kind == BRANCH and not found.displacement
        if found.kind == HALT or address + 4 in self.marks.cold:
            return False
        return not found.is_call or address != self._last_call(self.part(address))

    def successors(self, address: int) -> List[int]:
        """Stepping over calls, and into tail calls. Not a switch's cases, which many may share."""
        found = self.at(address)
        following = [address + 4] if self.falls_through(address) else []
        if found.kind in TRANSFERS and found.result == ZERO:
            if found.kind in (BRANCH, CONDITIONAL):
                following.append(found.target(address))
            elif address in self.callees:
                following.append(self.callees[address])
        return following

    def _sort_transfer(self, address: int) -> None:
        found = self.at(address)
        if found.kind in (BRANCH, CONDITIONAL):
            if found.is_call:
                self.callees[address] = found.target(address)
            elif found.result == ZERO:
                self.sources.setdefault(found.target(address), []).append(address)
            elif not self._sets_gp(address + 4):
                self._self_locating.append(address)
        elif found.kind != HALT and address not in self.callees:
            if found.is_call or found.base == CALLEE_ADDRESS:
                self.unknown_calls.append(address)
            elif found.kind == JUMP:
                self._jumps.append(address)

    def _sets_gp(self, address: int) -> bool:
        return self.code.holds(address) and self.at(address).result == GP

    def _last_call(self, part: int) -> int:
        """The call that ends a function, and so does not return; or 0."""
        if part not in self._last_calls:
            function = self.code.function_at(part)
            self._last_calls[part] = 0
            span = self.span(part)
            for address in reversed(span[: (function.end - part) // 4] if function else span):
                found = self.at(address)
                if found.kind != NOP and (found.kind, found.result) != (OFFSET, GP):
                    self._last_calls[part] = address if found.result == RETURN_ADDRESS else 0
                    break
        return self._last_calls[part]

    def _join_families(self) -> None:
        for parts in self._related_parts():
            leaders = sorted({self._leaders[it] for it in parts}, key=self._family_size)
            for joining in leaders[:-1]:
                members = self._members.pop(joining, [joining])
                self._members.setdefault(leaders[-1], leaders[-1:]).extend(members)
                self._leaders.update(dict.fromkeys(members, leaders[-1]))

    def _family_size(self, family: int) -> int:
        return len(self.members(family))

    def _related_parts(self) -> Iterator[Sequence[int]]:
        for cold, owners in self.marks.cold.items():
            yield [cold, *owners]
        for target, sources in self.sources.items():
            if not self.code.holds(target):
                continue
            home = self.part(target)
            for source in sources:
                if self.part(source) != home:
                    is_entry = self.entry(target) == home and home not in self.marks.cold
                    if not is_entry or self.at(source).kind == CONDITIONAL:
                        yield home, self.part(source)
        # A label in a part that has no switch belongs to the table beside it.
        switching = set(map(self.part, self._jumps))
        for run in self.marks.jump_tables:
            parts = list(map(self.part, run))
            yield from (pair for pair in zip(parts, parts[1:]) if not switching.issuperset(pair))
