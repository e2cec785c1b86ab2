"""What registers and spill slots hold: a constant, an address plus an offset, or stack + offset.

Each value remembers its origins, the instructions that formed the addresses in it.
"""

from heapq import heappop, heappush
from typing import AbstractSet, Dict, FrozenSet, Iterator, Mapping, NamedTuple, Optional, Tuple

from swlink.analysis.blocks import Block, Routine
from swlink.analysis.flow import Flow
from swlink.analysis.liveness import PRESERVED, Liveness
from swlink.opcodes.instruction import (
    ADD,
    BRANCH,
    DIVISION_RETURN,
    GP,
    LOAD,
    OFFSET,
    OPAQUE,
    RETURN_ADDRESS,
    SELECT,
    SP,
    STORE,
    SUBTRACT,
    ZERO,
    Instruction,
)

# Origins that are no instruction. With UNKNOWN, the value may also be something else entirely.
FROM_GP, FRAME, UNKNOWN = -1, -2, -3
# A state holds registers by number, and spill slots by this plus their offset from the entry's $30.
SLOTS = 1 << 40
_FIRST_SLOT = SLOTS >> 1


class Value(NamedTuple):
    # If it is not exact, the address before an unknown index was added.
    number: int
    is_exact: bool
    origins: FrozenSet[int]

    @property
    def stack_offset(self) -> Optional[int]:
        return self.number if self.is_exact and self.origins == _ON_STACK else None


State = Dict[int, Value]
_NONE: FrozenSet[int] = frozenset()
_ON_STACK, _GP_ALONE, _UNKNOWN = frozenset([FRAME]), frozenset([FROM_GP]), frozenset([UNKNOWN])


class Sources(NamedTuple):
    """The instructions whose results the relocations give."""

    # What each GOT load yields.
    loaded: Mapping[int, Value]
    # The `ldi`s that complete an address from gp.
    address_makers: AbstractSet[int]
    # The `ldi`s of the gp pairs. None if there are no relocations.
    gp_setters: Optional[AbstractSet[int]]


def gp_value(number: int, is_exact: bool) -> Value:
    return Value(number, is_exact, _GP_ALONE)


def slots_in(state: State, start: int, end: int) -> Iterator[int]:
    """The keys of the slots that overlap these offsets."""
    return (key for key in range(SLOTS + (start & ~7), SLOTS + end, 8) if key in state)


def is_slot(key: int) -> bool:
    return key >= _FIRST_SLOT


def join(one: Optional[Value], other: Optional[Value]) -> Optional[Value]:
    if one == other:
        return one
    if not (one and one.origins):
        one, other = other, one
    if not (one and one.origins):
        return None
    if not (other and other.origins):
        return Value(one.number, False, one.origins | _UNKNOWN)
    origins = one.origins | other.origins
    is_exact = one.is_exact and other.is_exact and one.number == other.number
    return Value(one.number, is_exact and (FRAME not in origins or len(origins) == 1), origins)


