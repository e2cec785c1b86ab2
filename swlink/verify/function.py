"""Check the claims about one function of the old code.

If the entry's claim assumes nothing, each block's claim follows from those before it, and there is
no other way in, then every claim holds in every run. On the way it notes what becomes of each
read-only address.
"""

from typing import Dict, FrozenSet, List, Optional, Set, Tuple

from swlink.elf.relocations import GPREL16, GPRELHIGH, GPRELLOW, LITERAL
from swlink.opcodes import instruction as kinds
from swlink.opcodes.instruction import CALLEE_ADDRESS, GP, RETURN_ADDRESS, ZERO, Instruction
from swlink.verify.claims import ANYTHING, PLAIN, FunctionClaim, Held, State, Unproved
from swlink.verify.gp import PAIR_BYTES, Gp
from swlink.verify.survey import Survey
from swlink.verify.unread import UNREAD, Unread
from swlink.verify.view import View

Origins = FrozenSet[Optional[int]]
_SIGNS = {kinds.ADD: 1, kinds.SUBTRACT: -1}


class Function:
    def __init__(self, view: View, gp: Gp, survey: Survey, unread: Unread, claim: FunctionClaim):
        self._view, self._gp, self._survey, self._unread = view, gp, survey, unread
        self.claim, self._convention = claim, view.machine.convention
        self._before = {block.start: state for block, state in claim.blocks.items()}
        self.words: Set[int] = set().union(*claim.blocks)
        # By instruction: the registers before a call or jump, a load's base, a formed address.
        self.registers: Dict[int, State] = {}
        self.bases: Dict[int, Held] = {}
        self.formed: Dict[int, Optional[int]] = {}
        self.switches: Set[int] = set()
        self.escaped: Set[Optional[int]] = set()
        self.ties: List[Origins] = []
        # Addresses that the checker stops following at a place, or that a callee could see there.
        self.dropped: List[Tuple[int, int, Origins]] = []
        self.shown: List[Tuple[int, int, Origins]] = []
        self._own = survey.part(claim.entry) if claim.entry in view.words else range(0)
        self._check_ways_in()
        start = {ZERO: Held(0)}
        self._follows(start, self._before.get(claim.entry), claim.entry)
        for case in claim.cases:
            self._follows(claim.at_switch or start, self._before.get(case), case)
        for block, state in claim.blocks.items():
            self._check_block(block, {**state, **start})

    def _check_ways_in(self) -> None:
        """Control gets to a word by a branch, by running on, or by an address that is named."""
        view, survey, entry, words = self._view, self._survey, self.claim.entry, self.words
        if not self._own or not all(it in words or view.is_padding(it) for it in self._own):
            raise Unproved("the claims do not cover the function")
        if survey.has_unread_pads or not all(it in view.words for it in words):
            raise Unproved("the exception tables or the claims cannot be read")
        # A caller that has the right gp may skip the pair, which sets nothing else.
        has_pair = view.pairs.get(entry) == entry + 4 and view.at(entry).result == GP
        inner = words - {entry, entry + PAIR_BYTES if has_pair else entry}
        ways = [it for it in words - {entry} if it in survey.held] + list(inner & survey.named)
        for target in inner & survey.sources.keys():
            ways += (
                target for it in survey.sources[target] if it not in words or view.at(it).is_call
            )
        ways += (
            it for it in self._before if it in inner and it - 4 not in words and view.runs_into(it)
        )
        # A switch may go to any entry of its table that is not another function's.
        runs = {id(run): run for it in words & survey.cases.keys() for run in survey.cases[it]}
        labels = {
            it for run in runs.values() for it in run if it in words or not view.is_proper(it)
        }
        ways += labels.difference(self.claim.cases) if self.claim.at_switch else labels
        if ways:
            raise Unproved(f"control may get to {min(ways):#x} in a way that is not claimed")

    def _follows(self, state: State, claimed: Optional[State], address: int) -> None:
        """A claim may forget a number. It may not forget where an address is."""
        if claimed is None:
            raise Unproved(f"there is no claim for {address:#x}")
        for register in state.keys() | claimed.keys():
            known, told = state.get(register, ANYTHING), claimed.get(register, ANYTHING)
            is_weaker = told.number in (None, known.number) and told.is_case <= known.is_case
            if not (is_weaker and told.origins >= known.origins):
                raise Unproved(f"the claim for {address:#x} does not follow")

    def _check_block(self, block: range, state: State) -> None:
        for address in block:
            found = self._view.at(address)
            if found.kind not in kinds.TRANSFERS:
                self._step(address, found, state)
                continue
            self._escape(state.get(found.first, ANYTHING), state.get(found.base, ANYTHING))
            self.registers[address] = dict(state)
            if not found.is_call:
                self._transfer(address, found, state)
                if not found.only_runs_on:
                    return
            elif not self._call(address, found, state):
                return
        self._go_on(block.stop, state)

    def _go_on(self, target: int, state: State) -> None:
        if target in self.words:
            self._follows(state, self._before.get(target), target)
        else:
            self._leave(target, state)

    def _leave(self, onward: int, state: State) -> None:
        """What follows must not read an address."""
        self.dropped += (
            (onward, at, it.origins) for at, it in state.items() if it.origins != PLAIN
        )

    def _transfer(self, address: int, found: Instruction, state: State) -> None:
        if found.result not in (ZERO, GP):
            raise Unproved(f"the code takes its own address at {address:#x}")
        if found.kind in (kinds.BRANCH, kinds.CONDITIONAL):
            _set(state, found.result, Held(address + 4))
            self._go_on(found.target(address), state)
        elif state.get(found.base, ANYTHING).is_case and self.claim.cases:
            self.switches.add(address)
            self._follows(state, self.claim.at_switch, address)
        elif found.kind != kinds.HALT:
            # No label of this function is held anywhere, so only a table or $27 could give one.
            if found.kind == kinds.JUMP and self._survey.callees.get(address) is None:
                entry = self.claim.entry
                body = entry + PAIR_BYTES if entry in self._view.pairs else entry
                if self.claim.cases or not self._unread.holds(body, CALLEE_ADDRESS, UNREAD):
                    raise Unproved(f"the jump at {address:#x} may stay in the function")
            self._leave(address, state)

    def _call(self, address: int, found: Instruction, state: State) -> bool:
        """Whether it may return. Only what the ABI has a callee keep is relied on."""
        survey, convention = self._survey, self._convention
        kept = state.keys() & convention.kept if found.result == RETURN_ADDRESS else set()
        # Callees read and write a global register variable.
        kept -= survey.global_registers.union(survey.unsaved(self._own)) if kept else set()
        if survey.is_division(address):
            kept = state.keys() - convention.division_clobbers
        for register in state.keys() - {ZERO}:
            held = state[register] if register in kept else state.pop(register)
            if held.origins != PLAIN:
                fate = self.shown if register in kept else self.dropped
                fate.append((address, register, held.origins))
        if address in survey.pads:
            self._go_on(survey.pads[address], state)
        rest = range(address + 4, survey.part(address).stop, 4)
        return found.result != RETURN_ADDRESS or not all(map(self._view.is_padding, rest))

    def _escape(self, *values: Held) -> None:
        """Something is done with these that is not followed."""
        for held in values:
            self.escaped |= held.origins

    def _step(self, address: int, found: Instruction, state: State) -> None:
        view, result = self._view, ANYTHING
        first, base = state.get(found.first, ANYTHING), state.get(found.base, ANYTHING)
        reference = view.loads.get(address) or view.others.get(address)
        kind = reference.kind if reference else None
        if reference or address in view.gp_setters:
            self._escape(base)
            # By the ABI, $29 is gp wherever a relocation counts from it.
            is_gp = found.base == GP and kind in (GPRELHIGH, GPRELLOW, GPREL16)
            base = Held(self._gp.at(address) if is_gp else base.number)
        if address in view.gp_setters and found.kind == kinds.OFFSET:
            result = Held(self._gp.at(address))
        elif address in view.loads and found.kind == kinds.LOAD:
            _set(state, GP if found.base == GP else ZERO, Held(self._gp.at(address)))
            result = Held(self._gp.loaded_by(address))
        elif found.kind == kinds.LOAD:
            self.bases[address] = base
        elif found.kind == kinds.STORE:
            self._escape(base, first)
        elif found.kind == kinds.OFFSET:
            result = _plus(base, found.displacement)
        else:
            result = self._compute(found, first, _plus(base, found.displacement), state)
        if reference and (kind == LITERAL or (kind in (GPRELLOW, GPREL16) and not found.width)):
            home = view.symbols.section(reference.symbol)
            if home and home.is_read_only_data:
                self.formed[address] = result.number
                result = Held(result.number, frozenset([address]))
        _set(state, found.result, result)

    def _compute(self, found: Instruction, first: Held, base: Held, state: State) -> Held:
        """An address may have a plain value added or taken away, or be compared with its like."""
        origins = first.origins | base.origins
        if found.kind == kinds.ADD and first.origins == PLAIN:
            result = _sum(base, first.number, found.scale)
        elif found.kind in _SIGNS and found.scale == 1 and base.origins == PLAIN:
            result = _sum(first, base.number, _SIGNS[found.kind])
        elif found.kind == kinds.SELECT:
            self._escape(first)
            return Held(origins=base.origins | state.get(found.third, ANYTHING).origins)
        elif found.kind in (kinds.SUBTRACT, kinds.COMPARE) and None not in origins:
            self.ties.append(origins)
            return ANYTHING
        else:
            for register in found.named_registers:
                if found.kind == kinds.OPAQUE or found.may_read(register):
                    self._escape(state.get(register, ANYTHING))
                if found.may_write(register):
                    state.pop(register, None)
            return ANYTHING
        is_case = (found.kind, found.scale) == (kinds.ADD, 1) and GP in (found.first, found.base)
        return result._replace(is_case=True) if is_case else result


def _set(state: State, register: int, held: Held) -> None:
    if register != ZERO and held is ANYTHING:
        state.pop(register, None)
    elif register != ZERO:
        state[register] = held


def _sum(held: Held, other: Optional[int], scale: int) -> Held:
    return Held(origins=held.origins) if other is None else _plus(held, other * scale)


def _plus(held: Held, distance: int) -> Held:
    if not distance or held is ANYTHING:
        return held
    return Held(None if held.number is None else held.number + distance, held.origins)
