"""Follow the kernels into their callees: each call with its own arguments, while that is cheap.

`view[i]` is one function, yet it reads the LDM for one caller and main memory for another.
Recursion, and a function that is called in too many ways, get one blurred activation for the rest.
"""

from collections import Counter
from functools import partial
from typing import Callable, Dict, List, NamedTuple, Optional, Sequence, Set, Tuple

from swlink.advice.run import data, library, memory, passing
from swlink.advice.run.activation import Activation
from swlink.advice.run.core import Core, Leftovers, Moment, Registers, Surroundings
from swlink.advice.run.data import ANYTHING, FROM_HOST, Pointer, Region
from swlink.advice.run.interpreter import Interpreter, frame_of, join_moments
from swlink.advice.run.memory import EMPTY
from swlink.advice.run.passing import Arguments, Effect
from swlink.advice.run.scope import RunScope
from swlink.advice.run.statics import Statics
from swlink.analysis.exits import Call
from swlink.analysis.facts import Facts
from swlink.opcodes import runtime
from swlink.opcodes.instruction import CALLEE_ADDRESS, RESULT, RETURN_ADDRESS, SP, ZERO

_DEEPEST_CALL, _MOST_GUESSES, _MOST_RUNS = 60, 8, 4
# How often one function is followed: at least with its own arguments, at most with blurred ones.
_FEWEST_WAYS, _MOST_BLURRED_WAYS = 2, 4
# How many steps may go to telling calls apart: at the start, and more for each kernel and word.
_STEPS_TO_SPARE, _STEPS_FOR_A_KERNEL, _STEPS_FOR_A_WORD = 60_000, 3000, 4
_SAVED = Pointer((data.SAVED,))


class _Invocation(NamedTuple):
    entry: int
    arguments: Arguments
    # The calls that lead to it, if it may take blocks from the heap. They name the blocks.
    path: Tuple[int, ...] = ()


