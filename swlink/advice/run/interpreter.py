"""Follow one function, block by block, until what is known at each block stops changing."""

from heapq import heappop, heappush
from typing import Callable, Dict, List, Optional, Sequence

from swlink.advice.run import data, library
from swlink.advice.run.activation import Activation, Touch
from swlink.advice.run.arithmetic import compute, outcome, plus
from swlink.advice.run.core import Core, Moment
from swlink.advice.run.data import ANY_NUMBER, ANYTHING, Datum, Lanes, Place, Pointer, Region
from swlink.advice.run.memory import Memory, join_memory
from swlink.analysis import marks as roles
from swlink.analysis import sources
from swlink.analysis.exits import Call
from swlink.analysis.facts import Facts
from swlink.analysis.flow import SWITCH, Block
from swlink.opcodes import instruction as kinds
from swlink.opcodes.instruction import GP, SP, ZERO, Instruction

# The upper half of an LDM address, which names no variable yet.
_LDM_HALF = Region("LDM half", (0,))
_LANES = 4
# It makes a call on the core, and says whether the callee may return.
Caller = Callable[[Call], bool]


class Interpreter:
    def __init__(
        self,
        facts: Facts,
        activation: Activation,
        core: Core,
        call: Caller,
        count: Callable[[int], None],
    ) -> None:
        """`count` is told how many instructions are followed."""
        self._facts, self._marks, self._statics = facts, facts.marks, core.statics
        self._activation, self._routine, self._core = activation, activation.routine, core
        self._call, self._count = call, count
        self._calls = {it.address: it for it in self._routine.calls if not it.is_tail}
        self._tail_calls = {it.address: it for it in self._routine.calls if it.is_tail}
        self._returns = set(self._routine.returns)
        # None if it never returns.
        self.exit: Optional[Moment] = None
        self._thrown: Optional[Moment] = None
        self._cases: Optional[Sequence[int]] = ()

    def solve(self) -> None:
        routine, core = self._routine, self._core
        order, position = routine.loops.order, routine.loops.position
        before = {routine.entry: Moment(core.registers, core.memory)}
        # For a block that only one other has led to so far, that one.
        only_source: Dict[int, Optional[int]] = {routine.entry: None}
        pending, queued = [position[routine.entry]], {routine.entry}
        while pending:
            start = order[heappop(pending)]
            queued.remove(start)
            core.registers, core.memory = dict(before[start].registers), before[start].memory
            block = routine.blocks[start]
            successors = self._activation.successors[start] = self._run(start, block)
            for successor in successors:
                arriving = Moment(core.registers, core.memory)
                if successor in block.pads and self._thrown:
                    arriving = self._thrown
                old, is_backward = before.get(successor), position[successor] <= position[start]
                if only_source.setdefault(successor, start) != start or is_backward:
                    only_source[successor] = None
                if old and only_source[successor] is None:
                    arriving = join_moments(old, arriving, widens=is_backward)
                if arriving != old or successor == SWITCH:
                    before[successor] = arriving
                    if successor not in queued and (arriving != old or self._has_new_case()):
                        queued.add(successor)
                        heappush(pending, position[successor])

    def _has_new_case(self) -> bool:
        cases = self._routine.jumps[SWITCH] if self._cases is None else self._cases
        return not set(cases) <= set(self._activation.successors.get(SWITCH, ()))

    def _run(self, start: int, block: Block) -> Sequence[int]:
        """Returns the blocks that may follow."""
        span = block.addresses
        if not span:
            return block.successors if self._cases is None else self._cases
        self._count(len(span))
        for address, instruction in self._facts.listing.run(span.start, span.stop):
            if instruction.kind not in kinds.TRANSFERS:
                _STEPS[instruction.kind](self, address, instruction)
            elif address in self._calls:
                before = self._core.memory
                returns = self._call(self._calls[address])
                if block.pads and address == span[-1]:
                    return self._after_throwing(block, before, returns)
                if not returns:
                    return ()
            elif instruction.result != ZERO:
                self._set(address, instruction.result, self._statics.at(address + 4))
        return self._after(start, block, span[-1])

    def _after_throwing(self, block: Block, before: Memory, returns: bool) -> Sequence[int]:
        """The callee may have done any part of its work when it throws."""
        core = self._core
        onward = [it for it in block.successors if it not in block.pads and returns]
        if not self._facts.graph.may_throw:
            return onward
        after, core.memory = core.memory, join_memory(before, core.memory, widens=True)
        core.doubt_numbers()
        core.forget_statics()
        self._thrown, core.memory = Moment(dict(core.registers), core.memory), after
        return [*onward, *block.pads]

    def _after(self, start: int, block: Block, last: int) -> Sequence[int]:
        core, instruction = self._core, self._facts.listing.at(last)
        if last in self._returns:
            self._leave()
        if last in self._tail_calls:
            staying = Moment(dict(core.registers), core.memory)
            if self._call(self._tail_calls[last]):
                self._leave()
            core.registers, core.memory = staying
        if SWITCH in block.successors:
            self._note_cases(core.get(instruction.base))
        if instruction.kind != kinds.CONDITIONAL:
            return block.successors
        tested = core.get(instruction.first)
        is_taken = outcome(instruction.operation, tested)
        if is_taken is None:
            self._activation.tests[start] = tested
            return block.successors
        chosen = instruction.target(last) if is_taken else last + 4
        return [it for it in block.successors if it == chosen or self._leaves_wait(start, it)]

    def _leaves_wait(self, start: int, successor: int) -> bool:
        """In `flag = 0; while (!flag);` another core ends the loop. So no way out is ruled out."""
        loops = self._routine.loops.around.get(start)
        return loops is not None and successor not in loops[-1]

    def _note_cases(self, target: Datum) -> None:
        known = data.numbers(target)
        if self._cases is not None and known and set(known) <= set(self._routine.jumps[SWITCH]):
            self._cases = sorted({*self._cases, *known})
        else:
            self._cases = None

    def _leave(self) -> None:
        core = self._core
        results = {it: core.get(it) for it in self._facts.flow.convention.results}
        leaving = Moment(results, core.memory)
        self.exit = join_moments(self.exit, leaving, widens=False) if self.exit else leaving

    def _set(self, address: int, register: int, datum: Datum) -> None:
        if register == SP and not data.exact_place(datum) and not self._routine.is_plain:
            # GCC's loop of probes leaves $30 at a place that only the frame analysis knows.
            known = self._routine.values.stack_pointers.get(address)
            if known and known.source is sources.FRAME:
                datum = data.pointer_to(frame_of(self._routine.entry), known.offset)
        if register != ZERO:
            self._core.registers[register] = datum

    def _address(self, address: int, instruction: Instruction) -> Datum:
        """base + displacement, where a relocation may make that the address of a variable."""
        symbol = self._facts.symbol_at.get(address, 0)
        base = self._core.registers.get(instruction.base, ANYTHING)
        if instruction.base == GP:
            base = self._marks.gp_at(address) or ANYTHING
        if isinstance(base, Pointer) and base.places[0].region == _LDM_HALF:
            if not symbol and not instruction.displacement and self._marks.has_relocations:
                return base
            return Pointer(tuple(self._in_ldm(it, instruction, symbol) for it in base.places))
        if self._marks.roles.get(address) == roles.LOW_HALF and not isinstance(base, int):
            bits = data.as_bits(base)
            if bits.known != data.ALL_BITS:
                somewhere = self._statics.at(self._facts.program.symbols.values[symbol], symbol)
                return compute("add", somewhere, ANY_NUMBER)
            base = bits.ones
        datum = plus(base, instruction.displacement)
        if isinstance(datum, int) and datum >= sources.FAR and not instruction.is_upper_half:
            is_formed = symbol or (instruction.displacement and not self._marks.has_relocations)
            return self._statics.at(datum, symbol) if is_formed else datum
        return datum

    def _in_ldm(self, half: Place, instruction: Instruction, symbol: int) -> Place:
        if half.region != _LDM_HALF:
            return half
        place = self._statics.in_ldm(half.offset + instruction.displacement, symbol)
        return place._replace(spread=max(place.spread, half.spread))

    def _offset(self, address: int, instruction: Instruction) -> None:
        role = self._marks.roles.get(address)
        datum: Optional[Datum] = None
        if instruction.is_upper_half and instruction.base == ZERO:
            # Only a relocation makes `ldih r, 0($31)`, even where the file no longer has it.
            if role or not instruction.displacement:
                datum = data.pointer_to(_LDM_HALF, instruction.displacement)
        elif role == roles.THREAD_OFFSET:
            datum = self._thread_local(address)
        if datum is None:
            datum = self._address(address, instruction)
        self._set(address, instruction.result, datum)

    def _thread_local(self, address: int) -> Datum:
        region = Region(data.THREAD_LOCAL, (self._facts.symbol_at.get(address, 0),))
        return data.pointer_to(region, 0, data.AROUND)

    def _load(self, address: int, instruction: Instruction) -> None:
        role = self._marks.roles.get(address)
        if instruction.result == ZERO:  # a prefetch
            return
        if role == roles.THREAD_OFFSET:
            datum = self._thread_local(address)
        elif role == roles.GOT_LOAD and address in self._marks.loaded:
            symbol = self._facts.symbol_at.get(address, 0)
            datum = self._statics.at(self._marks.loaded[address], symbol)
        elif role == roles.GOT_LOAD:
            datum = ANYTHING
        else:
            target = self._touch(address, instruction, None)
            datum = self._core.load(target, instruction.width)
            if instruction.operation == "add one":
                self._core.store(target, instruction.width, ANY_NUMBER)
        self._set(address, instruction.result, datum)

    def _store(self, address: int, instruction: Instruction) -> None:
        datum = self._core.get(instruction.first)
        target = self._touch(address, instruction, datum)
        if instruction.is_block_access and instruction.width > 8:  # a part of the block
            self._core.fill(target, ANY_NUMBER, data.blurred(datum))
        else:
            self._core.store(target, instruction.width, datum)

    def _touch(self, address: int, instruction: Instruction, stored: Optional[Datum]) -> Datum:
        target = self._core.as_address(self._address(address, instruction))
        if instruction.is_block_access:
            place = data.exact_place(target)
            if place and instruction.width == 8:
                target = plus(target, -(place.offset % 8))
            else:
                target = compute("add", target, ANY_NUMBER)
        touches = [Touch(target, instruction.width, stored is not None, stored)]
        self._activation.touches[address] = touches
        self._activation.first_touches.setdefault(address, touches)
        return target

    def _compute(self, address: int, instruction: Instruction) -> None:
        core, operation = self._core, instruction.operation
        if instruction.operation == "remote":
            self._unknown_word(address, instruction)
        elif not operation:
            self._set(address, instruction.result, ANY_NUMBER)
        elif operation in ("insert lane", "fill lanes"):
            self._set(address, instruction.result, self._vector(instruction))
        else:
            first, base = (
                self._operand(address, it) for it in (instruction.first, instruction.base)
            )
            base = plus(base, instruction.displacement)
            if instruction.scale != 1:
                first = compute("multiply", first, instruction.scale)
            if operation == "subtract" and first == core.get(SP) and _is_a_size(base):
                datum: Datum = data.pointer_to(Region(data.VARIABLE_ARRAY, (address,)))
            else:
                datum = compute(operation, first, base)
            self._set(
                address,
                instruction.result,
                data.halves(datum).low if instruction.is_narrow else datum,
            )

    def _operand(self, address: int, register: int) -> Datum:
        if register == GP:
            return self._marks.gp_at(address) or ANYTHING
        return self._core.get(register)

    def _vector(self, instruction: Instruction) -> Datum:
        scalar, vector = self._core.get(instruction.first), self._core.get(instruction.base)
        scalar = scalar.values[0] if isinstance(scalar, Lanes) else scalar
        if instruction.operation == "fill lanes":
            return Lanes((scalar,) * _LANES)
        lanes: List[Datum] = [vector, *[0 if vector == 0 else ANY_NUMBER] * (_LANES - 1)]
        if isinstance(vector, Lanes):
            lanes = list(vector.values)
        if instruction.displacement < len(lanes):
            lanes[instruction.displacement] = scalar
        return Lanes(tuple(lanes))

    def _select(self, address: int, instruction: Instruction) -> None:
        core = self._core
        chosen = plus(core.get(instruction.base), instruction.displacement)
        other = core.get(instruction.third)
        is_chosen = outcome(instruction.operation, core.get(instruction.first))
        if is_chosen is None:
            chosen = data.join(chosen, other)
        self._set(address, instruction.result, other if is_chosen is False else chosen)

    def _dma(self, address: int, instruction: Instruction) -> None:
        layout = self._facts.machine.descriptor
        library.start_inline(self._core, self._activation, address, instruction, layout)

    def _unknown_word(self, address: int, instruction: Instruction) -> None:
        """It may be an atomic store, through any register that it names."""
        core = self._core
        if instruction.width:
            self._touch(address, instruction._replace(displacement=0), None)
        if instruction.width or instruction.operation or not instruction.name:
            self._activation.disturbances.add(address)
            may_store = ANY_NUMBER if instruction.operation == "remote" else ANYTHING
            core.hand_to_stranger([core.get(it) for it in instruction.named_registers], may_store)
        for register in filter(instruction.may_write, instruction.named_registers):
            core.registers.pop(register, None)

    def _nothing(self, address: int, instruction: Instruction) -> None:
        return


def frame_of(entry: int) -> Region:
    return Region(data.FRAME, (entry,))


def join_moments(old: Moment, new: Moment, widens: bool) -> Moment:
    registers = old.registers
    if registers != new.registers:
        registers = dict(registers)
        for register in {register for register, _ in old.registers.items() ^ new.registers.items()}:
            if register in old.registers:
                datum = new.registers.get(register, ANYTHING)
                registers[register] = data.join(old.registers[register], datum, widens)
    return Moment(registers, join_memory(old.memory, new.memory, widens))


def _is_a_size(datum: Datum) -> bool:
    """That of a variable-length array. A constant one only makes the frame larger."""
    return not isinstance(datum, int) and not data.as_bits(datum).address


_STEPS = {
    **dict.fromkeys(
        (kinds.ADD, kinds.SUBTRACT, kinds.COMPARE, kinds.COMPUTE), Interpreter._compute
    ),
    kinds.NOP: Interpreter._nothing,
    kinds.OFFSET: Interpreter._offset,
    kinds.SELECT: Interpreter._select,
    kinds.LOAD: Interpreter._load,
    kinds.STORE: Interpreter._store,
    kinds.DMA: Interpreter._dma,
    kinds.OPAQUE: Interpreter._unknown_word,
}
