"""Whether the host does nothing with a slave function's address but launch it."""

from typing import Dict, FrozenSet, List, NamedTuple, Optional, Set

from swlink.analysis.gp import GpFinder
from swlink.analysis.mentions import Mention, Mentions
from swlink.elf import relocations as rela
from swlink.elf.image import SHF_EXECINSTR
from swlink.elf.unwind import Pad, landing_pads
from swlink.names.launches import TYPED_LAUNCHER
from swlink.opcodes import instruction as kinds
from swlink.opcodes.instruction import FRAME_POINTER, GP, RETURN_ADDRESS, SP, ZERO, Instruction
from swlink.opcodes.runtime import LAUNCH, runtime_function
from swlink.opcodes.table import Convention
from swlink.program.program import Program

_LONGEST_WALK, _DEEPEST_HELPER, _FARTHEST_LOAD = 20_000, 3, 64
# The host's convention is the same on both chips.
_HOST = Convention()
# A holder is a register, or this plus the displacement of a variable from $15.
_VARIABLE = 1 << 20
# None stands for a launch with no proxy.
Proxies = Set[Optional[int]]


class _Launcher(NamedTuple):
    # The register in which it takes the kernel.
    register: int
    proxies: Proxies


class _OtherUse(Exception):
    pass


class Launches:
    def __init__(
        self, program: Program, mentions: Mentions, gps: GpFinder, proxies: Dict[int, List[int]]
    ) -> None:
        """`proxies` gives the host instructions that take the address of each."""
        self._program, self._at, self._gps = program, mentions.instruction, gps
        self._pads: Dict[int, Optional[List[Pad]]] = {}
        launchers = {}
        for index in program.symbols.containing("athread_"):
            launcher = _as_launcher(program, index, proxies)
            if launcher:
                launchers[index] = launcher
        # By the address of each call of one.
        self._calls: Dict[int, _Launcher] = {}
        for _, table, rows in rela.relocations_naming(program.elf, launchers.keys()):
            for row in rows:
                self._calls.update(dict.fromkeys(table.calls(row), launchers[table.symbols[row]]))

    def proxies(self, mention: Mention) -> Optional[Proxies]:
        """Of the launches that get the address. None if it may also go anywhere else."""
        first = self._at(mention.address)
        if (mention.kind, first.kind) not in (
            (rela.LITERAL, kinds.LOAD),
            (rela.GPRELLOW, kinds.OFFSET),
        ):
            return None
        try:
            return self._follow(mention.address + 4, frozenset([first.result]), depth=0) or None
        except _OtherUse:
            return None

    def _follow(self, start: int, holders: FrozenSet[int], depth: int) -> Proxies:
        has_private_frame = depth > 0 and self._has_private_frame(start)
        proxies: Proxies = set()
        pending = [(start, holders)]
        seen = set(pending)
        while pending:
            address, holders = pending.pop()
            instruction = self._at(address)
            launcher = self._calls.get(address)
            if launcher and launcher.register in holders:
                proxies |= launcher.proxies
                holders -= {launcher.register}
            elif instruction.is_call and not holders.isdisjoint(_HOST.arguments):
                given = holders.intersection(_HOST.arguments)
                proxies |= self._follow(self._helper(address, depth), given, depth + 1)
                holders -= given
            holders = _holders_after(instruction, holders, has_private_frame)
            fresh = {(it, holders) for it in self._onward(address, instruction) if holders} - seen
            seen |= fresh
            pending += fresh
            if len(seen) > _LONGEST_WALK:
                raise _OtherUse
        return proxies

    def _onward(self, address: int, instruction: Instruction) -> List[int]:
        if instruction.is_call:
            return [address + 4, *self._landing_pads(address)]
        onward = [address + 4] if instruction.only_runs_on else []
        if instruction.kind in (kinds.BRANCH, kinds.CONDITIONAL):
            onward.append(instruction.target(address))
        return onward

    def _landing_pads(self, call: int) -> List[int]:
        """Those of a large span are read at once, since each reading passes all the records."""
        span = call >> 20
        if span not in self._pads:
            self._pads[span] = landing_pads(self._program.elf, range(span << 20, span + 1 << 20))
        pads = self._pads[span]
        if pads is None:
            raise _OtherUse
        return [pad.address for pad in pads if call in pad.calls]

    def _helper(self, call: int, depth: int) -> int:
        """The host function that a call goes to, as in `run(slave_add)`."""
        instruction, callee = self._at(call), None
        if instruction.kind == kinds.BRANCH:
            callee = instruction.target(call)
        else:
            callee = self._loaded_before(call, instruction.base)
        home = self._program.elf.holding(callee or 0)
        if not callee or not home or not home.flags & SHF_EXECINSTR or depth == _DEEPEST_HELPER:
            raise _OtherUse
        return callee

    def _loaded_before(self, call: int, register: int) -> Optional[int]:
        """Only a call that names its callee has a hint, and its load is the last one before it."""
        gps = list(self._gps.possible(call))
        for address in range(call - 4, call - 4 * _FARTHEST_LOAD, -4):
            load = self._at(address)
            if load.may_write(register) or not load.only_runs_on:
                is_from_got = load.kind == kinds.LOAD and load.base == GP and len(gps) == 1
                callee = (
                    self._program.got_entry(gps[0] + load.displacement) if is_from_got else None
                )
                hint = self._at(call).displacement
                return callee if callee and not (callee - call - 4 - hint) % (1 << 16) else None
        return None

    def _has_private_frame(self, entry: int) -> bool:
        """As at -O0: $15 is the frame pointer, and no address of a variable is formed."""
        has_frame_pointer = False
        for address in range(entry, entry + _LONGEST_WALK, 4):
            instruction = self._at(address)
            if instruction.kind == kinds.RETURN:
                return has_frame_pointer
            has_frame_pointer |= instruction.result == FRAME_POINTER and instruction.base == SP
            uses_frame = instruction.may_read(SP) or instruction.may_read(FRAME_POINTER)
            if (
                uses_frame
                and not instruction.width
                and instruction.result not in (SP, FRAME_POINTER)
            ):
                return False
        return False


