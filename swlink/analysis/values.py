"""What each register and stack slot holds before each word of a routine.

A value is a source plus an offset. A source is a number, the frame, a register at the entry, or
the result of one instruction, which remembers the values that went into it. Where paths with
different values meet, the meeting is a source too. So every later question is a walk over sources.
"""

from heapq import heappop, heappush
from typing import Dict, Iterable, Iterator, List, Optional, Sequence, Set, Tuple

from swlink.analysis import marks as roles
from swlink.analysis.flow import Block, Flow
from swlink.analysis.liveness import Liveness
from swlink.analysis.sources import (
    AT_ENTRY,
    COMPUTED,
    ENTRY,
    FAR,
    FORMED,
    FRAME,
    LDM_START,
    LINK,
    LOADED,
    MERGED,
    NO_SOURCE,
    NOTHING,
    NUMBER,
    RELOADED,
    RESULT,
    THREAD_LOCAL,
    UNKNOWN,
    UNRESOLVED,
    Access,
    Place,
    Slot,
    Source,
    State,
    Value,
)
from swlink.opcodes import instruction as kinds
from swlink.opcodes.instruction import CALLEE_ADDRESS, GP, RETURN_ADDRESS, SP, ZERO, Instruction

_MOST_LEAVES = 256
# Nothing is lost where one of these meets an unknown value.
_PLAIN_KINDS = (NUMBER.kind, NO_SOURCE.kind, ENTRY)


