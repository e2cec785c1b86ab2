"""Run the old and the new code side by side, one instruction at a time, on symbols.

For each register and spill slot it knows the old number, if that is fixed, and by which shifts the
new code's may differ. Whatever could see such a difference is noted.
"""

from heapq import heappop, heappush
from typing import Callable, Dict, FrozenSet, Iterable, List, NamedTuple, Optional, Tuple, Union

from swlink.opcodes import instruction as kinds
from swlink.opcodes.instruction import DIVISION_RETURN, GP, RETURN_ADDRESS, SP, ZERO, Instruction
from swlink.verify.gp import Gp
from swlink.verify.paths import Paths
from swlink.verify.reads import KEPT_BY_CALLEES, Reads

# Among the shifts, this marks an address in the frame. Its number is then an offset from $30.
FRAME = 1 << 70


class Held(NamedTuple):
    number: Optional[int]
    shifts: FrozenSet[int]

    @property
    def is_plain(self) -> bool:
        return self.shifts == ANYTHING.shifts

    @property
    def offset(self) -> Optional[int]:
        return self.number if self.shifts == {FRAME} else None


ANYTHING = Held(None, frozenset([0]))
# A register by its number; a spill slot by its offset, in a tuple.
Place = Union[int, Tuple[int]]
State = Dict[Place, Held]


def plain(number: Optional[int]) -> Held:
    return Held(number, ANYTHING.shifts)


def either(one: Held, other: Held) -> Held:
    shifts = one.shifts | other.shifts
    is_fixed = one.number == other.number and (FRAME not in shifts or len(shifts) == 1)
    return Held(one.number if is_fixed else None, shifts)


def slots_at(state: State, offset: int, width: int) -> List[Tuple[int]]:
    return [(it,) for it in range(offset - offset % 8, offset + width, 8) if (it,) in state]


class Trace:
    def __init__(
        self,
        paths: Paths,
        reads: Reads,
        gp: Gp,
        group: Tuple[int, ...],
        shifts: Dict[int, int],
        looks_up: Optional[Callable[[int], bool]],
    ) -> None:
        """`shifts` are by instruction. `looks_up` says of each call whether the callee may use the
        caller's frame; without it, no spill is followed."""
        self._paths, self._view, self._reads = paths, paths.view, reads
        self._gp, self._shifts, self.looks_up = gp, shifts, looks_up
        self.has_handlers = paths.has_handlers(group)
        self.inside = set(paths.addresses(group))
        self._setters = {self._view.relocated.pairs.get(it) for it in self.inside}
        self.before: Dict[int, State] = {}
        self._own_gp = plain(gp.at(group[0]))
        start: State = {ZERO: plain(0), GP: self._own_gp}
        self._spread(self.inside & paths.entries, {**start, SP: Held(0, frozenset([FRAME]))})
        for address in sorted(self.inside) if self.has_handlers else ():
            is_code = self._view.function(address) or not self._view.function(group[0])
            if address not in self.before and self._view.at(address).kind != kinds.NOP and is_code:
                self._spread([address], start)

    def _spread(self, starts: Iterable[int], state: State) -> None:
        pending: List[int] = []
        switched: Optional[State] = None

        def arrive(addresses: Iterable[int], arriving: State) -> None:
            for address in self.inside.intersection(addresses):
                merged = _merged(self.before.get(address), arriving)
                if merged != self.before.get(address):
                    self.before[address] = merged
                    heappush(pending, address)

        arrive(starts, state)
        announced = None
        while pending:
            address = heappop(pending)
            after = self.after(address)
            arrive(self._paths.after(address), after)
            if self._paths.is_switch(address):
                switched = _merged(switched, after)
            # All switches share their cases, which are told once the rest has settled.
            if not pending and switched is not None and switched != announced:
                announced = switched
                arrive(self._paths.cases(address), switched)

    def after(self, address: int) -> State:
        found, old = self._view.at(address), self.before[address]
        state = self._across_call(address, found, old) if found.is_call else dict(old)
        if found.kind == kinds.STORE:
            offset = old.get(found.base, ANYTHING).offset
            if offset is not None and self.looks_up is not None:
                offset += found.displacement
                for slot in slots_at(old, offset, found.width):
                    del state[slot]
                value = old.get(found.first, ANYTHING)
                is_address = not value.is_plain or abs(value.number or 0) >> 32
                if is_address and found.width >= 8 and not offset % 8:
                    state[(offset,)] = value
        elif found.kind == kinds.OPAQUE:
            for register in filter(found.may_write, range(64)):
                state[register] = either(old.get(register, ANYTHING), ANYTHING)
        elif found.result != ZERO:
            state[found.result] = self._result(address, found, old)
        return {place: held for place, held in state.items() if held != ANYTHING}

    def _result(self, address: int, found: Instruction, state: State) -> Held:
        first, base = state.get(found.first, ANYTHING), state.get(found.base, ANYTHING)
        if address in self._view.relocated.loads:
            held = plain(self._gp.loaded_by(address))
        elif found.kind == kinds.OFFSET:
            held = self._own_gp if address in self._setters else _sum(plain(0), base, found)
        elif found.kind == kinds.ADD:
            held = _sum(first, base, found)
        elif found.kind == kinds.SUBTRACT and base.is_plain:
            held = _sum(first, plain(None if base.number is None else -base.number), found)
        elif found.kind == kinds.SELECT:
            chosen = ANYTHING if found.base == ZERO else base
            held = either(chosen, state.get(found.third, ANYTHING))
        elif found.kind == kinds.LOAD and base.offset is not None and found.width >= 8:
            held = state.get((base.offset + found.displacement,), ANYTHING)
        else:
            held = ANYTHING
        shift = self._shifts.get(address)
        return Held(held.number, frozenset([shift])) if shift else held

    def _across_call(self, address: int, found: Instruction, old: State) -> State:
        state: State = {}
        follows_abi = found.result in (RETURN_ADDRESS, DIVISION_RETURN)
        for place, held in old.items():
            if isinstance(place, tuple):
                if self.looks_up is not None and not self.looks_up(address):
                    state[place] = held
            elif place in (ZERO, GP, SP) or (
                place in KEPT_BY_CALLEES and follows_abi and not self.has_handlers
            ):
                state[place] = held
            elif not held.is_plain and self._reads.in_call(address, place).comes_back:
                state[place] = either(held, ANYTHING)
        return state


def _sum(first: Held, second: Held, found: Instruction) -> Held:
    number = None
    if first.number is not None and second.number is not None:
        number = first.number * found.scale + second.number + found.displacement
    return Held(number, second.shifts if first.is_plain else first.shifts)


def _merged(old: Optional[State], new: State) -> State:
    if old is None or old == new:
        return new
    joined = {it: either(old.get(it, ANYTHING), new.get(it, ANYTHING)) for it in {*old, *new}}
    return {place: held for place, held in joined.items() if held != ANYTHING}