def _as_launcher(
    program: Program, index: int, proxies: Dict[int, List[int]]
) -> Optional[_Launcher]:
    """A project may have an `athread_spawn_tupled` of its own. Ours takes one of our proxies."""
    symbols = program.symbols
    known = runtime_function(symbols.name(index))
    if known and known.does == LAUNCH:
        return _Launcher(_HOST.arguments[known.arguments.index("kernel")], {None})
    if not symbols.name(index).startswith(TYPED_LAUNCHER):
        return None
    body = range(symbols.values[index], symbols.values[index] + symbols.sizes[index])
    own: Proxies = {proxy for proxy, takers in proxies.items() if any(it in body for it in takers)}
    return _Launcher(_HOST.arguments[0], own) if own else None


def _holders_after(
    instruction: Instruction, holders: FrozenSet[int], has_private_frame: bool
) -> FrozenSet[int]:
    """The registers and variables that have the address after an instruction."""
    kind, result = instruction.kind, instruction.result
    if not holders:
        return holders
    if kind == kinds.OFFSET and instruction.base in holders and not instruction.displacement:
        return holders | {result}
    if has_private_frame and instruction.base == FRAME_POINTER and instruction.width:
        variable = _VARIABLE + instruction.displacement
        if kind == kinds.STORE and instruction.first in holders:
            return holders | {variable}
        if kind == kinds.LOAD and variable in holders:
            return holders | {result}
    registers = {holder for holder in holders if holder < _VARIABLE // 2}
    if any(map(instruction.may_read, registers)):
        raise _OtherUse
    if instruction.is_call:
        if result != RETURN_ADDRESS or not holders.isdisjoint(_HOST.arguments):
            raise _OtherUse
        return holders - registers.difference(_HOST.kept)
    if kind == kinds.RETURN and holders.isdisjoint(_HOST.results):
        return frozenset()
    if kind == kinds.RETURN or (kind == kinds.JUMP and result == ZERO):
        raise _OtherUse
    return holders if kind == kinds.OPAQUE else holders - {result}