class Values:
    """With `is_private`, it assumes that no other code has the frame's address.

    It stops as soon as that address is shown to any, and its values are then of no use.
    """

    def __init__(
        self, flow: Flow, liveness: Liveness, entry: int, blocks: Dict[int, Block], is_private: bool
    ) -> None:
        self._flow, self._marks, self._liveness = flow, flow.marks, liveness
        self.entry, self.blocks, self.is_private = entry, blocks, is_private
        self.shows_frame = self.has_dma = False
        # Whether a slot holds anything but a register that is saved for the caller.
        self.has_spills = False
        # By the instruction's address.
        self.accesses: Dict[int, Access] = {}
        # The address that it makes, or None if that cannot be told.
        self.formed: Dict[int, Optional[int]] = {}
        self.stack_pointers: Dict[int, Value] = {}
        # With the values of the registers that each may name.
        self.unknown_words: Dict[int, List[Value]] = {}
        # The registers before each call, jump and DMA, and the slots that a callee may read.
        self.handed_over: Dict[int, State] = {}
        self.sources: Dict[Tuple[str, int, Place], Source] = {}
        convention = flow.convention
        self.saved = {AT_ENTRY[it] for it in (RETURN_ADDRESS, *convention.kept)}
        given = (*convention.arguments, *convention.kept, RETURN_ADDRESS, kinds.DIVISION_RETURN)
        registers = {register: AT_ENTRY[register] for register in (*given, CALLEE_ADDRESS)}
        start = State({**registers, ZERO: NOTHING, SP: Value(FRAME)}, {})
        self.before = {entry: start.copy()}
        self.after: Dict[int, State] = {}
        # By block: the state that each block before it brings. None stands for the caller.
        self._arriving: Dict[int, Dict[Optional[int], State]] = {entry: {None: start}}
        self._solve()

    def walk(self, start: int) -> Iterator[Tuple[int, Instruction, State]]:
        """Each instruction of a block, with the state before it."""
        state, span = self.before[start].copy(), self.blocks[start].addresses
        for address, found in self._flow.listing.run(span.start, span.stop):
            yield address, found, state
            _STEPS[found.kind](self, address, found, state)

    def inputs(self, source: Source) -> Sequence[Value]:
        if source.kind == MERGED and not source.inputs:
            source.inputs = [it.at(source.place) for it in self._arriving[source.address].values()]
        return source.inputs

    def leaves(self, value: Value) -> Set[Value]:
        """What a value may be, with no meeting of paths left. A counter has no end: unknown."""
        if value.source.kind != MERGED:
            return {value}
        seen, pending = {value}, [value]
        while pending:
            source, offset = pending.pop()
            fresh = {it.plus(offset) for it in self.inputs(source)} - seen
            seen |= fresh
            pending += (it for it in fresh if it.source.kind == MERGED)
            if len(seen) > _MOST_LEAVES + len(self.blocks):
                return {UNKNOWN}
        return {it for it in seen if it.source.kind != MERGED}

    def _solve(self) -> None:
        pending, queued = [self.entry], {self.entry}
        while pending and not (self.is_private and self.shows_frame):
            start = heappop(pending)
            queued.remove(start)
            block, state = self.blocks[start], self.before[start].copy()
            for address, found in self._flow.listing.run(start, block.addresses.stop):
                _STEPS[found.kind](self, address, found, state)
            self.after[start] = state
            leaving = self._after_probing(block, state) if start in block.successors else state
            for successor in block.successors:
                has_changed = self._arrive(
                    start, successor, state if successor == start else leaving
                )
                if has_changed and successor not in queued:
                    queued.add(successor)
                    heappush(pending, successor)

    def _arrive(self, source: int, start: int, state: State) -> bool:
        arriving = self._arriving.setdefault(start, {})
        arriving[source] = state
        old = self.before.get(start)
        if old is None or len(arriving) == 1:
            self.before[start] = state.copy()
            return old is None or (old.registers, old.slots) != (state.registers, state.slots)
        has_changed = self._merge(start, old.registers, state.registers, is_stack=False)
        return self._merge(start, old.slots, state.slots, is_stack=True) or has_changed

    def _merge(
        self, start: int, old: Dict[int, Value], new: Dict[int, Value], is_stack: bool
    ) -> bool:
        has_changed = False
        for key in {key for key, _ in old.items() ^ new.items()}:
            one, other = old.get(key, UNKNOWN), new.get(key, UNKNOWN)
            pair = one.source, other.source
            self.shows_frame |= FRAME in pair
            if one.source.kind == MERGED and one == self._meeting(start, key, is_stack):
                continue
            if NO_SOURCE in pair and all(it.kind in _PLAIN_KINDS for it in pair):
                has_changed |= old.pop(key, UNKNOWN) != UNKNOWN
            else:
                old[key], has_changed = self._meeting(start, key, is_stack), True
        return has_changed

    def _meeting(self, start: int, key: int, is_stack: bool) -> Value:
        return Value(self._source(MERGED, start, Slot(key) if is_stack else key))

    def _after_probing(self, block: Block, state: State) -> State:
        """GCC touches each page of a large frame in a counted loop, and sets $30 from its end.

        1: stl $31, -8192($22); subl $23, 1, $23; ldi $22, -8192($22); bne $23, 1b
        """
        start = block.addresses.start
        entering = [it for source, it in self._arriving[start].items() if source != start]
        body = list(map(self._flow.at, block.addresses[:5]))
        if [it.kind for it in body[:-1]] != [kinds.STORE, kinds.OFFSET, kinds.OFFSET]:
            return state
        _, count, advance, branch = body
        turns, pointer = entering[0][count.result].number, entering[0][advance.result]
        if not (
            len(entering) == 1
            and turns is not None
            and turns > 0
            and pointer.source is FRAME
            and (count.displacement, branch.operation) == (-1, "unless zero")
            and count.base == count.result == branch.first != advance.result == advance.base
        ):
            return state
        leaving = state.copy()
        leaving.registers[advance.result] = pointer.plus(turns * advance.displacement)
        return leaving

    def _source(self, kind: str, address: int, place: Place = ZERO) -> Source:
        key = kind, address, place
        return self.sources.get(key) or self.sources.setdefault(key, Source(kind, address, place))

    def _made(self, kind: str, address: int, *inputs: Value) -> Value:
        source = self._source(kind, address)
        source.inputs = inputs
        self.shows_frame |= kind not in (LOADED, RELOADED) and any(
            it.source is FRAME for it in inputs
        )
        return Value(source)

    def _set(self, address: int, register: int, value: Value, state: State) -> None:
        if register == SP:
            self.stack_pointers[address] = value
        if register != ZERO:
            state.registers[register] = value

    def _gp(self, address: int) -> Value:
        gp = self._marks.gp_at(address)
        return UNKNOWN if gp is None else Value(NUMBER, gp)

    def _base(self, address: int, found: Instruction, role: Optional[str], state: State) -> Value:
        """By the ABI, $29 is gp wherever a relocation counts from it."""
        is_gp = role in (roles.HIGH_HALF, roles.LOW_HALF) or not self._marks.has_relocations
        return self._gp(address) if found.base == GP and is_gp else state[found.base]

    def _offset(self, address: int, found: Instruction, state: State) -> None:
        role = self._marks.roles.get(address)
        if role is None and found.base != ZERO and self._marks.has_relocations:
            value = state[found.base].plus(found.displacement)
        else:
            value = self._address(address, found, role, self._base(address, found, role, state))
        self._set(address, found.result, value, state)

    def _address(self, address: int, found: Instruction, role: Optional[str], base: Value) -> Value:
        value = base.plus(found.displacement)
        if role == roles.GP_SETTER or (found.result == GP and not self._marks.has_relocations):
            return UNKNOWN if found.is_upper_half else self._gp(address)
        if role == roles.THREAD_OFFSET and not (found.is_upper_half and base == NOTHING):
            return self._made(THREAD_LOCAL, address)
        # Only a relocation makes `ldih r, 0($31)`, even where the file no longer has it.
        if found.is_upper_half and base == NOTHING and (role or not found.displacement):
            return Value(LDM_START, found.displacement)
        is_far = value.source is NUMBER and value.offset >= FAR and not found.is_upper_half
        if role in (roles.LOW_HALF, roles.GOT_LOAD) or (is_far and not self._marks.has_relocations):
            return self._form(address, value.offset if base.source is NUMBER else None, base)
        return value

    def _form(self, address: int, number: Optional[int], *inputs: Value) -> Value:
        self.formed[address] = number
        if number is None:
            return self._made(UNRESOLVED, address, *inputs)
        return Value(self._source(FORMED, address), number)

    def _load(self, address: int, found: Instruction, state: State) -> None:
        role = self._marks.roles.get(address)
        if role in (roles.GOT_LOAD, roles.THREAD_OFFSET):
            if found.base == GP:
                state.registers[GP] = self._gp(address)
            if role == roles.THREAD_OFFSET:
                value = self._made(THREAD_LOCAL, address)
            else:
                value = self._form(address, self._marks.loaded.get(address))
        else:
            target = self._target(address, found, role, state)
            self.accesses[address] = Access(target, None)
            is_slot = target.source is FRAME and found.width >= 8
            held = state.slots.get(target.offset) if is_slot else None
            if held is None:
                value = self._made(LOADED, address, target)
            else:
                value = held if self.is_private else self._made(RELOADED, address, target, held)
        self._set(address, found.result, value, state)

    def _store(self, address: int, found: Instruction, state: State) -> None:
        target = self._target(address, found, self._marks.roles.get(address), state)
        value = state[found.first]
        self.accesses[address] = Access(target, value)
        self.shows_frame |= value.source is FRAME
        if target.source is FRAME:
            for offset in state.slots_in(target.offset, found.width):
                del state.slots[offset]
            if found.width >= 8 and not target.offset % 8:
                state.slots[target.offset] = value
                self.has_spills |= value not in self.saved

    def _target(self, address: int, found: Instruction, role: Optional[str], state: State) -> Value:
        target = self._base(address, found, role, state).plus(found.displacement)
        if role == roles.LOW_HALF and target.source is not NUMBER:
            return self._made(UNRESOLVED, address, target)
        if found.is_block_access and target.source is FRAME:
            self.shows_frame |= found.width > 8
            return Value(FRAME, target.offset - target.offset % 8)
        return target

    def _compute(self, address: int, found: Instruction, state: State) -> None:
        first, base = state[found.first], state[found.base].plus(found.displacement)
        if GP in (found.first, found.base):  # an entry of a jump table
            value = self._made(COMPUTED, address, first, base, state[found.third])
        elif found.kind == kinds.ADD and first.source is NUMBER:
            value = base.plus(first.offset * found.scale)
        elif (
            found.kind in (kinds.ADD, kinds.SUBTRACT) and base.source is NUMBER and found.scale == 1
        ):
            value = first.plus(base.offset if found.kind == kinds.ADD else -base.offset)
        else:
            value = self._made(COMPUTED, address, first, base, state[found.third])
        self._set(address, found.result, value, state)

    def _opaque(self, address: int, found: Instruction, state: State) -> None:
        if not found.name or found.width:
            self.unknown_words[address] = [state[it] for it in found.named_registers]
        if found.width:
            self.accesses[address] = Access(state[found.base], None)
        for register in found.named_registers:
            self.shows_frame |= state[register].source is FRAME
            if found.may_write(register):
                self._set(address, register, UNKNOWN, state)

    def _dma(self, address: int, found: Instruction, state: State) -> None:
        self.has_dma = True
        self.handed_over[address] = State({it: state[it] for it in found.named_registers}, {})
        self.shows_frame |= any(state[it].source is FRAME for it in found.named_registers)

    def _transfer(self, address: int, found: Instruction, state: State) -> None:
        if found.is_call:
            self._call(address, found, state)
        elif found.result != ZERO:
            self._set(address, found.result, self._form(address, address + 4), state)
        elif found.kind != kinds.BRANCH:
            self.handed_over[address] = state

    def _call(self, address: int, found: Instruction, state: State) -> None:
        old, shown = state.registers, self._shown_slots(address, state)
        self.handed_over[address] = State(old, {it: state.slots.pop(it) for it in shown})
        result = kinds.RESULT
        kept = state.registers = {ZERO: NOTHING, SP: state[SP]}
        for register in self._flow.convention.kept:
            value = old.get(register)
            if value is AT_ENTRY[register] or (value and self._flow.is_saved(self.entry, register)):
                kept[register] = value
        given: Iterable[int] = old.keys() - kept.keys()
        for register in given:
            if old[register].source is FRAME:
                self.shows_frame = True
        state.registers[result] = Value(self._source(RESULT, address))

    def _shown_slots(self, call: int, state: State) -> List[int]:
        """Arguments lie from $30 upward, and so below the saved return address.

        One of them may be that address too, so it is the highest copy that counts.
        """
        pointer = state[SP]
        end = max((offset for offset, value in state.slots.items() if value == LINK), default=None)
        shown = [offset for offset in state.slots if end is None or offset < end]
        callee = self._flow.callee(call) if shown else None
        if callee and not self._liveness.may_read(callee, SP):
            return [it for it in shown if pointer.source is FRAME and it < pointer.offset]
        return shown

    def _nothing(self, address: int, found: Instruction, state: State) -> None:
        return


_STEPS = {
    **dict.fromkeys((kinds.NOP, kinds.CONDITIONAL, kinds.HALT), Values._nothing),
    **dict.fromkeys((kinds.BRANCH, kinds.JUMP, kinds.RETURN), Values._transfer),
    **dict.fromkeys((kinds.ADD, kinds.SUBTRACT, kinds.COMPARE), Values._compute),
    **dict.fromkeys((kinds.SELECT, kinds.COMPUTE), Values._compute),
    kinds.OFFSET: Values._offset,
    kinds.LOAD: Values._load,
    kinds.STORE: Values._store,
    kinds.DMA: Values._dma,
    kinds.OPAQUE: Values._opaque,
}
