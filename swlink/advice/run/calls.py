"""Follow the kernels into their callees: each call with its own arguments, while that is cheap.

`view[i]` is one function, yet it reads the LDM for one caller and main memory for another.
Recursion, and a function that is called in too many ways, get one blurred activation for the rest.
"""

from collections import Counter
from functools import partial
from typing import Callable, Container, Dict, List, NamedTuple, Optional, Sequence, Set, Tuple

from swlink.advice.run import data, library, memory
from swlink.advice.run.activation import Activation
from swlink.advice.run.core import Core, Leftovers, Moment, Registers
from swlink.advice.run.data import ANYTHING, FROM_HOST, Datum, Pointer, Region
from swlink.advice.run.interpreter import Interpreter, frame_of, join_moments
from swlink.advice.run.memory import EMPTY, Holdings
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
# Registers, and what they hold.
_Arguments = Tuple[Tuple[int, Datum], ...]


class _Effect(NamedTuple):
    """Of a call. It holds for any other that finds the same in the regions that it touches."""

    activation: Activation
    before: Dict[Region, Holdings]
    # None if it does not return.
    after: Optional[Moment]
    is_disturbing: bool
    loses_statics: bool


class _Request(NamedTuple):
    entry: int
    arguments: _Arguments
    # The calls that lead to it, if it may take blocks from the heap. They name the blocks.
    path: Tuple[int, ...]


class Helpers(NamedTuple):
    """The functions that reach ldm_malloc, and those that reach a transfer or ldm_free."""

    allocating: Set[int]
    forwarding: Set[int]


class StepLimits(NamedTuple):
    """Past the first, only the functions that reach ldm_malloc are followed."""

    for_any: int
    for_the_heap: int


