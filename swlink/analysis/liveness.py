"""Whether the value in a register may still be read, in this function or any other.

Callees are decoded, not trusted. Only a callee that cannot be told is taken to follow the ABI.
"""

from collections import defaultdict
from typing import DefaultDict, Dict, List, Optional, Set, Tuple

from swlink.analysis.flow import Flow
from swlink.opcodes.instruction import (
    ARGUMENTS,
    CALLEE_ADDRESS,
    CALLEE_SAVED,
    DIVISION_ARGUMENTS,
    DIVISION_CLOBBERS,
    GP,
    JUMP,
    OPAQUE,
    RESULT,
    RETURN,
    SP,
    STORE,
    TRANSFERS,
)
from swlink.system.lazy import lazy

PRESERVED = CALLEE_SAVED | {GP, SP}
# A node of the search is an address, or a family plus one of the first two. With the third, the
# search goes on in the callers after a return.
_CASES, _CALLERS, _UPWARD = 1 << 64, 1 << 65, 1
_DEEPEST_CALL = 8


class Liveness:
    def __init__(self, flow: Flow) -> None:
        self._flow = flow
        self._dead: DefaultDict[int, Set[int]] = defaultdict(set)
        self._live: DefaultDict[int, Set[int]] = defaultdict(set)
        self._passes: Dict[Tuple[int, int], bool] = {}

    def may_read(self, start: int, register: int) -> bool:
        """From `start` until the function returns."""
        return self._search(start, register)

    def callee_may_read(self, call: int, register: int) -> bool:
        entered = self._entered(call, register)
        return entered is None or any(self._search(callee, register) for callee in entered)

    def caller_may_read(self, address: int, register: int) -> bool:
        """After the function that holds `address` has returned."""
        return self._search(self._flow.family(address) + _CALLERS + _UPWARD, register)

    def survives(self, call: int, register: int, depth: int = 0) -> bool:
        """Whether the register may hold its old value when the call returns."""
        if call in self._flow.marks.divisions:
            return register not in DIVISION_CLOBBERS
        callee = self._flow.callees.get(call)
        if register in PRESERVED or callee is None:
            return register in PRESERVED
        return depth > _DEEPEST_CALL or self.passes(callee, register, depth + 1)

    def passes(self, entry: int, register: int, depth: int = 0) -> bool:
        """Whether a function may return without having written the register."""
        if (entry, register) not in self._passes:
            self._passes[entry, register] = True  # while it is open, for recursion
            self._passes[entry, register] = self._reaches_return(entry, register, depth)
        return self._passes[entry, register]

    def _reaches_return(self, entry: int, register: int, depth: int) -> bool:
        flow, seen, pending = self._flow, {entry}, [entry]
        while pending:
            address = pending.pop()
            if not flow.code.holds(address) or flow.is_return(address) or flow.is_switch(address):
                return True
            found = flow.at(address)
            if found.may_write(register) and found.kind != OPAQUE:
                continue
            if not found.is_call or self.survives(address, register, depth):
                onward = set(flow.successors(address)) - seen
                seen |= onward
                pending += onward
        return False

    def _search(self, start: int, register: int) -> bool:
        dead, live = self._dead[register], self._live[register]
        if start in dead:
            return False
        came_from: Dict[int, Optional[int]] = {start: None}
        pending = [start]
        while pending:
            node = pending.pop()
            following = None if node in live else self._step(node, register)
            if following is None:
                step: Optional[int] = node
                while step is not None:
                    live.add(step)
                    step = came_from[step]
                return True
            for successor in following:
                if successor not in came_from and successor not in dead:
                    came_from[successor] = node
                    pending.append(successor)
        dead.update(came_from)
        return False

    def _step(self, node: int, register: int) -> Optional[List[int]]:
        """The nodes that the value flows on to, or None if it is read here."""
        flow, upward = self._flow, node & _UPWARD
        address = node - upward
        if address >= _CALLERS:
            return self._after_return(address - _CALLERS, register)
        if address >= _CASES:
            if address - _CASES in flow.wild and register != CALLEE_ADDRESS:
                return None
            return [case + upward for case in flow.cases(address - _CASES)]
        if not flow.code.holds(address):
            return None
        found = flow.at(address)
        is_saved = found.kind == STORE and found.base == SP and register in CALLEE_SAVED
        if found.reads >> register & 1 and not is_saved:
            return None
        if found.writes >> register & 1 and found.kind != OPAQUE:
            return []
        if found.kind not in TRANSFERS:
            return [node + 4]
        onward = [successor + upward for successor in flow.successors(address)]
        if found.is_call:
            entered = self._entered(address, register)
            if entered is None:
                return None
            return entered + onward if self.survives(address, register) else entered
        if found.kind not in (JUMP, RETURN) or onward:
            return onward
        if flow.is_switch(address):
            return [flow.family(address) + _CASES + upward]
        if not flow.is_return(address):
            if register in ARGUMENTS:
                return None
            if register not in PRESERVED:
                return []
        return [flow.family(address) + _CALLERS + upward] if upward else []

    def _entered(self, call: int, register: int) -> Optional[List[int]]:
        """The callee, if it needs a look. None if it is sure to count as a reader."""
        if call in self._flow.marks.divisions:
            return None if register in DIVISION_ARGUMENTS else []
        callee = self._flow.callees.get(call)
        if callee is None:
            return None if register in ARGUMENTS or register == CALLEE_ADDRESS else []
        return [callee] if not callee & 3 else None

    def _after_return(self, family: int, register: int) -> Optional[List[int]]:
        flow = self._flow
        callers = self._callers.get(family, [])
        if register == RESULT or register in CALLEE_SAVED:
            if family in self._taken:
                callers = callers + flow.unknown_calls
            elif not callers:
                return None  # a library's function, for a caller that is not linked yet
        nodes = []
        for call in callers:
            if flow.at(call).is_call:
                nodes += [successor + _UPWARD for successor in flow.successors(call)]
            else:
                nodes.append(flow.family(call) + _CALLERS + _UPWARD)
        return nodes

    @lazy
    def _taken(self) -> Set[int]:
        return set(map(self._flow.family, self._flow.marks.taken & self._flow.entries))

    @lazy
    def _callers(self) -> Dict[int, List[int]]:
        """The calls and tail calls of each family."""
        flow = self._flow
        edges = [*flow.callees.items()]
        edges += [(source, target) for target, each in flow.sources.items() for source in each]
        edges += [(start - 4, start) for start in flow.starts if self._runs_into(start)]
        found: Dict[int, List[int]] = {}
        for source, target in edges:
            if flow.code.holds(target):
                family = flow.family(target)
                if flow.at(source).is_call or flow.family(source) != family:
                    found.setdefault(family, []).append(source)
        return found

    def _runs_into(self, start: int) -> bool:
        flow, address = self._flow, start - 4
        while flow.code.holds(address) and not flow.at(address).writes:
            if not flow.falls_through(address) or address in flow.sources:
                break
            address -= 4
        is_padded_call = flow.code.holds(address) and flow.at(address).result == GP
        return flow.code.holds(address) and flow.falls_through(address) and not is_padded_call
