"""What a branch on a reply word waits for, and whether its loop can end."""

from functools import reduce
from operator import or_
from typing import NamedTuple, Optional, Sequence, Set, Tuple

from swlink.advice.mistakes import is_guarded
from swlink.advice.run.activation import Activation
from swlink.advice.run.arithmetic import CONDITIONS, ORDERINGS, exactly
from swlink.advice.run.data import Count, Datum, Place, Test, exact_place
from swlink.opcodes import instruction as kinds
from swlink.opcodes.instruction import ZERO, Instruction
from swlink.system.graphs import reachable

# These cannot count.
_IDLE = (kinds.NOP, kinds.LOAD, kinds.COMPARE, kinds.CONDITIONAL, kinds.BRANCH)
_IDLE_OPERATIONS = ("equal", "and", "or", "keep bytes", *ORDERINGS)


class Goal(NamedTuple):
    # The least value of the reply that ends the wait. None if it is not a constant.
    number: Optional[int]
    # Whether control goes this way because the reply has got there.
    is_met: bool = True
    # As in `while (reply != 1)`, which hangs if the reply goes past it between two reads.
    is_exact: bool = False


def goal_of(activation: Activation, block: int, to: int, reply: Place) -> Optional[Goal]:
    """None if the block does not end in a test of the reply."""
    tested, condition = activation.tests.get(block), activation.condition(block, to)
    if tested is None or condition not in CONDITIONS or not _tests(tested, reply):
        return None

    def goes_this_way(value: int) -> Optional[bool]:
        result = _evaluate(tested, reply, value)
        return None if result is None else CONDITIONS[condition](result)

    # A reply counts up from 0, so the way that 0 takes is that of waiting on.
    at_first = goes_this_way(0)
    changes = [it for it in sorted(_constants(tested)) if it > 0 and goes_this_way(it) != at_first]
    if at_first is None or not changes:
        return Goal(None)
    # `while (reply == 1);` waits on at that number.
    loop = activation.routine.loops.around.get(block, [set()])[-1]
    waits_on = {it: it in loop or spins(activation, it) for it in activation.successors[block]}
    if len(set(waits_on.values())) > 1 and waits_on[to] != at_first:
        return Goal(None)
    return Goal(changes[0], not at_first, is_exact=goes_this_way(changes[0] + 1) == at_first)


def _tests(datum: Datum, reply: Place) -> bool:
    if isinstance(datum, Test):
        return _tests(datum.left, reply) or _tests(datum.right, reply)
    return isinstance(datum, Count) and datum.reply == reply


def _constants(datum: Datum) -> Set[int]:
    """The values of the reply at which the outcome may change."""
    if isinstance(datum, Test):
        return _constants(datum.left) | _constants(datum.right)
    number = -datum.plus if isinstance(datum, Count) else datum if isinstance(datum, int) else 0
    return {number, number + 1}


def _evaluate(datum: Datum, reply: Place, value: int) -> Optional[int]:
    if isinstance(datum, Test):
        left, right = (_evaluate(side, reply, value) for side in (datum.left, datum.right))
        return None if left is None or right is None else exactly(datum.operation, left, right)
    if isinstance(datum, Count):
        return value + datum.plus if datum.reply == reply else None
    return datum if isinstance(datum, int) else None


def waits_alone(activation: Activation, block: int, reply: Place) -> bool:
    """Whether a block is the only way out of a loop that cannot add to the reply."""
    loops = activation.routine.loops.around.get(block)
    if not loops:
        return False
    for start in loops[-1]:
        has_way_out = not loops[-1].issuperset(activation.successors.get(start, ()))
        if has_way_out and start != block:
            return False
        for address in activation.events.get(start, ()):
            touches = activation.touches.get(address, ())
            if not touches or any(
                it.is_store and exact_place(it.target) == reply for it in touches
            ):
                return False
    return True


def is_in_each_turn(activation: Activation, address: int, of: int) -> bool:
    """Of the innermost loop that this instruction shares with the other."""
    routine = activation.routine
    blocks = {routine.block_at(address) or routine.entry}
    for loop in reversed(routine.loops.around.get(min(blocks), [])):
        rest = loop - blocks
        onward = {it: rest.intersection(activation.successors.get(it, ())) for it in rest}
        head = min(loop, key=routine.loops.position.__getitem__)
        if head in rest and head in reachable(onward[head], onward.__getitem__):
            return False
        if routine.block_at(of) in loop:
            return True
        blocks = loop
    return False


def is_repeated(steps: Sequence[Tuple[Activation, int]]) -> bool:
    """Whether each turn of a loop runs an instruction. It comes first, and then its callers."""
    for activation, address in steps:
        if activation.routine.loops_around(address):
            return is_in_each_turn(activation, address, of=address)
        if is_guarded(activation, address, by=lambda *_: True):
            return False
    return False


def spins(activation: Activation, block: int) -> bool:
    """Whether a block is in a loop that reads no memory and counts nothing."""
    loops = activation.routine.loops.around.get(block)
    if not loops or any(start in activation.events for start in loops[-1]):
        return False
    return polls(activation, block)


def polls(activation: Activation, block: Optional[int]) -> bool:
    """Whether a block is in a loop that does nothing but read and test."""
    routine = activation.routine
    loops = routine.loops.around.get(block or 0)
    if not loops:
        return False
    bodies = [list(map(routine.instruction, routine.blocks[it].addresses)) for it in loops[-1]]
    written = reduce(or_, (instruction.writes for body in bodies for instruction in body), 0)
    for body in bodies:
        from_last_turn = written
        for instruction in body:
            if not _is_steady(instruction, is_carried=bool(instruction.reads & from_last_turn)):
                return False
            if not instruction.reads & from_last_turn:
                from_last_turn &= ~instruction.writes
    return True


def _is_steady(instruction: Instruction, is_carried: bool) -> bool:
    """Whether it gives the same in each turn. A read of the cycle counter has no operation."""
    if instruction.kind in _IDLE or instruction.operation in _IDLE_OPERATIONS:
        return not instruction.is_call
    if instruction.kind == kinds.OFFSET:
        return not (is_carried and instruction.displacement)
    is_extension = instruction.operation == "add" and instruction.first == ZERO
    if instruction.kind in (kinds.ADD, kinds.COMPUTE) and instruction.operation:
        return not is_carried or (is_extension and not instruction.displacement)
    return instruction.kind == kinds.COMPUTE and not instruction.writes
