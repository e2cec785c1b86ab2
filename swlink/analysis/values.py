"""What each register holds before each word of a routine. Nothing is assumed of memory.

A value is a source plus an offset. A source is a number, the frame, a register at the entry, or
the result of one instruction, which remembers the values that went into it. Where paths with
different values meet, the meeting is a source too. So every later question is a walk over sources.
"""

from heapq import heappop, heappush
from typing import Dict, Iterator, List, Optional, Set, Tuple

from swlink.analysis import marks as roles
from swlink.analysis import sources
from swlink.analysis.flow import Block, Flow
from swlink.analysis.sources import (
    AT_ENTRY,
    FRAME,
    MERGED,
    NO_SOURCE,
    NOTHING,
    NUMBER,
    UNKNOWN,
    Access,
    Source,
    State,
    Value,
)
from swlink.opcodes import instruction as kinds
from swlink.opcodes.instruction import CALLEE_ADDRESS, GP, RETURN_ADDRESS, SP, ZERO, Instruction
from swlink.system.lazy import lazy

_MOST_LEAVES = 256
# Nothing is lost where one of these meets an unknown value.
_PLAIN_KINDS = (NUMBER.kind, NO_SOURCE.kind, sources.ENTRY)


class Values:
    def __init__(self, flow: Flow, entry: int, blocks: Dict[int, Block]) -> None:
        self._flow, self._marks = flow, flow.marks
        self.entry, self.blocks = entry, blocks
        # By the instruction's address.
        self.accesses: Dict[int, Access] = {}
        # The address that it makes, or None if that cannot be told.
        self.formed: Dict[int, Optional[int]] = {}
        self.stack_pointers: Dict[int, Value] = {}
        self.unknown_words: Set[int] = set()
        # The registers before each call, jump and DMA.
        self.handed_over: Dict[int, State] = {}
        self.sources: Dict[Tuple[str, int, int], Source] = {}
        convention = flow.convention
        given = (*convention.arguments, *convention.kept, RETURN_ADDRESS, kinds.DIVISION_RETURN)
        start = State({register: AT_ENTRY[register] for register in (*given, CALLEE_ADDRESS)})
        start.update({ZERO: NOTHING, SP: Value(FRAME)})
        self.before = {entry: State(start)}
        self.after: Dict[int, State] = {}
        # By block: the state that each block before it brings. None stands for the caller.
        self._arriving: Dict[int, Dict[Optional[int], State]] = {entry: {None: start}}
        self._leaves: Dict[Value, Set[Value]] = {}
        self._solve()
        for source in self.sources.values():
            if source.kind == MERGED:
                arriving = self._arriving[source.address].values()
                source.inputs = list(dict.fromkeys(state[source.register] for state in arriving))

    def walk(self, start: int) -> Iterator[Tuple[int, Instruction, State]]:
        """Each instruction of a block, with the state before it."""
        state, span = State(self.before[start]), self.blocks[start].addresses
        for address, instruction in self._flow.listing.run(span.start, span.stop):
            yield address, instruction, state
            _STEPS[instruction.kind](self, address, instruction, state)

    def leaves(self, value: Value) -> Set[Value]:
        """What a value may be, with no meeting of paths left. A counter has no end: unknown."""
        if value.source.kind != MERGED:
            return {value}
        if value not in self._leaves:
            seen, pending = {value}, [value]
            while pending and len(seen) <= _MOST_LEAVES:
                source, offset = pending.pop()
                fresh = {it.plus(offset) for it in source.inputs} - seen
                seen |= fresh
                pending += (it for it in fresh if it.source.kind == MERGED)
            ends = {it for it in seen if it.source.kind != MERGED}
            self._leaves[value] = {UNKNOWN} if pending else ends
        return self._leaves[value]

    @lazy
    def slot_stores(self) -> Dict[int, List[int]]:
        """The instructions that store straight into each place of the frame."""
        stores: Dict[int, List[int]] = {}
        for address, (target, stored) in sorted(self.accesses.items()):
            if stored and target.source is FRAME:
                stores.setdefault(target.offset, []).append(address)
        return stores

    def stored_in_slot(self, source: Source) -> List[Value]:
        """For a load from a place of the frame: all that the routine itself stores there."""
        if source.kind != sources.LOADED or source.inputs[0].source is not FRAME:
            return []
        return self._slot_values.get(source.inputs[0].offset, [])

    @lazy
    def _slot_values(self) -> Dict[int, List[Value]]:
        return {
            offset: list(filter(None, (self.accesses[address].stored for address in stores)))
            for offset, stores in self.slot_stores.items()
        }

    def _solve(self) -> None:
        pending, queued = [self.entry], {self.entry}
        while pending:
            start = heappop(pending)
            queued.remove(start)
            block, state = self.blocks[start], State(self.before[start])
            for address, instruction in self._flow.listing.run(start, block.addresses.stop):
                _STEPS[instruction.kind](self, address, instruction, state)
            self.after[start] = state
            leaving = self._after_probing(block, state) if start in block.successors else state
            for successor in block.successors:
                arriving = state if successor == start else leaving
                if self._arrive(start, successor, arriving) and successor not in queued:
                    queued.add(successor)
                    heappush(pending, successor)

    def _arrive(self, source: int, start: int, state: State) -> bool:
        """Whether that is news to the block."""
        arriving = self._arriving.setdefault(start, {})
        arriving[source] = state
        old = self.before.get(start)
        if old is None or len(arriving) == 1:
            self.before[start] = State(state)
            return old != state
        return self._merge(start, old, state)

    def _merge(self, start: int, old: State, new: State) -> bool:
        has_changed = False
        for register in {register for register, _ in old.items() ^ new.items()}:
            pair = old[register].source, new[register].source
            if NO_SOURCE in pair and all(source.kind in _PLAIN_KINDS for source in pair):
                has_changed |= old.pop(register, UNKNOWN) != UNKNOWN
                continue
            meeting = Value(self._source(MERGED, start, register))
            has_changed |= old[register] != meeting
            old[register] = meeting
        return has_changed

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
        return State({**state, advance.result: pointer.plus(turns * advance.displacement)})

    def _source(self, kind: str, address: int, register: int = ZERO) -> Source:
        key = kind, address, register
        if key not in self.sources:
            self.sources[key] = Source(kind, address, register)
        return self.sources[key]

    def _made(self, kind: str, address: int, *inputs: Value) -> Value:
        source = self._source(kind, address)
        source.inputs = inputs
        return Value(source)

    def _set(self, address: int, register: int, value: Value, state: State) -> None:
        if register == SP:
            self.stack_pointers[address] = value
        if register != ZERO:
            state[register] = value

    def _gp(self, address: int) -> Value:
        gp = self._marks.gp_at(address)
        return UNKNOWN if gp is None else Value(NUMBER, gp)

    def _base(self, address: int, instruction: Instruction, state: State) -> Value:
        """By the ABI, $29 is gp wherever a relocation counts from it."""
        if instruction.base == GP:
            is_relative = self._marks.roles.get(address) in (roles.HIGH_HALF, roles.LOW_HALF)
            if is_relative or not self._marks.has_relocations:
                return self._gp(address)
        return state[instruction.base]

    def _offset(self, address: int, instruction: Instruction, state: State) -> None:
        role, base = self._marks.roles.get(address), self._base(address, instruction, state)
        if role is None and instruction.base != ZERO and self._marks.has_relocations:
            value = base.plus(instruction.displacement)
        else:
            value = self._address(address, instruction, role, base)
        self._set(address, instruction.result, value, state)

    def _address(
        self, address: int, instruction: Instruction, role: Optional[str], base: Value
    ) -> Value:
        value, is_upper = base.plus(instruction.displacement), instruction.is_upper_half
        is_bare = not self._marks.has_relocations
        if role == roles.GP_SETTER or (instruction.result == GP and is_bare):
            return UNKNOWN if is_upper else self._gp(address)
        # Only a relocation makes `ldih r, 0($31)`, even where the file no longer has it.
        if is_upper and base == NOTHING and (role or not instruction.displacement):
            return Value(sources.LDM_START, instruction.displacement)
        if role == roles.THREAD_OFFSET:
            return self._made(sources.THREAD_LOCAL, address)
        is_far = value.source is NUMBER and value.offset >= sources.FAR and not is_upper
        if role in (roles.LOW_HALF, roles.GOT_LOAD) or (is_far and is_bare):
            return self._form(address, value.offset if base.source is NUMBER else None, base)
        return value

    def _form(self, address: int, number: Optional[int], *inputs: Value) -> Value:
        self.formed[address] = number
        if number is None:
            return self._made(sources.UNRESOLVED, address, *inputs)
        return Value(self._source(sources.FORMED, address), number)

    def _load(self, address: int, instruction: Instruction, state: State) -> None:
        role = self._marks.roles.get(address)
        if role in (roles.GOT_LOAD, roles.THREAD_OFFSET) and instruction.base == GP:
            state[GP] = self._gp(address)
        if role == roles.THREAD_OFFSET:
            value = self._made(sources.THREAD_LOCAL, address)
        elif role == roles.GOT_LOAD:
            value = self._form(address, self._marks.loaded.get(address))
        else:
            target = self._target(address, instruction, state)
            self.accesses[address] = Access(target, None)
            value = self._made(sources.LOADED, address, target)
        self._set(address, instruction.result, value, state)

    def _store(self, address: int, instruction: Instruction, state: State) -> None:
        target = self._target(address, instruction, state)
        self.accesses[address] = Access(target, state[instruction.first])

    def _target(self, address: int, instruction: Instruction, state: State) -> Value:
        target = self._base(address, instruction, state).plus(instruction.displacement)
        if target.source is not NUMBER and self._marks.roles.get(address) == roles.LOW_HALF:
            return self._made(sources.UNRESOLVED, address, target)
        if instruction.is_block_access and target.source is FRAME:
            return Value(FRAME, target.offset - target.offset % 8)
        return target

    def _compute(self, address: int, instruction: Instruction, state: State) -> None:
        first, kind, scale = state[instruction.first], instruction.kind, instruction.scale
        base = state[instruction.base].plus(instruction.displacement)
        # A sum with gp is an entry of a jump table, and must show as one.
        is_sum = kind in (kinds.ADD, kinds.SUBTRACT) and GP not in (
            instruction.first,
            instruction.base,
        )
        if is_sum and kind == kinds.ADD and first.source is NUMBER:
            value = base.plus(first.offset * scale)
        elif is_sum and base.source is NUMBER and scale == 1:
            value = first.plus(base.offset if kind == kinds.ADD else -base.offset)
        else:
            value = self._made(sources.COMPUTED, address, first, base, state[instruction.third])
        self._set(address, instruction.result, value, state)

    def _opaque(self, address: int, instruction: Instruction, state: State) -> None:
        if not instruction.name or instruction.width:
            self.unknown_words.add(address)
        if instruction.width:
            self.accesses[address] = Access(state[instruction.base], None)
        for register in filter(instruction.may_write, instruction.named_registers):
            self._set(address, register, UNKNOWN, state)

    def _dma(self, address: int, instruction: Instruction, state: State) -> None:
        self.handed_over[address] = State({it: state[it] for it in instruction.named_registers})

    def _transfer(self, address: int, instruction: Instruction, state: State) -> None:
        if instruction.is_call:
            self._call(address, instruction, state)
        elif instruction.result != ZERO:
            self._set(address, instruction.result, self._form(address, address + 4), state)
        elif instruction.kind != kinds.BRANCH:
            self.handed_over[address] = state

    def _call(self, address: int, call: Instruction, state: State) -> None:
        old = self.handed_over[address] = State(state)
        state.clear()
        state.update({ZERO: NOTHING, SP: old[SP]})
        convention = self._flow.convention
        for register in old.keys() & convention.kept:
            if old[register] is AT_ENTRY[register] or self._flow.is_saved(self.entry, register):
                state[register] = old[register]
        if call.result == RETURN_ADDRESS:
            state[kinds.RESULT] = Value(self._source(sources.RESULT, address))
            return
        for register in old.keys() - state.keys() - {GP, *convention.division_clobbers}:
            survivor = self._source(sources.SURVIVING, address, register)
            survivor.inputs = [old[register]]
            state[register] = Value(survivor)

    def _nothing(self, address: int, instruction: Instruction, state: State) -> None:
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
