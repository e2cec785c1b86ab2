"""Check the claims about one function of the old code.

If the entry's claim assumes nothing, each block's claim follows from those before it, and there is
no other way in, then every claim holds in every run. On the way it notes what becomes of each
read-only address.
"""

from typing import Dict, List, NamedTuple, Optional, Set

from swlink.elf.relocations import GPREL16, GPRELHIGH, GPRELLOW, LITERAL
from swlink.opcodes import instruction as kinds
from swlink.opcodes.instruction import CALLEE_ADDRESS, GP, RETURN_ADDRESS, ZERO, Instruction
from swlink.verify.claims import (
    ANYTHING,
    PLAIN,
    Content,
    Contents,
    FunctionClaim,
    Origins,
    Unproved,
)
from swlink.verify.gp import PAIR_BYTES, Gp
from swlink.verify.kept import KeptRegisters
from swlink.verify.old_code import OldCode
from swlink.verify.paths import Paths
from swlink.verify.unread import UNTIL_RETURN, Unread
from swlink.verify.ways_in import check_ways_in

_AT_ENTRY = {ZERO: Content(0)}


class Holder(NamedTuple):
    """A register that has a read-only address in it at some word."""

    address: int
    register: int


class CheckedFunction:
    """Making one raises Unproved unless every claim holds."""

    def __init__(
        self,
        claim: FunctionClaim,
        old: OldCode,
        gp: Gp,
        paths: Paths,
        kept: KeptRegisters,
        unread: Unread,
    ) -> None:
        self.claim, self._old, self._gp, self._paths = claim, old, gp, paths
        self._kept, self._unread = kept, unread
        self._claimed = {block.start: contents for block, contents in claim.blocks.items()}
        self.words: Set[int] = set().union(*claim.blocks)
        # By instruction: the registers before a call or jump, a load's base, a formed address.
        self.registers: Dict[int, Contents] = {}
        self.bases: Dict[int, Content] = {}
        self.formed: Dict[int, Optional[int]] = {}
        self.switches: Set[int] = set()
        # The instructions whose address is used in a way that is not followed.
        self.escaped: Set[Optional[int]] = set()
        # By the instruction that forms an address: the loads through it; those whose addresses it
        # is compared with; where it is no longer followed; and where a callee could see it.
        self.readers: Dict[Optional[int], List[int]] = {}
        self.tied: Dict[Optional[int], Set[Optional[int]]] = {}
        self.dropped: Dict[Optional[int], List[Holder]] = {}
        self.shown: Dict[Optional[int], List[Holder]] = {}

        check_ways_in(old, paths, claim, self.words)
        self._require_claim(claim.entry, self._claimed.get(claim.entry), _AT_ENTRY)
        for case in claim.cases:
            self._require_claim(case, self._claimed.get(case), claim.at_switch or _AT_ENTRY)
        for block, contents in claim.blocks.items():
            self._check_block(block, {**contents, **_AT_ENTRY})

    def _require_claim(self, address: int, claimed: Optional[Contents], known: Contents) -> None:
        if claimed is None:
            raise Unproved(f"there is no claim for {address:#x}")
        for register in known.keys() | claimed.keys():
            if not _follows(claimed.get(register, ANYTHING), known.get(register, ANYTHING)):
                raise Unproved(f"the claim for {address:#x} does not follow")

    def _check_block(self, block: range, state: Contents) -> None:
        for address in block:
            instruction = self._old.at(address)
            if instruction.kind not in kinds.TRANSFERS:
                self._step(address, instruction, state)
                continue
            self._escape(state.get(instruction.first, ANYTHING))
            self._escape(state.get(instruction.base, ANYTHING))
            self.registers[address] = dict(state)
            if instruction.is_call:
                self._call(address, instruction, state)
                if self._ends_function(address, instruction):
                    return
            else:
                self._transfer(address, instruction, state)
                if not instruction.only_runs_on:
                    return
        self._go_on(block.stop, state)

    def _go_on(self, target: int, state: Contents) -> None:
        if target in self.words:
            self._require_claim(target, self._claimed.get(target), state)
        else:
            self._leave(target, state)

    def _leave(self, onward: int, state: Contents) -> None:
        for register, content in state.items():
            _note(self.dropped, content.origins, Holder(onward, register))

    def _transfer(self, address: int, instruction: Instruction, state: Contents) -> None:
        if instruction.result not in (ZERO, GP):
            raise Unproved(f"the code takes its own address at {address:#x}")
        if instruction.kind in (kinds.BRANCH, kinds.CONDITIONAL):
            _set(state, instruction.result, Content(address + 4))
            self._go_on(instruction.target(address), state)
        elif state.get(instruction.base, ANYTHING).is_case and self.claim.cases:
            self.switches.add(address)
            self._require_claim(address, self.claim.at_switch, state)
        elif instruction.kind != kinds.HALT:
            if instruction.kind == kinds.JUMP and self._paths.targets.get(address) is None:
                self._require_jump_out(address)
            self._leave(address, state)

    def _require_jump_out(self, address: int) -> None:
        """No label of this function is held anywhere, so only a table or $27 could give one."""
        entry = self.claim.entry
        body = entry + PAIR_BYTES if entry in self._old.pairs else entry
        if self.claim.cases or not self._unread.holds(body, CALLEE_ADDRESS, UNTIL_RETURN):
            raise Unproved(f"the jump at {address:#x} may stay in the function")

    def _call(self, address: int, call: Instruction, state: Contents) -> None:
        """Only what the ABI has every callee keep is still known afterwards."""
        kept = state.keys() & self._old.machine.convention.kept
        if kept:
            kept &= self._kept.private_to(self._paths.part(self.claim.entry))
        for register in state.keys() - {ZERO}:
            if register in kept:
                _note(self.shown, state[register].origins, Holder(address, register))
            else:
                _note(self.dropped, state.pop(register).origins, Holder(address, register))
        if address in self._paths.pads:
            self._go_on(self._paths.pads[address], state)

    def _ends_function(self, address: int, call: Instruction) -> bool:
        """Compilers put nothing after a call that does not return."""
        if self._old.function(address) is None:  # only a size shows where a function ends
            return False
        rest = range(address + 4, self._paths.part(address).stop, 4)
        return call.result == RETURN_ADDRESS and all(map(self._old.is_padding, rest))

    def _escape(self, content: Content) -> None:
        self.escaped |= content.origins

    def _step(self, address: int, instruction: Instruction, state: Contents) -> None:
        old, kind = self._old, instruction.kind
        first, base = state.get(instruction.first, ANYTHING), self._base(address, state)
        result = ANYTHING
        if kind == kinds.OFFSET and address in old.gp_setters:
            result = Content(self._gp.at(address))
        elif kind == kinds.OFFSET:
            result = _plus(base, instruction.displacement)
        elif kind == kinds.LOAD and address in old.loads:
            if instruction.base == GP:
                state[GP] = Content(self._gp.at(address))
            result = Content(self._gp.loaded_by(address))
        elif kind == kinds.LOAD:
            self.bases[address] = base
            for origin in base.origins - PLAIN:
                self.readers.setdefault(origin, []).append(address)
        elif kind == kinds.STORE:
            self._escape(base)
            self._escape(first)
        else:
            result = self._compute(instruction, first, _plus(base, instruction.displacement), state)
        if self._forms_read_only_address(address, instruction):
            self.formed[address] = result.number
            result = Content(result.number, frozenset([address]))
        _set(state, instruction.result, result)

    def _base(self, address: int, state: Contents) -> Content:
        """By the ABI, $29 is gp wherever a relocation counts from it."""
        old, register = self._old, self._old.at(address).base
        base = state.get(register, ANYTHING)
        reference = old.loads.get(address) or old.others.get(address)
        if not reference and address not in old.gp_setters:
            return base
        self._escape(base)
        if reference and register == GP and reference.kind in (GPRELHIGH, GPRELLOW, GPREL16):
            return Content(self._gp.at(address))
        return Content(base.number)

    def _forms_read_only_address(self, address: int, instruction: Instruction) -> bool:
        reference = self._old.loads.get(address) or self._old.others.get(address)
        if not reference:
            return False
        is_low_half = reference.kind in (GPRELLOW, GPREL16) and not instruction.width
        if reference.kind != LITERAL and not is_low_half:
            return False
        home = self._old.symbols.home(reference.symbol)
        return home is not None and home.is_read_only_data

    def _compute(
        self, instruction: Instruction, first: Content, base: Content, state: Contents
    ) -> Content:
        """An address may have a plain value added or taken away, or be compared with its like."""
        kind, scale, origins = instruction.kind, instruction.scale, first.origins | base.origins
        is_case = kind == kinds.ADD and scale == 1 and GP in (instruction.first, instruction.base)
        if kind == kinds.ADD and first.origins == PLAIN:
            return _sum(base, first.number, scale)._replace(is_case=is_case)
        if kind == kinds.ADD and scale == 1 and base.origins == PLAIN:
            return _sum(first, base.number, 1)._replace(is_case=is_case)
        if kind == kinds.SUBTRACT and scale == 1 and base.origins == PLAIN:
            return _sum(first, base.number, -1)
        if kind == kinds.SELECT:
            self._escape(first)
            return Content(origins=base.origins | state.get(instruction.third, ANYTHING).origins)
        if kind in (kinds.SUBTRACT, kinds.COMPARE) and None not in origins:
            for origin in origins:
                self.tied.setdefault(origin, set()).update(origins)
            return ANYTHING
        for register in instruction.named_registers:
            if kind == kinds.OPAQUE or instruction.may_read(register):
                self._escape(state.get(register, ANYTHING))
            if instruction.may_write(register):
                state.pop(register, None)
        return ANYTHING


def _follows(claimed: Content, known: Content) -> bool:
    """A claim may forget a number. It may not forget where an address is."""
    if claimed.number is not None and claimed.number != known.number:
        return False
    if claimed.is_case and not known.is_case:
        return False
    return claimed.origins >= known.origins


def _note(holders: Dict[Optional[int], List[Holder]], origins: Origins, holder: Holder) -> None:
    for origin in origins - PLAIN:
        holders.setdefault(origin, []).append(holder)


def _set(state: Contents, register: int, content: Content) -> None:
    if content == ANYTHING and register != ZERO:
        state.pop(register, None)
    elif register != ZERO:
        state[register] = content


def _sum(content: Content, other: Optional[int], scale: int) -> Content:
    return Content(origins=content.origins) if other is None else _plus(content, other * scale)


def _plus(content: Content, distance: int) -> Content:
    if not distance:
        return content
    return Content(None if content.number is None else content.number + distance, content.origins)