class Values:
    def __init__(
        self,
        routine: Routine,
        flow: Flow,
        liveness: Liveness,
        sources: Sources,
        gp: Value,
        follows_spills: bool = True,
    ) -> None:
        self.routine, self.follows_spills = routine, follows_spills
        self._flow, self._liveness, self._sources, self._gp = flow, liveness, sources, gp
        entry = {ZERO: Value(0, True, _NONE), SP: Value(0, True, _ON_STACK), GP: gp}
        self._before: Dict[int, State] = {root: dict(entry) for root in routine.roots}
        self.has_probing_loop = False
        self._solve()

    def walk(self, start: Optional[int] = None) -> Iterator[Tuple[int, Instruction, State]]:
        """Each instruction, of one block or of all, with the state before it."""
        for first in self._before if start is None else {start} & self._before.keys():
            state = dict(self._before[first])
            for address in self.routine.blocks[first].addresses:
                found = self._flow.at(address)
                yield address, found, state
                self._step(state, address, found)

    def after(self, start: int) -> State:
        state = dict(self._before.get(start, ()))
        for address in self.routine.blocks[start].addresses:
            self._step(state, address, self._flow.at(address))
        return state

    def _solve(self) -> None:
        pending, queued = list(self.routine.roots), set(self.routine.roots)
        while pending:
            # In order of address. The two empty blocks come last, after all that lead to them.
            start = heappop(pending)
            start = start if start in queued else SLOTS * SLOTS - start
            queued.remove(start)
            block = self.routine.blocks[start]
            state, successors = self.after(start), block.successors
            if start in successors and self._ran_probing_loop(start, block, state):
                self.has_probing_loop = True
                successors = [it for it in successors if it != start]
            for successor in successors:
                if self._merge(successor, state) and successor not in queued:
                    queued.add(successor)
                    heappush(pending, successor if successor >= 0 else SLOTS * SLOTS - successor)

    def _merge(self, start: int, state: State) -> bool:
        old = self._before.get(start)
        if old is None:
            self._before[start] = dict(state)
            return True
        has_changed = False
        for key in () if old == state else old.keys() | state.keys():
            joined = join(old.get(key), state.get(key))
            if joined != old.get(key):
                has_changed = True
                _put(old, key, joined)
        return has_changed

    def _ran_probing_loop(self, start: int, block: Block, state: State) -> bool:
        """GCC touches each page of a large frame in a counted loop. This skips to its end.

        1: stl $31, -8192($22); subl $23, 1, $23; ldi $22, -8192($22); bne $23, 1b
        """
        body, before = list(map(self._flow.at, block.addresses)), self._before[start]
        if [it.kind for it in body[:-1]] != [STORE, OFFSET, OFFSET] or any(map(is_slot, before)):
            return False
        touch, count, advance, branch = body
        counter, pointer = before.get(count.result), before.get(advance.result)
        if not (
            counter
            and pointer
            and counter == Value(abs(counter.number) or 1, True, _NONE)
            and pointer.stack_offset is not None
            and (touch.first, count.displacement, branch.unless_zero) == (ZERO, -1, True)
            and count.base == count.result == branch.first
            and advance.base == advance.result == touch.base
        ):
            return False
        state[count.result] = Value(0, True, _NONE)
        end = pointer.number + counter.number * advance.displacement
        state[advance.result] = pointer._replace(number=end)
        return True

    def _step(self, state: State, address: int, found: Instruction) -> None:
        kind = found.kind
        if kind == STORE:
            self._store(state, found)
        elif kind == OPAQUE:
            for register in [it for it in state if not is_slot(it) and found.may_write(it)]:
                _put(state, register, join(state[register], None))
        elif found.result != ZERO:
            if found.is_call:
                self._call(state, address, found)
            _put(state, found.result, self._result(state, address, found))

    def _result(self, state: State, address: int, found: Instruction) -> Optional[Value]:
        kind, base = found.kind, state.get(found.base)
        if address in self._sources.loaded:
            return self._sources.loaded[address]
        if kind == OFFSET:
            setters = self._sources.gp_setters
            if found.result == found.base == GP if setters is None else address in setters:
                return self._gp
            if not base:
                return None
            origins = base.origins
            if base.is_exact and origins == _GP_ALONE and address in self._sources.address_makers:
                origins = frozenset([address])
            return Value(base.number + found.displacement, base.is_exact, origins)
        if kind == LOAD:
            offset = base.stack_offset if base and found.width >= 8 else None
            return None if offset is None else state.get(SLOTS + offset + found.displacement)
        if kind == BRANCH and not found.is_call:
            return Value(address + 4, True, _NONE)
        if kind == SELECT:
            return join(None if found.base == ZERO else base, state.get(found.third))
        if kind == ADD:
            return _sum(_scaled(state.get(found.first), found.scale), base, found.displacement)
        if kind == SUBTRACT and not (base and base.origins):
            return _sum(state.get(found.first), _scaled(base, -1), 0)
        return None

    def _store(self, state: State, found: Instruction) -> None:
        base = state.get(found.base)
        if base and base.stack_offset is not None and self.follows_spills:
            offset = base.number + found.displacement
            for key in list(slots_in(state, offset, offset + found.width)):
                del state[key]
            value = state.get(found.first)
            if value and value.origins and found.width >= 8 and not offset & 7:
                state[SLOTS + offset] = value

    def _call(self, state: State, address: int, found: Instruction) -> None:
        is_usual = found.result in (RETURN_ADDRESS, DIVISION_RETURN)
        for key, value in list(state.items()):
            if key in (ZERO, SP, GP):
                continue
            if self.routine.has_handlers:
                # A handler is entered from any call, so nothing but the frame is followed past one.
                if FRAME not in value.origins or key not in PRESERVED:
                    del state[key]
            elif not (is_slot(key) or (key in PRESERVED and is_usual)):
                stays = value.origins and self._liveness.survives(address, key)
                _put(state, key, join(value, None) if stays else None)


def _put(state: State, key: int, value: Optional[Value]) -> None:
    if value:
        state[key] = value
    else:
        state.pop(key, None)


def _scaled(value: Optional[Value], scale: int) -> Optional[Value]:
    if scale == 1 or not value:
        return value
    return None if value.origins else Value(value.number * scale, True, _NONE)


def _sum(one: Optional[Value], other: Optional[Value], constant: int) -> Optional[Value]:
    if not one or not other:
        known = one or other
        return (
            Value(known.number + constant, False, known.origins)
            if known and known.origins
            else None
        )
    is_exact = one.is_exact and other.is_exact and not (one.origins and other.origins)
    return Value(one.number + other.number + constant, is_exact, one.origins | other.origins)
