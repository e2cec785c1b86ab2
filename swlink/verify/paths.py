"""The paths that control can take through the old code."""

from bisect import bisect_left, bisect_right
from typing import Dict, Iterator, List, Optional, Set, Tuple

from swlink.elf.relocations import GPREL32, LITUSE_CALLS, LITUSE_DIVISION
from swlink.elf.symbols import STB_LOCAL, STT_OBJECT
from swlink.elf.unwind import handled_ranges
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
    ZERO,
)
from swlink.system.lazy import lazy
from swlink.verify.gp import Gp
from swlink.verify.pointers import pointers_to
from swlink.verify.view import View


class Paths:
    """A group is a function, with whatever it shares code with. It is a sorted tuple of starts."""

    def __init__(self, view: View, gp: Gp, callees: Dict[int, int]) -> None:
        """`callees` says where calls through a register go, if their loads no longer do."""
        self.view, self.callees = view, dict(callees)
        self.divisions: Set[int] = set()
        for load, uses in view.relocated.uses.items():
            for address, how in uses:
                if how in LITUSE_CALLS and address in view.words and view.at(address).kind == JUMP:
                    callee = callees.get(address) or gp.loaded_by(load)
                    self.callees.update({address: callee} if callee is not None else {})
                self.divisions.update([address] if how == LITUSE_DIVISION else ())
        self.branches_to: Dict[int, List[int]] = {}
        self.pointer_calls: List[int] = []
        self._jumps: Set[int] = set()
        self._finds_itself: List[int] = []
        for address in view.where(lambda it: it.kind in (BRANCH, CONDITIONAL, JUMP, RETURN)):
            self._sort(address)

        symbols = view.symbols
        first, last = min(view.words), max(view.words)
        in_code = (n for n, value in enumerate(symbols.values) if first <= value <= last)
        pointers = [it for it in pointers_to(view, gp, set(in_code)) if it.value in view.words]
        self._cases = sorted((it.address, it.value) for it in pointers if it.kind == GPREL32)
        self.taken = {it.value for it in pointers if it.kind != GPREL32}
        self._called = view.words.keys() & set(self.callees.values()).union(
            symbols.values[index]
            for index in view.code_symbols
            if symbols.binding(index) != STB_LOCAL and symbols.kind(index) != STT_OBJECT
        )
        loose = (address for address in self._called if not view.function(address))
        sections = (section.address for section in view.elf.slave_sections)
        self._starts = sorted(view.words.keys() & {*view.functions, *loose, *sections})
        has_cold = b".cold" in symbols.strings.data
        self._cold = {
            start: name.partition(".cold")[0]
            for start in (view.functions if has_cold else ())
            for name in view.names[start]
            if ".cold" in name
        }
        self._groups: Dict[int, Tuple[int, ...]] = {}
        for one, other in self._sharing():
            joined = tuple(sorted({*self.group(one), *self.group(other)}))
            self._groups.update(dict.fromkeys(joined, joined))

    def group(self, address: int) -> Tuple[int, ...]:
        start = self._start(address)
        return self._groups.get(start) or (start,)

    def addresses(self, group: Tuple[int, ...]) -> Iterator[int]:
        for start in group:
            address = start
            while address == start or (
                address in self.view.words and self._start(address) == start
            ):
                yield address
                address += 4

    @lazy
    def labels(self) -> Dict[int, Set[int]]:
        """Where switches go, by the group's first start. Each group that has a switch is here."""
        marked = {self.group(label)[0] for _, label in self._cases}
        found: Dict[int, Set[int]] = {
            self.group(jump)[0]: set()
            for jump in self._jumps
            if self.view.at(jump).base != RETURN_ADDRESS or self.group(jump)[0] in marked
        }
        inner = {it for it in self.taken if self._start(it) != it or it in self._cold}
        for label in inner.union(label for _, label in self._cases):
            found.get(self.group(label)[0], set()).add(label)
        return found

    @lazy
    def wild(self) -> Set[int]:
        """The groups whose jumps cannot be listed."""
        blind = {first for first, labels in self.labels.items() if not labels}
        return blind.union(self.group(address)[0] for address in self._finds_itself)

    @lazy
    def entries(self) -> Set[int]:
        pointed_at = {it for it in self.taken if self.group(it)[0] not in self.labels}
        return (set(self._starts) - self._cold.keys()) | self._called | pointed_at

    def has_handlers(self, group: Tuple[int, ...]) -> bool:
        return not self._handled.isdisjoint(group)

    def is_switch(self, address: int) -> bool:
        return address in self._jumps and self.group(address)[0] in self.labels

    def is_return(self, address: int) -> bool:
        found = self.view.at(address)
        if found.kind not in (JUMP, RETURN) or found.is_call or address in self.callees:
            return False
        return found.base != CALLEE_ADDRESS and not self.is_switch(address)

    def cases(self, address: int) -> Set[int]:
        """Of the group's switches. For want of labels, wherever a block starts."""
        group = self.group(address)
        if group[0] not in self.wild:
            return self.labels.get(group[0], set())
        inside = (it for it in self.addresses(group) if it not in group)
        return {it for it in inside if it in self.branches_to or not self.runs_on(it - 4)}

    def runs_on(self, address: int) -> bool:
        found = self.view.at(address)
        if found.kind == HALT or address + 4 in self._cold:
            return False
        if found.kind in (BRANCH, JUMP, RETURN) and found.result == ZERO:
            return found.kind == BRANCH and not found.displacement
        return not (found.is_call and found.result == RETURN_ADDRESS and self._is_last(address))

    def after(self, address: int) -> List[int]:
        """Over calls and into tail calls, but not into a switch's cases."""
        found = self.view.at(address)
        onward = [address + 4] if self.runs_on(address) else []
        if found.kind in (BRANCH, CONDITIONAL) and found.result == ZERO:
            onward.append(found.target(address))
        elif address in self.callees and not found.is_call:
            onward.append(self.callees[address])
        return onward

    def before(self, address: int) -> Optional[List[int]]:
        """None if control can come from anywhere else."""
        if address in self.entries or address in self.taken or address - 4 not in self.view.words:
            return None
        if self.labels:
            first = self.group(address)[0]
            starts_block = address in self.branches_to or not self.runs_on(address - 4)
            if first in self.labels and (
                starts_block if first in self.wild else address in self.labels[first]
            ):
                return None
        sources = self.branches_to.get(address, []) + [address - 4] * self.runs_on(address - 4)
        return sources if sources or self.view.at(address).kind == NOP else None

    @lazy
    def _handled(self) -> Set[int]:
        starts, found = self._starts, set()
        for start, end in handled_ranges(self.view.elf):
            found.update(starts[bisect_left(starts, start) : bisect_left(starts, end)])
        return found

    def _start(self, address: int) -> int:
        return self._starts[bisect_right(self._starts, address) - 1]

    def _is_last(self, call: int) -> bool:
        """A call that ends its function does not return."""
        view, address = self.view, call + 4
        while address in view.words and self._start(address) != address:
            found = view.at(address)
            if found.kind != NOP and (found.kind, found.result) != (OFFSET, GP):
                return view.function(call) is not None and view.function(address) is None
            address += 4
        return True

    def _sort(self, address: int) -> None:
        found = self.view.at(address)
        if found.kind in (JUMP, RETURN):
            if address in self.callees:
                return
            if found.is_call or found.base == CALLEE_ADDRESS:
                self.pointer_calls.append(address)
            elif found.kind == JUMP:
                self._jumps.add(address)
        elif found.is_call:
            self.callees[address] = found.target(address)
        elif found.result == ZERO:
            self.branches_to.setdefault(found.target(address), []).append(address)
        elif address + 4 not in self.view.words or self.view.at(address + 4).result != GP:
            self._finds_itself.append(address)

    def _sharing(self) -> Iterator[Tuple[int, int]]:
        view = self.view
        owners = set(self._cold.values())
        by_name: Dict[str, List[int]] = {}
        for start in view.functions if owners else ():
            for name in view.names[start] & owners:
                by_name.setdefault(name, []).append(start)
        yield from ((it, own) for it, name in self._cold.items() for own in by_name.get(name, ()))
        for target in self.branches_to.keys() & view.words.keys():
            home = self._start(target)
            is_past_pair = (
                target == home + 8 and view.at(home).result == view.at(home + 4).result == GP
            )
            is_entry = (target == home or is_past_pair) and home not in self._cold
            for source in self.branches_to[target]:
                if self._start(source) != home and not (
                    is_entry and view.at(source).kind == BRANCH
                ):
                    yield source, target
        switching = set(map(self._start, self._jumps))
        for (place, one), (next_place, other) in zip(self._cases, self._cases[1:]):
            if next_place - place <= 4 and not switching >= {self._start(one), self._start(other)}:
                if self.group(one) != self.group(other):
                    yield one, other
