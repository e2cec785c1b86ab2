"""Control flow in slave code, as far as the opcode model shows it."""

from itertools import compress, count
from typing import Dict, List, Optional, Tuple

from swlink.opcodes.model import (
    BRANCHES,
    CALLEE_ADDRESS,
    CONDITIONALS,
    JUMPS,
    RETURN_ADDRESS,
    ZERO,
    Instruction,
    Model,
)
from swlink.rewrite.code import Function, SlaveCode


def branches(code: SlaveCode, model: Model) -> List[Tuple[int, Instruction]]:
    """Every direct branch, with its address."""
    forms = [model.formats[name] for name in BRANCHES + CONDITIONALS if name in model.formats]
    # A word's top byte rules most out, and `translate` tests them all at once.
    may_branch = bytes(
        any(top & (form.opcode_mask >> 24) == form.opcode >> 24 for form in forms)
        for top in range(256)
    )
    found = []
    for index in compress(count(), code.words.tobytes()[3::4].translate(may_branch)):
        branch = model.decode(code.words[index])
        if branch and branch.mnemonic in BRANCHES + CONDITIONALS:
            found.append((code.start + 4 * index, branch))
    return found


def is_call(found: Instruction) -> bool:
    return found.mnemonic in BRANCHES + JUMPS and found.ra != ZERO


def is_return(found: Instruction) -> bool:
    if found.mnemonic not in JUMPS or found.ra != ZERO:
        return False
    return found.mnemonic == "ret" or found.rb == RETURN_ADDRESS


def is_switch(found: Instruction) -> bool:
    """An indirect jump that is no call, no return and no tail call."""
    is_jump = found.mnemonic in JUMPS and not is_call(found)
    return is_jump and not is_return(found) and found.rb != CALLEE_ADDRESS


class Flow:
    def __init__(self, code: SlaveCode, model: Model) -> None:
        self._code, self._model = code, model
        self.sources: Dict[int, List[int]] = {}
        for address, branch in branches(code, model):
            self.sources.setdefault(branch.target(address), []).append(address)
        self._cases: Dict[Function, List[int]] = {}

    def successors(self, address: int, found: Optional[Instruction]) -> Optional[List[int]]:
        """Where control goes next, stepping over calls. None where that cannot be told."""
        if found is None or found.mnemonic not in BRANCHES + CONDITIONALS + JUMPS:
            return [address + 4]
        if found.mnemonic in CONDITIONALS:
            return [address + 4, found.target(address)]
        if is_call(found):
            return [address + 4]
        if found.mnemonic in BRANCHES:
            return [found.target(address)]
        if not is_switch(found):
            return []
        function = self._code.function_at(address)
        return self.cases(function) if function else None

    def cases(self, function: Function) -> List[int]:
        """Stands in for the function's jump tables: all its blocks, if it has a switch."""
        if function not in self._cases:
            addresses = range(function.start, function.end - 3, 4)
            decoded = map(self._model.decode, map(self._code.word, addresses))
            has_switch = any(found and is_switch(found) for found in decoded)
            self._cases[function] = list(
                filter(self._starts_block, addresses[1:] if has_switch else ())
            )
        return self._cases[function]

    def may_be_switched_to(self, address: int) -> bool:
        if not self._starts_block(address):
            return False
        function = self._code.function_at(address)
        return function is None or address in self.cases(function)

    def _starts_block(self, address: int) -> bool:
        before = self._model.decode(self._code.word(address - 4))
        transfers = (
            before is not None and before.mnemonic in BRANCHES + JUMPS and not is_call(before)
        )
        return transfers or address in self.sources
