"""Carry some state along every path of a kernel and into its callees, in the order of the run."""

from abc import ABC, abstractmethod
from heapq import heappop, heappush
from typing import Dict, Generic, List, Optional, Tuple, TypeVar

from swlink.advice.run.activation import Activation

_State = TypeVar("_State")
_DEEPEST_CALL = 100


class Walk(ABC, Generic[_State]):
    """None is the state of a path that does not go on."""

    def __init__(self, may_throw: bool) -> None:
        self._may_throw = may_throw
        # What a call leaves when it returns, and when it throws.
        self._outcomes: Dict[Tuple[Activation, _State], Tuple[Optional[_State], _State]] = {}
        # The calls that lead to where the walk is.
        self.calls: List[Tuple[Activation, int]] = []

    @abstractmethod
    def join(self, one: _State, other: _State) -> _State: ...

    @abstractmethod
    def step(self, activation: Activation, address: int, state: _State) -> Optional[_State]:
        """At an instruction that the run has noted. For a call, before the callee."""

    @abstractmethod
    def lose_track(self, address: int, state: _State) -> _State:
        """At a call that matters and cannot be followed, as in recursion."""

    def enters(self, callee: Activation) -> bool:
        """Whether a callee matters."""
        return True

    def cross(self, activation: Activation, block: int, to: int, state: _State) -> Optional[_State]:
        return state

    def leave(self, activation: Activation, block: int, state: _State) -> _State:
        return state

    def through(self, activation: Activation, start: _State) -> Tuple[Optional[_State], _State]:
        key = activation, start
        if key not in self._outcomes:
            self._outcomes[key] = self._follow(activation, start)
        return self._outcomes[key]

    def _either(self, one: Optional[_State], other: Optional[_State]) -> Optional[_State]:
        if one is None or other is None:
            return other if one is None else one
        return one if one == other else self.join(one, other)

    def _with_thrown(self, one: _State, other: _State) -> _State:
        return self.join(one, other) if self._may_throw and one != other else one

    def _follow(self, activation: Activation, start: _State) -> Tuple[Optional[_State], _State]:
        routine = activation.routine
        if not activation.successors:  # its flow is not known
            lost = self.lose_track(routine.entry, start)
            return lost, lost
        order, position = routine.loops.order, routine.loops.position
        returning = set(map(routine.block_at, routine.returns))
        tail_calls = {call.address for call in routine.calls if call.is_tail}
        before: Dict[int, Optional[_State]] = {routine.entry: start}
        pending, leaving, most = [position[routine.entry]], None, start
        while pending:
            block = order[heappop(pending)]
            state, thrown = before[block], None
            for address in activation.events.get(block, ()):
                if state is not None:
                    after, thrown = self._event(activation, address, state)
                    most = self._with_thrown(most, thrown)
                    if address not in tail_calls:
                        state = after
                    elif after is not None:
                        leaving = self._either(leaving, self.leave(activation, block, after))
            if state is not None and block in returning:
                leaving = self._either(leaving, self.leave(activation, block, state))
            for successor in activation.successors.get(block, ()):
                arriving = thrown if successor in routine.blocks[block].pads else state
                if arriving is not None:
                    arriving = self.cross(activation, block, successor, arriving)
                joined = self._either(before.get(successor), arriving)
                if joined != before.get(successor):
                    before[successor] = joined
                    if position[successor] not in pending:
                        heappush(pending, position[successor])
        return leaving, most

    def _event(
        self, activation: Activation, address: int, state: _State
    ) -> Tuple[Optional[_State], _State]:
        stepped = self.step(activation, address, state)
        callees = activation.callees.get(address)
        if stepped is None or not callees:
            return stepped, state if stepped is None else stepped
        has_others = address in activation.unseen or address in activation.library_calls
        after, thrown = stepped if has_others else None, stepped
        self.calls.append((activation, address))
        for callee in callees:
            returned: Optional[_State] = stepped
            if self.enters(callee):
                is_open = any(caller is callee for caller, _ in self.calls)
                if is_open or callee.is_blurred or len(self.calls) > _DEEPEST_CALL:
                    returned = most = self.lose_track(address, stepped)
                else:
                    returned, most = self.through(callee, stepped)
                thrown = self._with_thrown(thrown, most)
            after = self._either(after, returned)
        self.calls.pop()
        return after, thrown