class Run:
    def __init__(
        self,
        facts: Facts,
        statics: Statics,
        helpers: Helpers,
        scalars: Callable[[Region], Container[int]],
        limits: Optional[StepLimits],
    ) -> None:
        self._facts, self._convention = facts, facts.flow.convention
        self._allocating, self._forwarding = helpers
        self._scalars, self._limits = scalars, limits
        # Only the report of accesses has a use for the inside of `exp`.
        self._summaries = facts.program.known_functions if limits else facts.program.runtime
        self.statics, self._leftovers = statics, Leftovers()
        self.steps = self._spare_until = 0
        # Whether a limit has kept it out of some function.
        self.is_cut_short = False
        self._effects: Dict[_Request, List[_Effect]] = {}
        self._ways: Counter[int] = Counter()
        self._blurred_ways: Counter[int] = Counter()
        self._open: List[int] = []
        self._blurred: Dict[_Request, Activation] = {}
        self._postponed: List[_Request] = []
        self._harmless: Set[Activation] = set()
        self._doubted: memory.Memory = {}
        self._kernel = 0
        # By kernel: where the host may start it, which is its own activation or a proxy's.
        self.starts: Dict[int, List[Activation]] = {}
        # The activations of the kernels themselves.
        self.launched: Set[Activation] = set()
        for _ in range(_MOST_RUNS):
            for memo in (self._effects, self._blurred, self._ways, self._blurred_ways):
                memo.clear()
            self._launch_all()
            if not self._leftovers.were_read_too_soon():
                break

    def _launch_all(self) -> None:
        kernels = self._facts.entries.kernels
        self._spare_until = self.steps + _STEPS_TO_SPARE
        for root in kernels or self._users_functions():
            self._kernel = root
            self._spare_until = max(self._spare_until, self.steps + _STEPS_FOR_A_KERNEL)
            kernel = kernels.get(self._kernel)
            entries = list(kernel.proxies) if kernel else []
            if not kernel or kernel.is_direct:
                entries.append(self._kernel)
            self.starts[self._kernel] = [self._launch(entry) for entry in entries]
        while self._postponed:
            self._follow_blurred(self._postponed.pop())

    def _users_functions(self) -> List[int]:
        """In a file with no kernel, any global function may become one. The runtime's may not."""
        facts = self._facts
        runtimes = facts.entries.runtime.union(filter(facts.is_runtime, facts.roots))
        return sorted(set(facts.roots) - facts.named_graph.reached(runtimes))

    def _launch(self, entry: int) -> Activation:
        arguments = tuple((register, FROM_HOST) for register in self._convention.arguments)
        activation = Activation(self._facts.routines.at(entry))
        on_stack = Holdings({}, {(0, 1 << 20): FROM_HOST})
        if self._may_enter(entry):
            self._follow(activation, _Request(entry, arguments, ()), {frame_of(entry): on_stack})
        else:
            activation.unseen.add(entry)
        if entry == self._kernel:
            self.launched.add(activation)
        return activation

    def _may_enter(self, entry: int) -> bool:
        if not self._limits:
            return True
        limit = self._limits.for_the_heap if entry in self._allocating else self._limits.for_any
        has_room = self.steps + len(self._facts.flow.part(entry)) <= limit
        self.is_cut_short |= not has_room
        return has_room

    def _follow(self, activation: Activation, request: _Request, before: memory.Memory) -> _Effect:
        entry, routine = request.entry, activation.routine
        registers: Registers = dict.fromkeys((RETURN_ADDRESS, *self._convention.kept), _SAVED)
        registers.update(dict.fromkeys(self._facts.flow.global_registers, ANYTHING))
        registers.update({**dict(request.arguments), ZERO: 0, SP: data.pointer_to(frame_of(entry))})
        core = Core(
            Moment(registers, before), self.statics, self._leftovers, self._scalars, self._doubted
        )
        if entry not in self._ways:
            self._spare_until += _STEPS_FOR_A_WORD * len(self._facts.flow.part(entry))
        self._ways[entry] += 1
        self._open.append(entry)
        after: Optional[Moment]
        if routine.hides_flow:
            after = self._follow_blindly(activation, core)
        else:
            call = partial(self._call, activation, core, request.path)
            interpreter = Interpreter(
                self._facts, self.statics, activation, core, call, self._count
            )
            interpreter.solve()
            after = interpreter.exit
        self._open.pop()
        activation.may_return = after is not None
        touched = {region: before.get(region, EMPTY) for region in {*core.touched, frame_of(entry)}}
        return _Effect(activation, touched, after, core.is_disturbing, core.loses_statics)

    def _count(self, steps: int) -> None:
        self.steps += steps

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
        if len(callees) > _MOST_GUESSES:
            self._call_any(caller, core, address, callees)
            core.registers = self._surviving(before.registers, call)
            return True
        after: Optional[Moment] = None
        for callee in callees or [0]:
            core.registers, core.memory = dict(before.registers), before.memory
            results = self._call_one(caller, core, (*path, address), callee)
            if results is not None:
                leaving = Moment(results, core.memory)
                after = join_moments(after, leaving, widens=False) if after else leaving
        core.registers = self._surviving(before.registers, call)
        if after:
            core.registers.update(after.registers)
            core.memory = after.memory
        return after is not None

    def _surviving(self, registers: Registers, call: Call) -> Registers:
        """A division links through another register than $26, and keeps all but a few."""
        convention = self._convention
        if self._facts.listing.at(call.address).result not in (RETURN_ADDRESS, ZERO):
            kept = registers.keys() - convention.division_clobbers
        else:
            kept = registers.keys() & {SP, ZERO, *convention.kept}
        return {it: registers[it] for it in kept if it not in self._facts.flow.global_registers}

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
        address, function = path[-1], self._summaries.get(entry)
        if function and function.does == runtime.STOP:
            return None
        if function and function.does == runtime.RETURN_TWICE:
            core.memory = {
                region: Holdings({}, {(-1 << 40, 1 << 40): ANYTHING}) for region in core.memory
            }
            core.touched.update(core.memory)
        if function and address not in caller.guesses:
            result = library.call_library(core, caller, path, function, entry, self._convention)
            is_division = function.does in (runtime.QUOTIENT, runtime.REMAINDER)
            return {CALLEE_ADDRESS if is_division else RESULT: result}
        if not self._is_followed(caller, address, entry):
            self._skip(caller, core, address)
            return {}

        is_launch = entry == self._kernel and self._facts.graph.is_launch_code(caller.routine.entry)
        arguments = self._arguments(core, entry, is_launch)
        request = _Request(entry, arguments, path if entry in self._allocating else ())
        before = {**core.memory, frame_of(entry): self._stack_arguments(core)}
        effect = self._effect(request, before)
        if not effect:
            return self._call_blurred(caller, core, address, request)
        if is_launch:
            self.launched.add(effect.activation)
        caller.callees.setdefault(address, []).append(effect.activation)
        return _apply(effect, core)

    def _call_any(
        self, caller: Activation, core: Core, address: int, rivals: Sequence[int]
    ) -> None:
        """For a pointer that may hold many functions."""
        given = [(register, core.get(register)) for register in self._convention.arguments]
        arguments = tuple((register, data.blurred(datum)) for register, datum in given)
        followed = (entry for entry in rivals if self._is_followed(caller, address, entry))
        caller.callees[address] = [self._blurred_activation(it, arguments) for it in followed]
        self._skip(caller, core, address)

    def _is_followed(self, caller: Activation, address: int, entry: int) -> bool:
        """Of a callee that is not, this notes what it may do."""
        function = self._summaries.get(entry)
        is_code = self._facts.program.code.holds(entry)
        if is_code and not function and self._may_enter(entry):
            return True
        if function and function.does in runtime.TRANSFERS:
            library.start_unknown(caller, address)
        if entry in self._allocating or not (function or is_code):
            caller.may_allocate.add(address)
        return False

    def _effect(self, request: _Request, before: memory.Memory) -> Optional[_Effect]:
        """None where the call is to be blurred."""
        entry = request.entry
        if entry in self._open or len(self._open) > _DEEPEST_CALL:
            return None
        # A proxy's helper calls another kernel each time.
        is_shared = not self._facts.graph.is_launch_code(entry)
        known = self._effects.setdefault(request, []) if is_shared else []
        for effect in known[::-1]:
            if all(before.get(region, EMPTY) == held for region, held in effect.before.items()):
                return effect
        has_enough = self._ways[entry] >= _FEWEST_WAYS and self.steps > self._spare_until
        if is_shared and has_enough:
            return None
        fresh = self._follow(Activation(self._facts.routines.at(entry)), request, before)
        known.append(fresh)
        return fresh

    def _arguments(self, core: Core, entry: int, is_launch: bool) -> _Arguments:
        """A nested function gets its parent's frame in a spare register."""
        convention, arguments = self._convention, []
        for register, datum in sorted(core.registers.items()):
            if register in convention.arguments:
                # What a proxy has copied byte by byte is still what the host packed.
                if is_launch and data.memories(datum) != {data.LOCAL}:
                    datum = FROM_HOST
            elif register in (SP, *convention.kept) or data.memories(datum) != {data.LOCAL}:
                continue
            if datum in (data.ANY_NUMBER, FROM_HOST) or self._may_use(entry, register):
                arguments.append((register, datum))
        floats = convention.float_arguments
        return (*arguments, *((register, data.ANY_NUMBER) for register in floats))

    def _may_use(self, entry: int, register: int) -> bool:
        """What is passed on to the runtime matters, even if that does not read it."""
        is_passed_on = entry in self._forwarding and register in self._convention.arguments
        return is_passed_on or self._facts.routines.blind_liveness.may_read(entry, register)

    def _stack_arguments(self, core: Core) -> Holdings:
        """They lie from $30 upward, and below what the caller has saved."""
        bottom = data.exact_place(core.get(SP))
        if not bottom:
            return Holdings({}, {(0, 1 << 20): ANYTHING})
        return memory.arguments_at(core.held(bottom.region), bottom.offset)

    def _skip(self, caller: Activation, core: Core, address: int) -> None:
        caller.unseen.add(address)
        core.hand_to_stranger([core.get(register) for register in self._convention.arguments])
        core.doubt_numbers()
        core.forget_statics()

    def _call_blurred(
        self, caller: Activation, core: Core, address: int, request: _Request
    ) -> Registers:
        arguments = tuple((register, data.blurred(datum)) for register, datum in request.arguments)
        activation = self._blurred_activation(request.entry, arguments)
        caller.callees.setdefault(address, []).append(activation)
        if activation not in self._harmless:
            core.hand_to_stranger([datum for _, datum in request.arguments])
            core.doubt_numbers()
            core.forget_statics()
        return {}

    def _blurred_activation(self, entry: int, arguments: _Arguments) -> Activation:
        request = _Request(entry, arguments, ())
        if request not in self._blurred and self._blurred_ways[entry] >= _MOST_BLURRED_WAYS:
            request = _Request(entry, (), ())
        if request not in self._blurred:
            self._blurred_ways[entry] += 1
            self._blurred[request] = Activation(self._facts.routines.at(request.entry))
            self._blurred[request].is_blurred = True
            if request.entry in self._open or len(self._open) > _DEEPEST_CALL:
                self._postponed.append(request)
            else:
                self._follow_blurred(request)
        return self._blurred[request]

    def _follow_blurred(self, request: _Request) -> None:
        activation, frame = self._blurred[request], frame_of(request.entry)
        if not self._may_enter(request.entry):
            activation.unseen.add(request.entry)
            return
        effect = self._follow(activation, request, {frame: Holdings({}, {(0, 1 << 20): ANYTHING})})
        if not effect.is_disturbing and all(it.kind != data.LDM_VARIABLE for it in effect.before):
            self._harmless.add(activation)


def _apply(effect: _Effect, core: Core) -> Optional[Registers]:
    frame = frame_of(effect.activation.routine.entry)
    touched = effect.before.keys() - {frame}
    core.touched |= touched
    if effect.is_disturbing:
        core.doubt_numbers()
    if effect.loses_statics:
        core.forget_statics()
    if not effect.after:
        return None
    changed = {region: effect.after.memory.get(region, EMPTY) for region in touched}
    if any(core.memory.get(region, EMPTY) is not held for region, held in changed.items()):
        core.memory = {**core.memory, **changed}
    return effect.after.registers
