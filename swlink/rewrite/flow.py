"""Control flow in slave code, as far as the opcode model shows it."""

from typing import Dict, List, Optional, Set, Tuple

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
    opcodes: Dict[int, Set[int]] = {}
    for mnemonic in BRANCHES + CONDITIONALS:
        form = model.formats.get(mnemonic)
        if form:
            opcodes.setdefault(form.opcode_mask, set()).add(form.opcode)
    found = []
    for mask, wanted in opcodes.items():
        for index in [index for index, word in enumerate(code.words) if word & mask in wanted]:
            branch = model.decode(code.words[index])
            if branch:
                found.append((code.start + 4 * index, branch))
    return found


def is_call(found: Instruction) -> bool:
    return found.mnemonic in BRANCHES + JUMPS and found.ra != ZERO


def is_return(found: Instruction) -> bool:
    if found.mnemonic not in JUMPS or found.ra != ZERO:
        return False
    return found.mnemonic == "ret" or found.rb == RETURN_ADDRESS


class Flow:
    def __init__(self, code: SlaveCode, model: Model) -> None:
        self._code, self._model = code, model
        self.sources: Dict[int, List[int]] = {}
        for address, branch in branches(code, model):
            self.sources.setdefault(branch.target(address), []).append(address)
        self._block_starts: Dict[Function, List[int]] = {}

    def successors(self, address: int, found: Optional[Instruction]) -> Optional[List[int]]:
        """Where control goes next, stepping over calls. None where that cannot be told."""
        if found is None or found.mnemonic not in BRANCHES + CONDITIONALS + JUMPS:
            return [address + 4]
        if found.mnemonic in CONDITIONALS:
            return [address + 4, found.target(address)]
        function = self._code.function_at(address)
        if is_call(found):
            return [] if function and address + 4 == function.end else [address + 4]
        if found.mnemonic in BRANCHES:
            return [found.target(address)]
        if is_return(found) or found.rb == CALLEE_ADDRESS:
            return []
        return self._blocks_of(function) if function else None

    def _blocks_of(self, function: Function) -> List[int]:
        """Stands in for a switch's table: each branch target, and what follows a transfer."""
        if function not in self._block_starts:
            starts = self._block_starts[function] = []
            for address in range(function.start + 4, function.end - 3, 4):
                before = self._model.decode(self._code.word(address - 4))
                transfers = before and before.mnemonic in BRANCHES + JUMPS and not is_call(before)
                if transfers or address in self.sources:
                    starts.append(address)
        return self._block_starts[function]
