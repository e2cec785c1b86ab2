"""Whether any instruction can read the value that a register holds at some place."""

from typing import Dict, Iterable, List, NamedTuple, Optional, Set, Tuple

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
)
from swlink.system.lazy import lazy
from swlink.verify.paths import Paths

KEPT_BY_CALLEES = CALLEE_SAVED | {GP, SP}
_DEEPEST_CALL = 50


class Fate(NamedTuple):
    """What can become of a value from some place on, until the function returns."""

    is_read: bool
    # It may still be there at a return.
    comes_back: bool


class Reads:
    def __init__(self, paths: Paths, direct_calls: Dict[int, int]) -> None:
        """`direct_calls` are the calls that became branches, with their new targets."""
        self._paths, self._view, self._direct = paths, paths.view, direct_calls
        self._fates: Dict[Tuple[int, int], Fate] = {}
        self._answered: List[Tuple[int, int]] = []
        self._above: Dict[Tuple[int, int], bool] = {}

    def fate(self, start: int, register: int, depth: int = 0) -> Fate:
        """A group's first start, negated, stands for all the cases of its switches."""
        if (start, register) not in self._fates:
            # What a recursive call can read, the walk that is under way will find.
            self._fates[start, register], first = Fate(False, True), len(self._answered)
            found = self._walk(start, register, depth)
            if found.is_read:  # then the answers that relied on that do not stand
                for key in self._answered[first:]:
                    del self._fates[key]
                del self._answered[first:]
            else:
                self._answered.append((start, register))
            self._fates[start, register] = found
        return self._fates[start, register]

    def in_call(self, call: int, register: int, depth: int = 0) -> Fate:
        callee = self._direct.get(call, self._paths.callees.get(call))
        if call in self._paths.divisions:
            return Fate(register in DIVISION_ARGUMENTS, register not in DIVISION_CLOBBERS)
        if callee is None:
            return Fate(
                register in ARGUMENTS or register == CALLEE_ADDRESS, register in KEPT_BY_CALLEES
            )
        found = self.fate(callee, register, depth + 1)
        return Fate(found.is_read, found.comes_back or register in KEPT_BY_CALLEES)

    def is_read_by_callers(self, address: int, register: int) -> bool:
        first = self._paths.group(address)[0]
        if (first, register) not in self._above:
            self._above[first, register] = self._climb(first, register)
        return self._above[first, register]

    def _walk(self, start: int, register: int, depth: int) -> Fate:
        paths, view = self._paths, self._view
        # Each with whether a return there is the one that is asked about.
        pending = [(it, True) for it in (paths.cases(-start) if start < 0 else [start])]
        seen = set(pending)
        comes_back = is_read = False
        while pending:
            address, is_own = pending.pop()
            if address not in view.words:
                return Fate(True, True)
            found = view.at(address)
            is_saved = found.kind == STORE and found.base == SP and register in CALLEE_SAVED
            if found.may_read(register) and not is_saved and address not in self._direct:
                return Fate(True, True)
            if found.may_write(register) and found.kind != OPAQUE:
                continue
            onward: Iterable[int] = paths.after(address)
            if found.is_call:
                callee = self._direct.get(address, paths.callees.get(address))
                if callee is not None and depth > _DEEPEST_CALL:
                    # Its own fate would need a deeper recursion, so it is walked right here.
                    is_new = (callee, False) not in seen and address not in paths.divisions
                    seen.add((callee, False))
                    pending += [(callee, False)] * is_new
                else:
                    is_read, survives = self.in_call(address, register, depth)
                    onward = onward if survives else ()
            elif address in self._direct:
                onward = [self._direct[address]]
            elif paths.is_switch(address):
                first = paths.group(address)[0]
                is_read = first in paths.wild and register != CALLEE_ADDRESS
                if start != -first:
                    in_cases = self.fate(-first, register, depth + 1)
                    is_read |= in_cases.is_read
                    comes_back |= is_own and in_cases.comes_back
            elif found.kind in (JUMP, RETURN) and not onward:
                is_return = paths.is_return(address)
                is_read = not is_return and register in ARGUMENTS
                comes_back |= is_own and (is_return or register in KEPT_BY_CALLEES)
            if is_read:
                return Fate(True, True)
            fresh = {(it, is_own) for it in onward} - seen
            seen |= fresh
            pending += fresh
        return Fate(False, comes_back)

    def _climb(self, first: int, register: int) -> bool:
        paths, seen, pending = self._paths, {first}, [first]
        while pending:
            group = pending.pop()
            callers = self._callers.get(group, [])
            if register == RESULT or register in CALLEE_SAVED:
                if group in self._pointed_at:
                    callers = callers + paths.pointer_calls
                elif not callers:
                    return True
            for call in callers:
                fate: Optional[Fate] = Fate(False, True)
                if self._view.at(call).is_call:
                    fate = self.fate(call + 4, register) if paths.runs_on(call) else None
                if fate and fate.is_read:
                    return True
                if fate and fate.comes_back and paths.group(call)[0] not in seen:
                    seen.add(paths.group(call)[0])
                    pending.append(paths.group(call)[0])
        return False

    @lazy
    def _pointed_at(self) -> Set[int]:
        return {self._paths.group(it)[0] for it in self._paths.taken & self._paths.entries}

    @lazy
    def _callers(self) -> Dict[int, List[int]]:
        paths = self._paths
        edges = [(it, target) for target, sources in paths.branches_to.items() for it in sources]
        found: Dict[int, List[int]] = {}
        for source, target in [*paths.callees.items(), *edges]:
            if target in self._view.words:
                first = paths.group(target)[0]
                if self._view.at(source).is_call or paths.group(source)[0] != first:
                    found.setdefault(first, []).append(source)
        return found
