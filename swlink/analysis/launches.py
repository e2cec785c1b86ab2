"""Whether the host does nothing with a slave function's address but launch it."""

from typing import Dict, FrozenSet, List, Optional, Set, Tuple

from swlink.analysis.mentions import Mention, Mentions
from swlink.elf import relocations as rela
from swlink.elf.unwind import Pad, landing_pads
from swlink.names.launches import TYPED_LAUNCHER
from swlink.opcodes import instruction as kinds
from swlink.opcodes.instruction import RETURN_ADDRESS, ZERO, Instruction
from swlink.opcodes.runtime import LAUNCH, runtime_function
from swlink.opcodes.table import Convention
from swlink.program.program import Program
from swlink.system.lazy import lazy

_LONGEST_WALK = 20_000
# The host's convention is the same on both chips.
_HOST = Convention()


class Launches:
    def __init__(self, program: Program, mentions: Mentions, takers: range) -> None:
        """`takers` spans the host instructions that take a slave function's address."""
        self._mentions, self._elf, symbols = mentions, program.elf, program.symbols
        self._takers = range(takers.start - _LONGEST_WALK, takers.stop + _LONGEST_WALK)
        launchers = set()
        for index in symbols.containing("athread_"):
            known = runtime_function(symbols.name(index))
            if symbols.name(index).startswith(TYPED_LAUNCHER) or (known and known.does == LAUNCH):
                launchers.add(index)
        # The launcher's symbol, by the address of each call of one.
        self._calls: Dict[int, int] = {}
        for _, table, rows in rela.relocations_naming(program.elf, launchers):
            for row in rows:
                self._calls.update(dict.fromkeys(table.calls(row), table.symbols[row]))

    def launchers(self, mention: Mention) -> Optional[Set[int]]:
        """The symbols of those that get the address as their first argument.

        None if it may also go anywhere else.
        """
        first = self._mentions.instruction(mention.address)
        is_load = mention.kind == rela.LITERAL and first.kind == kinds.LOAD
        if not is_load and (mention.kind, first.kind) != (rela.GPRELLOW, kinds.OFFSET):
            return None
        found: Set[int] = set()
        pending = [(mention.address + 4, frozenset([first.result]))]
        seen: Set[Tuple[int, FrozenSet[int]]] = set(pending)
        while pending:
            address, holders = pending.pop()
            instruction = self._mentions.instruction(address)
            if address in self._calls and _HOST.arguments[0] in holders:
                found.add(self._calls[address])
                holders -= {_HOST.arguments[0]}
            after = _holders_after(instruction, holders)
            if after is None or len(seen) > _LONGEST_WALK:
                return None
            onward = [address + 4] if instruction.only_runs_on or instruction.is_call else []
            if instruction.kind in (kinds.BRANCH, kinds.CONDITIONAL) and not instruction.is_call:
                onward.append(instruction.target(address))
            if after and instruction.is_call:
                if self._pads is None or address not in self._takers:
                    return None
                onward += (pad.address for pad in self._pads if address in pad.calls)
            fresh = {(it, after) for it in onward if after} - seen
            seen |= fresh
            pending += fresh
        return found or None

    @lazy
    def _pads(self) -> Optional[List[Pad]]:
        return landing_pads(self._elf, self._takers)


def _holders_after(found: Instruction, holders: FrozenSet[int]) -> Optional[FrozenSet[int]]:
    """The registers that have the address after an instruction. None if that may use it."""
    if not holders:
        return holders
    if found.kind == kinds.OFFSET and found.base in holders and not found.displacement:
        return holders | {found.result}
    if any(map(found.may_read, holders)):
        return None
    if found.is_call:
        is_passed = found.result != RETURN_ADDRESS or not holders.isdisjoint(_HOST.arguments)
        return None if is_passed else holders.intersection(_HOST.kept)
    if found.kind == kinds.RETURN:
        return frozenset() if holders.isdisjoint(_HOST.results) else None
    if found.kind in (kinds.JUMP, kinds.BRANCH) and found.result == ZERO:
        return holders if found.kind == kinds.BRANCH else None
    return holders if found.kind == kinds.OPAQUE else holders - {found.result}
