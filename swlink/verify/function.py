"""Check the claims about one function of the old code.

If the entry's claim assumes nothing, each block's claim follows from those before it, and there is
no other way in, then every claim holds in every run. On the way it notes what becomes of each
read-only address.
"""

from typing import Dict, FrozenSet, Iterable, List, Optional, Set, Tuple

from swlink.elf.relocations import GPREL16, GPRELHIGH, GPRELLOW, LITERAL
from swlink.opcodes import instruction as kinds
from swlink.opcodes.instruction import CALLEE_ADDRESS, GP, RETURN_ADDRESS, SP, ZERO, Instruction
from swlink.opcodes.prologue import arguments_end
from swlink.system.lazy import lazy
from swlink.verify.claims import ANYTHING, CASE, LINK, PLAIN, FunctionClaim, Held, State, Unproved
from swlink.verify.gp import Gp
from swlink.verify.survey import Survey
from swlink.verify.unread import UNREAD, Unread
from swlink.verify.view import View

Origins = FrozenSet[Optional[int]]


class Function:
    def __init__(self, view: View, gp: Gp, survey: Survey, unread: Unread, claim: FunctionClaim):
        self._view, self._gp, self._survey, self._unread = view, gp, survey, unread
        self.claim, self._convention = claim, view.machine.convention
        self._before = {block.start: state for block, state in claim.blocks.items()}
        self.words: Set[int] = set().union(*claim.blocks)
        # By instruction: the registers before a call or jump, a load's base, a formed address.
        self.registers: Dict[int, Dict[int, Held]] = {}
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
        frame = Held(frame=0) if claim.has_private_slots else ANYTHING
        start = State({ZERO: Held(0), SP: frame, RETURN_ADDRESS: Held(role=LINK)}, {})
        self._follows(start, self._before.get(claim.entry), claim.entry)
        for case in claim.cases:
            self._follows(claim.at_switch or start, self._before.get(case), case)
        for block, state in claim.blocks.items():
            self._check_block(block, State({**state.registers, ZERO: Held(0)}, dict(state.slots)))

    def _check_ways_in(self) -> None:
        """Control gets to a word by a branch, by running on, or by an address that is named."""
        view, survey, entry, words = self._view, self._survey, self.claim.entry, self.words
        if not self._own or not all(it in words or view.is_padding(it) for it in self._own):
            raise Unproved("the claims do not cover the function")
        if survey.has_unread_pads or not all(it in view.words for it in words):
            raise Unproved("the exception tables or the claims cannot be read")
        # A caller that has the right gp may skip the pair, which sets nothing else.
        has_pair = view.pairs.get(entry) == entry + 4 and view.at(entry).result == GP
        inner = words - {entry, entry + 8 * has_pair}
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
        """A claim may forget a number. It may not forget where an address or the frame is."""
        if claimed is None:
            raise Unproved(f"there is no claim for {address:#x}")
        for known, told in zip(state, claimed):
            for place in known.keys() | told.keys():
                one, other = known.get(place, ANYTHING), told.get(place, ANYTHING)
                if one != other and not (
                    other.number in (None, one.number)
                    and other.role in ("", one.role)
                    and other.frame == one.frame
                    and other.origins >= one.origins
                ):
                    raise Unproved(f"the claim for {address:#x} does not follow")

    def _check_block(self, block: range, state: State) -> None:
        for address in block:
            found = self._view.at(address)
            if found.kind not in kinds.TRANSFERS:
                self._step(address, found, state)
                continue
            for register in (found.first, found.base):
                self.escaped |= state.registers.get(register, ANYTHING).origins
            self.registers[address] = dict(state.registers)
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
            self._leave(target, state, is_return=False)

    def _leave(self, onward: int, state: State, is_return: bool) -> None:
        """What follows must not read an address, nor share the frame."""
        self.dropped += (
            (onward, it, held.origins)
            for it, held in state.registers.items()
            if held.origins != PLAIN
        )
        if not is_return:
            self._see(held for offset, held in state.slots.items() if offset >= 0)
            if self.claim.has_private_slots and state.registers.get(SP, ANYTHING).frame != 0:
                raise Unproved(f"the frame is still up at {onward:#x}")

    def _transfer(self, address: int, found: Instruction, state: State) -> None:
        if found.result not in (ZERO, GP):
            raise Unproved(f"the code takes its own address at {address:#x}")
        if found.kind in (kinds.BRANCH, kinds.CONDITIONAL):
            self._set(found.result, Held(address + 4), state)
            self._go_on(found.target(address), state)
        elif state.registers.get(found.base, ANYTHING).role == CASE and self.claim.cases:
            self.switches.add(address)
            self._follows(state, self.claim.at_switch, address)
        elif found.kind != kinds.HALT:
            # No label of this function is held anywhere, so only a table or $27 could give one.
            if found.kind == kinds.JUMP and self._survey.callees.get(address) is None:
                body = self.claim.entry + 8 * (self.claim.entry in self._view.pairs)
                is_link = state.registers.get(found.base, ANYTHING).role == LINK
                if self.claim.cases or not (
                    is_link or self._unread.holds(body, CALLEE_ADDRESS, UNREAD)
                ):
                    raise Unproved(f"the jump at {address:#x} may stay in the function")
            self._leave(address, state, found.kind == kinds.RETURN)

    def _call(self, address: int, found: Instruction, state: State) -> bool:
        """Whether it may return. Only what the ABI has a callee keep is relied on."""
        convention, (registers, slots) = self._convention, state
        is_division = self._survey.is_division(address)
        saved = filter(self._saves, registers.keys() & convention.kept)
        kept = {ZERO, SP, *(saved if found.result == RETURN_ADDRESS else ())}
        kept = registers.keys() - set(convention.division_clobbers) if is_division else kept
        for register, held in list(registers.items()):
            if held.frame is not None and register != SP:
                if register not in kept or not self._unread.by_callee(address, register):
                    self._see([held])
            if held.origins != PLAIN:
                (self.shown if register in kept else self.dropped).append(
                    (address, register, held.origins)
                )
            if register not in kept:
                del registers[register]
        if slots:
            # A callee that uses its return address, as setjmp does, may come back later.
            if not self._unread.by_callee(address, RETURN_ADDRESS):
                raise Unproved(f"the call at {address:#x} may return twice")
            # Arguments lie from $30 upward, so they end below the saved return address.
            bottom, end = registers.get(SP, ANYTHING).frame or 0, self._arguments_end
            links = [it for it, held in slots.items() if held.role == LINK]
            shown = [
                it for it in slots if end is None or not links or it < max(bottom + end, *links)
            ]
            if shown and self._unread.by_callee(address, SP):
                shown = [it for it in shown if it < bottom]
            self._see([slots.pop(it) for it in shown])
        if address in self._survey.pads:
            self._go_on(self._survey.pads[address], state)
        rest = range(address + 4, self._survey.part(address).stop, 4)
        return found.result != RETURN_ADDRESS or not all(map(self._view.is_padding, rest))

    def _saves(self, register: int) -> bool:
        """Callees read and write a global register variable."""
        return register not in self._survey.global_registers.union(self._survey.unsaved(self._own))

    @lazy
    def _arguments_end(self) -> Optional[int]:
        return arguments_end(map(self._view.at, self._own))

    def _see(self, values: Iterable[Held]) -> None:
        """Something is done with these that is not followed."""
        for held in values:
            self.escaped |= held.origins
            if held.frame is not None:
                raise Unproved("the frame is not private")

    def _set(self, register: int, held: Held, state: State) -> None:
        if register != ZERO and held is ANYTHING:
            state.registers.pop(register, None)
        elif register != ZERO:
            state.registers[register] = held

    def _step(self, address: int, found: Instruction, state: State) -> None:
        view, registers = self._view, state.registers
        first, base = registers.get(found.first, ANYTHING), registers.get(found.base, ANYTHING)
        reference = view.loads.get(address) or view.others.get(address)
        kind = reference.kind if reference else None
        if reference or address in view.gp_setters:
            self._see([base])
            # By the ABI, $29 is gp wherever a relocation counts from it.
            is_gp = found.base == GP and kind in (GPRELHIGH, GPRELLOW, GPREL16)
            base = Held(self._gp.at(address) if is_gp else base.number)
        if address in view.gp_setters and found.kind == kinds.OFFSET:
            result = Held(self._gp.at(address))
        elif address in view.loads and found.kind == kinds.LOAD:
            self._set(GP if found.base == GP else ZERO, Held(self._gp.at(address)), state)
            result = Held(self._gp.loaded_by(address))
        elif found.kind in (kinds.LOAD, kinds.STORE):
            result = self._access(address, found, base, state)
        elif found.kind == kinds.OFFSET:
            result = _plus(base, found.displacement)
        else:
            result = self._compute(found, first, _plus(base, found.displacement), state)
        if reference and (kind == LITERAL or (kind in (GPRELLOW, GPREL16) and not found.width)):
            home = view.symbols.section(reference.symbol)
            if home and home.is_read_only_data:
                self.formed[address], result = (
                    result.number,
                    Held(result.number, None, frozenset([address])),
                )
        self._set(found.result, result, state)

    def _access(self, address: int, found: Instruction, base: Held, state: State) -> Held:
        stored = state.registers.get(found.first, ANYTHING)
        self.bases[address] = base
        if base.frame is None or (found.is_block_access and found.width > 8):
            self._see([base, stored] if found.kind == kinds.STORE or base.frame is not None else [])
            return ANYTHING
        offset = base.frame + found.displacement
        offset -= offset % 8 if found.is_block_access else 0
        is_whole = found.width >= 8 and not offset % 8
        touched = [
            it for it in range(offset - offset % 8, offset + found.width, 8) if it in state.slots
        ]
        if found.kind == kinds.LOAD:
            self._see(state.slots[it] for it in touched if not (is_whole and it == offset))
            return state.slots.get(offset, ANYTHING) if is_whole else ANYTHING
        overwritten = [state.slots.pop(it) for it in touched]
        if is_whole and stored.frame is None:
            state.slots[offset] = stored
        else:
            self._see([stored, *overwritten])
        return ANYTHING

    def _compute(self, found: Instruction, first: Held, base: Held, state: State) -> Held:
        """An address may have a plain value added or taken away, or be compared with its like."""
        is_sum = found.kind == kinds.ADD and (found.scale == 1 or first.origins == PLAIN)
        if is_sum and first.number is not None and first.origins == PLAIN:
            result = _plus(base, first.number * found.scale)
        elif (
            (is_sum or found.kind == kinds.SUBTRACT) and found.scale == 1 and base.origins == PLAIN
        ):
            sign = 1 if is_sum else -1
            self._see([base, first._replace(origins=PLAIN)] if base.number is None else [])
            result = (
                Held(origins=first.origins)
                if base.number is None
                else _plus(first, sign * base.number)
            )
        elif is_sum and first.origins == PLAIN:
            self._see([first, base._replace(origins=PLAIN)])
            result = Held(origins=base.origins)
        elif found.kind == kinds.SELECT:
            third = state.registers.get(found.third, ANYTHING)
            self._see([first, base._replace(origins=PLAIN), third._replace(origins=PLAIN)])
            return Held(origins=base.origins | third.origins)
        elif (
            found.kind in (kinds.SUBTRACT, kinds.COMPARE)
            and None not in first.origins | base.origins
        ):
            self.ties.append(first.origins | base.origins)
            return ANYTHING
        else:
            is_opaque = found.kind == kinds.OPAQUE
            used = [it for it in found.named_registers if is_opaque or found.may_read(it)]
            self._see(state.registers.get(it, ANYTHING) for it in used)
            for register in filter(found.may_write, found.named_registers):
                state.registers.pop(register, None)
            return ANYTHING
        is_case = is_sum and found.scale == 1 and GP in (found.first, found.base)
        return result._replace(role=CASE) if is_case else result


def _plus(held: Held, distance: int) -> Held:
    if not distance or held is ANYTHING:
        return held
    number, frame = (None if it is None else it + distance for it in (held.number, held.frame))
    return Held(number, frame, held.origins)
