"""Prove that nothing reads a register from some place on.

A promise about one word needs promises about those that follow it. If all of them hold, no run can
break the first, however long it is. So each is checked once, and there is nothing to iterate.
"""

from typing import Callable, Dict, List, Optional, Sequence, Set, Tuple

from swlink.opcodes import instruction as kinds
from swlink.opcodes.instruction import CALLEE_ADDRESS, RETURN_ADDRESS, SP
from swlink.system.lazy import lazy
from swlink.verify.survey import Survey
from swlink.verify.view import View

# It is not read, and is written before the function returns; it is not read until then; or ever.
OVERWRITTEN, UNREAD, DEAD = "overwritten", "unread", "dead"
Promise = Tuple[int, str]


class Unread:
    def __init__(
        self,
        view: View,
        survey: Survey,
        overwrites: Callable[[int, int], bool],
        branches: Dict[int, int],
        jumps: Callable[[int], Optional[Sequence[int]]] = lambda _: None,
    ) -> None:
        """`branches` are the calls that became branches. `jumps` gives a jump's proved targets."""
        self._view, self._survey, self._convention = view, survey, view.machine.convention
        self._overwrites, self._branches, self._jumps = overwrites, branches, jumps
        self._kept: Dict[int, Set[Promise]] = {}

    def holds(self, start: int, register: int, level: str) -> bool:
        if register in self._convention.kept and register in self._survey.global_registers:
            return False
        kept, pending = self._kept.setdefault(register, set()), [(start, level)]
        seen = set(pending)
        while pending:
            promise = pending.pop()
            needed = [] if promise in kept else self._needs(*promise, register)
            if needed is None:
                return False
            pending += set(needed) - seen
            seen.update(needed)
        kept |= seen
        return True

    def by_callee(self, call: int, register: int) -> bool:
        entered = self._entered(call, register, UNREAD)
        return entered is not None and all(self.holds(it, register, UNREAD) for it, _ in entered)

    def _needs(self, address: int, level: str, register: int) -> Optional[List[Promise]]:
        """None if the promise is broken here."""
        if address not in self._view.words:
            return None
        found = self._view.at(address)
        # By the ABI, a register that is saved for the caller is only restored.
        is_callers = register == RETURN_ADDRESS or register in self._convention.kept
        is_saved = is_callers and (found.kind, found.base) == (kinds.STORE, SP)
        is_return = (found.kind, register) == (kinds.RETURN, RETURN_ADDRESS)
        if found.may_read(register) and not (is_saved or is_return or address in self._branches):
            return None
        if (found.may_write(register) and found.kind != kinds.OPAQUE) or found.kind == kinds.HALT:
            return []
        if found.kind not in kinds.TRANSFERS:
            return [(address + 4, level)]
        if found.is_call:
            return self._across_call(address, level, register)
        target = self._branches.get(address, self._survey.callees.get(address))
        if target is not None:
            return [(target, level), *[(address + 4, level)] * found.only_runs_on]
        if found.kind == kinds.JUMP:
            cases = self._jumps(address)
            if cases is None or cases:
                return cases and [(it, level) for it in cases]  # type: ignore[return-value]
            if self._entered(address, register, level) is None:
                return None
        return (
            {OVERWRITTEN: None, UNREAD: []}[level]
            if level != DEAD
            else self._callers(address, register)
        )

    def _entered(self, call: int, register: int, level: str) -> Optional[List[Promise]]:
        """A division, and a callee that cannot be told, read only their arguments."""
        convention = self._convention
        callee = self._branches.get(call, self._survey.callees.get(call))
        if self._survey.is_division(call):
            return None if register in convention.division_arguments else []
        given = (*convention.arguments, *convention.float_arguments, CALLEE_ADDRESS, SP)
        return [(callee, level)] if callee is not None else None if register in given else []

    def _across_call(self, call: int, level: str, register: int) -> Optional[List[Promise]]:
        callee = self._branches.get(call, self._survey.callees.get(call))
        if self._survey.is_division(call):
            is_lost = register in self._convention.division_clobbers
        else:
            is_kept = register == SP or register in self._convention.kept
            is_lost = not is_kept and (callee is None or self._overwrites(callee, register))
        entered = self._entered(call, register, OVERWRITTEN if is_lost else UNREAD)
        after = [] if is_lost else [call + 4, self._survey.pads.get(call, call + 4)]
        return None if entered is None else entered + [(it, level) for it in after]

    def _callers(self, address: int, register: int) -> Optional[List[Promise]]:
        """A return goes back after a call of this function, or of one that goes on into it."""
        view, survey = self._view, self._survey
        if register == kinds.RESULT or register in self._convention.kept:
            return None
        parts, found = [survey.part(address)], []
        for part in parts:
            sources = [source for word in part for source in survey.sources.get(word, ())]
            if register in self._convention.results and part.start in survey.held:
                sources += self._pointer_calls
            for source in sources + [part.start - 4] * view.runs_into(part.start):
                if view.at(source).is_call:
                    found.append((source + 4, DEAD))
                elif survey.part(source) not in parts:
                    parts.append(survey.part(source))
        return found

    @lazy
    def _pointer_calls(self) -> List[int]:
        jumps = self._view.where(lambda it: it.kind == kinds.JUMP)
        return [it for it in jumps if self._survey.callees.get(it) is None]
