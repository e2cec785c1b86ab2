"""What passes between a caller and its callee: arguments one way, and an Effect the other."""

from typing import Callable, Dict, NamedTuple, Optional, Tuple

from swlink.advice.run import data, memory
from swlink.advice.run.activation import Activation
from swlink.advice.run.core import Core, Moment, Registers
from swlink.advice.run.data import ANY_NUMBER, ANYTHING, FROM_HOST, LOCAL, Datum, Region
from swlink.advice.run.interpreter import frame_of
from swlink.advice.run.memory import EMPTY, Holdings, Memory
from swlink.analysis.flow import Flow
from swlink.opcodes.instruction import RETURN_ADDRESS, SP, ZERO
from swlink.opcodes.table import Convention

# Registers, and what they hold.
Arguments = Tuple[Tuple[int, Datum], ...]


class Effect(NamedTuple):
    """Of a call. It holds for any other that finds the same in the regions that it touches."""

    activation: Activation
    before: Dict[Region, Holdings]
    # None if it does not return.
    after: Optional[Moment]
    is_disturbing: bool
    loses_statics: bool

    def holds_for(self, before: Memory) -> bool:
        return all(before.get(region, EMPTY) == held for region, held in self.before.items())

    def apply(self, core: Core) -> Optional[Registers]:
        """Returns the results, or None if the call does not return."""
        touched = self.before.keys() - {frame_of(self.activation.routine.entry)}
        core.touched |= touched
        if self.is_disturbing:
            core.doubt_numbers()
        if self.loses_statics:
            core.forget_statics()
        if not self.after:
            return None
        changed = {region: self.after.memory.get(region, EMPTY) for region in touched}
        if any(core.memory.get(region, EMPTY) is not held for region, held in changed.items()):
            core.memory = {**core.memory, **changed}
        return self.after.registers


def register_arguments(
    core: Core, convention: Convention, is_used: Callable[[int], bool], is_launch: bool
) -> Arguments:
    """What the callee does not use is left out, so that like calls look alike."""
    arguments = []
    for register, datum in sorted(core.registers.items()):
        if register in convention.arguments:
            # What a proxy has copied byte by byte is still what the host packed.
            if is_launch and data.memories(datum) != {LOCAL}:
                datum = FROM_HOST
        # A nested function gets its parent's frame in a spare register.
        elif register in (SP, *convention.kept) or data.memories(datum) != {LOCAL}:
            continue
        if datum in (ANY_NUMBER, FROM_HOST) or is_used(register):
            arguments.append((register, datum))
    return (*arguments, *((register, ANY_NUMBER) for register in convention.float_arguments))


def stack_arguments(core: Core) -> Holdings:
    """They lie from $30 upward, and below what the caller has saved."""
    bottom = data.exact_place(core.get(SP))
    if not bottom:
        return any_stack_arguments(ANYTHING)
    return memory.arguments_at(core.held(bottom.region), bottom.offset)


def any_stack_arguments(datum: Datum) -> Holdings:
    return Holdings({}, {(0, 1 << 20): datum})


def blurred(arguments: Arguments) -> Arguments:
    return tuple((register, data.blurred(datum)) for register, datum in arguments)


def surviving(flow: Flow, call: int, registers: Registers) -> Registers:
    """A division links through another register than $26, and keeps all but a few."""
    if flow.at(call).result not in (RETURN_ADDRESS, ZERO):
        kept = registers.keys() - flow.convention.division_clobbers
    else:
        kept = registers.keys() & {SP, ZERO, *flow.convention.kept}
    return {register: registers[register] for register in kept - flow.global_registers}
