"""Whether code may read the $27 that it was entered with.

An instruction that the model does not know is taken to read every register that it names.
Floating-point code may have registers of its own, or share the integer ones. Either way, once it
has written its register 27, its own reads of it are harmless; integer reads still count.
"""

from typing import List, Optional, Set

from swlink.opcodes.model import (
    BRANCHES,
    CALLEE_ADDRESS,
    FLOAT_OPERATIONS,
    JUMPS,
    WRITES_RA,
    Instruction,
    Model,
)
from swlink.rewrite.code import SlaveCode
from swlink.rewrite.flow import Flow, is_call

# A state is an address, with this bit set where floating-point code has written register 27.
_FLOAT_WRITTEN = 1


class Liveness:
    def __init__(self, code: SlaveCode, model: Model, flow: Flow) -> None:
        self._code, self._model, self._flow = code, model, flow
        bis = model.formats["bis"]
        self._sources = [form.fields[name] for form in (model.ldl, bis) for name in ("ra", "rb")]
        # One probed operation stands for all those under its major opcode.
        self._major = model.ldi.opcode_mask
        self._float_operations = {
            model.formats[name].opcode & self._major: model.formats[name]
            for name in FLOAT_OPERATIONS
            if name in model.formats
        }
        self._float_operations.pop(bis.opcode & self._major, None)
        self._dead: Set[int] = set()
        self._live: Set[int] = set()
        # Patched code is judged as it was compiled, so that a second look agrees with the first.
        for site in code.sites:
            if model.is_nop(code.word(site.address)):
                self._dead.add(site.address)
                self._live.update(site.calls)

    def may_read(self, start: int) -> bool:
        seen, pending = {start}, [start]
        while pending:
            state = pending.pop()
            if state in self._dead or state & ~_FLOAT_WRITTEN in self._dead:
                continue
            following = self._step(state & ~_FLOAT_WRITTEN, state & _FLOAT_WRITTEN)
            if following is None:
                return True
            for successor in following:
                if successor not in seen:
                    seen.add(successor)
                    pending.append(successor)
        self._dead |= seen
        return False

    def names_as_source(self, word: int, register: int) -> bool:
        return any(field.read(word) == register for field in self._sources)

    def _step(self, address: int, written: int) -> Optional[List[int]]:
        """The states that the entry value of $27 flows on to, or None if it may be read."""
        if address in self._live or not self._code.holds(address):
            return None
        word = self._code.word(address)
        found = self._model.decode(word) or self._as_float_operation(word)
        if found is None:
            return None if self.names_as_source(word, CALLEE_ADDRESS) else [address + 4 + written]
        is_float = found.mnemonic.startswith("f")
        writes_ra = found.mnemonic in WRITES_RA
        if found.rb == CALLEE_ADDRESS and not (written and found.mnemonic in FLOAT_OPERATIONS):
            return None
        if found.ra == CALLEE_ADDRESS and not writes_ra and not (written and is_float):
            return None
        if (found.ra if writes_ra else found.rc) == CALLEE_ADDRESS:
            if not is_float:
                return []
            written = _FLOAT_WRITTEN
        following = self._flow.successors(address, found)
        if following is None or (found.mnemonic in JUMPS and is_call(found)):
            return None
        if found.mnemonic in BRANCHES and is_call(found):
            following = [*following, found.target(address)]
        return [successor + written for successor in following]

    def _as_float_operation(self, word: int) -> Optional[Instruction]:
        form = self._float_operations.get(word & self._major)
        return form.decode(word) if form else None
