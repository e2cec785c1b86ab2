"""Prove that nothing reads a register from some place on.

A promise about one word needs promises about those that follow it. If all of them hold, no run can
break the first, however long it is. So each is checked once, and there is nothing to iterate.
"""

from typing import Callable, Dict, List, NamedTuple, Optional, Sequence, Set

from swlink.opcodes import instruction as kinds
from swlink.opcodes.instruction import CALLEE_ADDRESS, RETURN_ADDRESS, SP, ZERO, Instruction
from swlink.verify.kept import KeptRegisters
from swlink.verify.old_code import OldCode
from swlink.verify.paths import Paths

# How long the register stays unread.
UNTIL_OVERWRITTEN = "until it is written, which is before the function returns"
UNTIL_RETURN = "until it is written, or the function returns"
FOR_EVER = "until it is written, in the callers too"


class Promise(NamedTuple):
    address: int
    how_long: str


class _Broken(Exception):
    """The register may be read."""


class Unread:
    def __init__(
        self,
        old: OldCode,
        paths: Paths,
        kept: KeptRegisters,
        overwrites: Callable[[int, int], bool],
        new_targets: Dict[int, int],
        cases_of: Callable[[int], Optional[Sequence[int]]],
    ) -> None:
        """`new_targets` are of the calls that became branches. `overwrites` is only a claim.

        `cases_of` gives a jump's proved targets: none for a tail call, None if it is not proved.
        """
        self._old, self._paths, self._kept = old, paths, kept
        self._overwrites, self._new_targets, self._cases_of = overwrites, new_targets, cases_of
        self._convention = old.machine.convention
        self._proved: Dict[int, Set[Promise]] = {}

    def holds(self, start: int, register: int, how_long: str) -> bool:
        if register in self._convention.kept and register in self._kept.shared:
            return False
        proved = self._proved.setdefault(register, set())
        pending = [Promise(start, how_long)]
        seen = set(pending)
        while pending:
            promise = pending.pop()
            if promise in proved:
                continue
            try:
                needed = self._needs(promise, register)
            except _Broken:
                return False
            for other in needed:
                if other not in seen:
                    seen.add(other)
                    pending.append(other)
        proved |= seen
        return True

    def by_callee(self, call: int, register: int) -> bool:
        callee = self._target(call)
        if callee is None:
            return not self._stranger_may_read(call, register)
        return self.holds(callee, register, UNTIL_RETURN)

    def _needs(self, promise: Promise, register: int) -> List[Promise]:
        address, how_long = promise
        if address not in self._old.addresses:
            raise _Broken
        instruction = self._old.at(address)
        if self._reads(address, instruction, register):
            raise _Broken
        if instruction.may_write(register) and instruction.kind != kinds.OPAQUE:
            return []
        if instruction.kind not in kinds.TRANSFERS:
            return [Promise(address + 4, how_long)]
        if instruction.kind == kinds.HALT:
            return []
        if instruction.is_call:
            return self._across_call(promise, register)
        target = self._target(address)
        if target is not None and instruction.kind == kinds.CONDITIONAL:
            return [Promise(target, how_long), Promise(address + 4, how_long)]
        if target is not None:
            return [Promise(target, how_long)]
        if instruction.kind == kinds.JUMP:
            return self._across_jump(promise, register)
        return self._across_return(promise, register)

    def _reads(self, address: int, instruction: Instruction, register: int) -> bool:
        """By the ABI, what is saved for the caller is only restored, and a link only returns."""
        if not instruction.may_read(register) or address in self._new_targets:
            return False
        if register == RETURN_ADDRESS and instruction.kind == kinds.RETURN:
            return False
        is_the_callers = register == RETURN_ADDRESS or register in self._convention.kept
        return not (is_the_callers and instruction.kind == kinds.STORE and instruction.base == SP)

    def _target(self, address: int) -> Optional[int]:
        return self._new_targets.get(address, self._paths.targets.get(address))

    def _stranger_may_read(self, call: int, register: int) -> bool:
        """A callee that cannot be told has only the ABI to go by, if it is called by the ABI."""
        if self._old.at(call).result not in (RETURN_ADDRESS, ZERO):
            return True
        arguments = (*self._convention.arguments, *self._convention.float_arguments)
        return register in arguments or register in (CALLEE_ADDRESS, SP)

    def _across_call(self, promise: Promise, register: int) -> List[Promise]:
        call, how_long = promise
        callee = self._target(call)
        is_kept = register == SP or register in self._convention.kept
        afterwards = [Promise(call + 4, how_long)]
        if call in self._paths.pads:
            afterwards.append(Promise(self._paths.pads[call], how_long))
        if callee is None:
            if self._stranger_may_read(call, register):
                raise _Broken
            return afterwards if is_kept else []
        # If the claim is false, this promise breaks at the callee's return.
        if not is_kept and self._overwrites(callee, register):
            return [Promise(callee, UNTIL_OVERWRITTEN)]
        return [Promise(callee, UNTIL_RETURN), *afterwards]

    def _across_jump(self, promise: Promise, register: int) -> List[Promise]:
        cases = self._cases_of(promise.address)
        if cases:
            return [Promise(case, promise.how_long) for case in cases]
        if cases is None or self._stranger_may_read(promise.address, register):
            raise _Broken
        return self._across_return(promise, register)

    def _across_return(self, promise: Promise, register: int) -> List[Promise]:
        if promise.how_long == UNTIL_RETURN:
            return []
        # Any caller, the host too, may use the first result and expects the kept registers back.
        is_expected = register == kinds.RESULT or register in self._convention.kept
        if promise.how_long == UNTIL_OVERWRITTEN or is_expected:
            raise _Broken
        return [Promise(call + 4, FOR_EVER) for call in self._callers(promise.address, register)]

    def _callers(self, address: int, register: int) -> List[int]:
        """A return goes back after a call of this function, or of one that goes on into it."""
        old, paths = self._old, self._paths
        parts, calls = [paths.part(address)], []
        for part in parts:
            sources = [source for word in part for source in paths.sources.get(word, ())]
            # A caller that cannot tell its callee has only the ABI's results to go by.
            if register in self._convention.results and part.start in paths.held:
                sources += paths.pointer_calls
            if old.runs_into(part.start):
                sources.append(part.start - 4)
            for source in sources:
                if old.at(source).is_call:
                    calls.append(source)
                elif paths.part(source) not in parts:
                    parts.append(paths.part(source))
        return calls