class Run:
    def __init__(
        self,
        facts: Facts,
        scope: RunScope,
        statics: Statics,
        layouts: Callable[[Region], memory.Layout],
    ) -> None:
        self._facts, self._convention, self._scope = facts, facts.flow.convention, scope
        self.statics, self._shared = statics, Surroundings(statics, Leftovers(), layouts, {})
        self._steps = self._spare_until = 0
        self._effects: Dict[_Invocation, List[Effect]] = {}
        self._ways: Counter[int] = Counter()
        self._blurred_ways: Counter[int] = Counter()
        self._open: List[int] = []
        self._blurred: Dict[_Invocation, Activation] = {}
        self._postponed: List[_Invocation] = []
        self._harmless: Set[Activation] = set()
        self._kernel = 0
        # By kernel: where the host may start it, which is its own activation or a proxy's.
        self.starts: Dict[int, List[Activation]] = {}
        # The activations of the kernels themselves.
        self.launched: Set[Activation] = set()
        for _ in range(_MOST_RUNS):
            for memo in (self._effects, self._blurred, self._ways, self._blurred_ways):
                memo.clear()
            self._launch_all()
            if not self._shared.leftovers.were_read_too_soon():
                break

    def _launch_all(self) -> None:
        kernels = self._facts.entries.kernels
        self._spare_until = self._steps + _STEPS_TO_SPARE
        for root in self._scope.roots():
            self._kernel = root
            self._spare_until = max(self._spare_until, self._steps + _STEPS_FOR_A_KERNEL)
            kernel = kernels.get(self._kernel)
            entries = list(kernel.proxies) if kernel else []
            if not kernel or kernel.is_direct:
                entries.append(self._kernel)
            self.starts[self._kernel] = [self._launch(entry) for entry in entries]
        while self._postponed:
            self._follow_blurred(self._postponed.pop())

    def _launch(self, entry: int) -> Activation:
        arguments = tuple((register, FROM_HOST) for register in self._convention.arguments)
        activation = Activation(self._facts.routines.at(entry))
        on_stack = passing.any_stack_arguments(FROM_HOST)
        if self._scope.may_enter(entry, self._steps):
            self._follow(activation, _Invocation(entry, arguments), {frame_of(entry): on_stack})
        else:
            activation.unseen.add(entry)
        if entry == self._kernel:
            self.launched.add(activation)
        return activation

    def _follow(
        self, activation: Activation, invocation: _Invocation, before: memory.Memory
    ) -> Effect:
        entry, routine = invocation.entry, activation.routine
        registers: Registers = dict.fromkeys((RETURN_ADDRESS, *self._convention.kept), _SAVED)
        registers.update(dict.fromkeys(self._facts.flow.global_registers, ANYTHING))
        registers.update(
            {**dict(invocation.arguments), ZERO: 0, SP: data.pointer_to(frame_of(entry))}
        )
        core = Core(Moment(registers, before), self._shared)
        if entry not in self._ways:
            self._spare_until += _STEPS_FOR_A_WORD * len(self._facts.flow.part(entry))
        self._ways[entry] += 1
        self._open.append(entry)
        after: Optional[Moment]
        if routine.hides_flow:
            after = self._follow_blindly(activation, core)
        else:
            call = partial(self._call, activation, core, invocation.path)
            interpreter = Interpreter(self._facts, activation, core, call, self._count)
            interpreter.solve()
            after = interpreter.exit
        self._open.pop()
        activation.may_return = after is not None
        touched = {region: before.get(region, EMPTY) for region in {*core.touched, frame_of(entry)}}
        return Effect(activation, touched, after, core.is_disturbing, core.loses_statics)

    def _count(self, steps: int) -> None:
        self._steps += steps

    def _follow_blindly(self, activation: Activation, core: Core) -> Moment:
        """Where the flow is not known, no datum is."""
        for call in activation.routine.calls:
            core.registers = {}
            callees = call.callees or self._facts.graph.pointer_targets
            self._call_any(activation, core, call.address, callees)
            activation.guesses.add(call.address)
        activation.may_allocate.add(activation.routine.entry)
        self._skip(activation, core, activation.routine.entry)
        return Moment({}, core.memory)

    def _call(self, caller: Activation, core: Core, path: Tuple[int, ...], call: Call) -> bool:
        """Returns whether it may return."""
        address, before = call.address, Moment(core.registers, core.memory)
        callees, is_guess = self._callees(core, call, caller)
        caller.callees.pop(address, None)
        if is_guess:
            caller.guesses.add(address)
        if len(callees) > _MOST_GUESSES or (is_guess and self._is_trampoline(core, address)):
            self._call_any(caller, core, address, callees)
            core.registers = passing.surviving(self._facts.flow, address, before.registers)
            return True
        after: Optional[Moment] = None
        for callee in callees or [0]:
            core.registers, core.memory = dict(before.registers), before.memory
            results = self._call_one(caller, core, (*path, address), callee)
            if results is not None:
                leaving = Moment(results, core.memory)
                after = join_moments(after, leaving, widens=False) if after else leaving
        core.registers = passing.surviving(self._facts.flow, address, before.registers)
        if after:
            core.registers.update(after.registers)
            core.memory = after.memory
        return after is not None

    def _is_trampoline(self, core: Core, call: int) -> bool:
        """A nested function is entered by code on the stack, which the run cannot follow."""
        return data.LOCAL in data.memories(core.get(self._facts.listing.at(call).base))

    def _callees(self, core: Core, call: Call, caller: Activation) -> Tuple[Sequence[int], bool]:
        """And whether they are a guess."""
        if call.callees is not None:
            return call.callees, False
        places = data.targets(core.get(self._facts.listing.at(call.address).base))
        if all(place.region.kind == data.CODE for place in places):
            return [self._facts.flow.entry(it.region.key[0]) for it in places], len(places) > 1
        graph, entry = self._facts.graph, caller.routine.entry
        others = graph.pointer_targets if graph.callees(entry, call) else []
        if not self._facts.entries.kernels:
            return [], True  # every function is followed anyway
        if graph.is_launch_code(entry):
            return [self._kernel, *others], False
        return others, True

    def _call_one(
        self, caller: Activation, core: Core, path: Tuple[int, ...], entry: int
    ) -> Optional[Registers]:
        """Returns the results, or None if it does not return."""
        address, function = path[-1], self._scope.summaries.get(entry)
        if function and function.does == runtime.STOP:
            return None
        if function and function.does == runtime.RETURN_TWICE:
            core.forget_all()
        if function and address not in caller.guesses:
            result = library.call_library(core, caller, path, function, entry, self._convention)
            is_division = function.does in (runtime.QUOTIENT, runtime.REMAINDER)
            return {CALLEE_ADDRESS if is_division else RESULT: result}
        if not self._is_followed(caller, address, entry):
            self._skip(caller, core, address)
            return {}

        is_launch = entry == self._kernel and self._facts.graph.is_launch_code(caller.routine.entry)
        is_used = partial(self._may_use, entry)
        arguments = passing.register_arguments(core, self._convention, is_used, is_launch)
        invocation = _Invocation(entry, arguments, path if entry in self._scope.allocating else ())
        before = {**core.memory, frame_of(entry): passing.stack_arguments(core)}
        effect = self._effect(invocation, before)
        if not effect:
            return self._call_blurred(caller, core, address, invocation)
        if is_launch:
            self.launched.add(effect.activation)
        caller.callees.setdefault(address, []).append(effect.activation)
        return effect.apply(core)

    def _call_any(
        self, caller: Activation, core: Core, address: int, rivals: Sequence[int]
    ) -> None:
        """For a pointer that may hold many functions."""
        arguments = passing.blurred(tuple((it, core.get(it)) for it in self._convention.arguments))
        followed = (entry for entry in rivals if self._is_followed(caller, address, entry))
        caller.callees[address] = [self._blurred_activation(it, arguments) for it in followed]
        self._skip(caller, core, address)

    def _is_followed(self, caller: Activation, address: int, entry: int) -> bool:
        """Of a callee that is not, this notes what it may do."""
        function = self._scope.summaries.get(entry)
        is_code = self._facts.program.code.holds(entry)
        if is_code and not function and self._scope.may_enter(entry, self._steps):
            return True
        if function and function.does in runtime.TRANSFERS:
            library.start_unknown(caller, address)
        if entry in self._scope.allocating or not (function or is_code):
            caller.may_allocate.add(address)
        return False

    def _effect(self, invocation: _Invocation, before: memory.Memory) -> Optional[Effect]:
        """None where the call is to be blurred."""
        entry = invocation.entry
        if entry in self._open or len(self._open) > _DEEPEST_CALL:
            return None
        # A proxy's helper calls another kernel each time.
        is_shared = not self._facts.graph.is_launch_code(entry)
        known = self._effects.setdefault(invocation, []) if is_shared else []
        for effect in known[::-1]:
            if effect.holds_for(before):
                return effect
        has_enough = self._ways[entry] >= _FEWEST_WAYS and self._steps > self._spare_until
        if is_shared and has_enough:
            return None
        fresh = self._follow(Activation(self._facts.routines.at(entry)), invocation, before)
        known.append(fresh)
        return fresh

    def _may_use(self, entry: int, register: int) -> bool:
        """What is passed on to the runtime matters, even if that does not read it."""
        is_passed_on = entry in self._scope.forwarding and register in self._convention.arguments
        return is_passed_on or self._facts.routines.blind_liveness.may_read(entry, register)

    def _skip(self, caller: Activation, core: Core, address: int) -> None:
        caller.unseen.add(address)
        core.hand_to_stranger([core.get(register) for register in self._convention.arguments])
        core.doubt_numbers()
        core.forget_statics()

    def _call_blurred(
        self, caller: Activation, core: Core, address: int, invocation: _Invocation
    ) -> Registers:
        activation = self._blurred_activation(
            invocation.entry, passing.blurred(invocation.arguments)
        )
        caller.callees.setdefault(address, []).append(activation)
        if activation not in self._harmless:
            core.hand_to_stranger([datum for _, datum in invocation.arguments])
            core.doubt_numbers()
            core.forget_statics()
        return {}

    def _blurred_activation(self, entry: int, arguments: Arguments) -> Activation:
        invocation = _Invocation(entry, arguments)
        if invocation not in self._blurred and self._blurred_ways[entry] >= _MOST_BLURRED_WAYS:
            invocation = _Invocation(entry, ())
        if invocation not in self._blurred:
            self._blurred_ways[entry] += 1
            self._blurred[invocation] = Activation(self._facts.routines.at(invocation.entry))
            self._blurred[invocation].is_blurred = True
            if invocation.entry in self._open or len(self._open) > _DEEPEST_CALL:
                self._postponed.append(invocation)
            else:
                self._follow_blurred(invocation)
        return self._blurred[invocation]

    def _follow_blurred(self, invocation: _Invocation) -> None:
        activation, frame = self._blurred[invocation], frame_of(invocation.entry)
        if not self._scope.may_enter(invocation.entry, self._steps):
            activation.unseen.add(invocation.entry)
            return
        effect = self._follow(
            activation, invocation, {frame: passing.any_stack_arguments(ANYTHING)}
        )
        if not effect.is_disturbing and all(it.kind != data.LDM_VARIABLE for it in effect.before):
            self._harmless.add(activation)
