"""A routine, summed up: where its jumps go, its frame, its calls, and the doubts about them."""

from bisect import bisect_right
from typing import Dict, Iterator, List, NamedTuple, Optional, Sequence, Set, Tuple

from swlink.analysis import doubts as reasons
from swlink.analysis import sources
from swlink.analysis.doubts import Doubt
from swlink.analysis.flow import PAIR_BYTES, SWITCH, Block, Flow
from swlink.analysis.frames import measure_frame
from swlink.analysis.jumps import is_case, local_targets, numbers
from swlink.analysis.liveness import Liveness
from swlink.analysis.loops import find_loops
from swlink.analysis.plain import NotPlain, Outline
from swlink.analysis.sources import AT_ENTRY, FRAME, LINK, Access, State, Value
from swlink.analysis.values import Values
from swlink.opcodes import instruction as kinds
from swlink.opcodes.instruction import DIVISION_RETURN, GP, RETURN_ADDRESS, SP
from swlink.system.graphs import reachable
from swlink.system.lazy import lazy


class Call(NamedTuple):
    address: int
    # None if the pointer may hold any function.
    callees: Optional[Sequence[int]]
    # How much of the stack the routine holds meanwhile.
    depth: int
    is_tail: bool
    routine: "Routine"
    # The block that goes on into another function, if that is the call.
    block: Optional[int] = None

    @property
    def state(self) -> State:
        """Of a call on no known path, nothing is known."""
        values = self.routine.values
        if self.block is not None:
            return values.after[self.block]
        return values.handed_over.get(self.address) or State({}, {})


class Routine:
    def __init__(self, flow: Flow, liveness: Liveness, entry: int) -> None:
        self._flow, self._liveness, self.entry = flow, liveness, entry
        # The targets of its jumps through a register, and those of SWITCH.
        self.jumps: Dict[int, List[int]] = {}
        self.doubts: List[Doubt] = []
        self.returns: List[int] = []
        # The fixed part, if the frame is variable.
        self.frame = 0
        self.calls: List[Call] = []
        self.is_plain, self.uses_pointers, self._may_loop = False, True, True
        try:
            self._take(Outline(flow, entry))
        except NotPlain:
            self._follow_values()

    def _take(self, plain: Outline) -> None:
        self.is_plain = True
        self.uses_pointers, self._may_loop = plain.uses_pointers, plain.may_loop
        self.frame, self.returns = plain.frame, plain.returns
        self.calls = [Call(at, (callee,), depth, False, self) for at, callee, depth in plain.calls]

    def _follow_values(self) -> None:
        while self._found_more_targets():
            for outdated in ("blocks", "values", "_starts"):
                vars(self).pop(outdated, None)
        self.frame, doubt = measure_frame(self._flow, self.values)
        self.doubts += [doubt] if doubt else []
        self.calls += self._find_calls()
        self.doubts += self._flow_doubts()
        self.calls += self._hidden_calls() if self.hides_flow else ()

    @lazy
    def blocks(self) -> Dict[int, Block]:
        return self._flow.blocks(self.entry, self.jumps)

    @property
    def hides_flow(self) -> bool:
        return any(doubt.reason.hides_flow for doubt in self.doubts)

    @property
    def accesses(self) -> Dict[int, Access]:
        """It may leave out those to the frame."""
        return self.values.accesses if self.uses_pointers else {}

    def block_at(self, address: int) -> Optional[int]:
        start = self._starts[bisect_right(self._starts, address) - 1]
        return start if address in self.blocks[start].addresses else None

    def _holds(self, address: int) -> bool:
        if self.is_plain:
            return address in self._flow.part(self.entry)
        return self.block_at(address) is not None

    def is_label(self, address: int) -> bool:
        """Whether one of its jumps through a register goes there."""
        return any(address in targets for targets in self.jumps.values())

    def loops_around(self, address: int) -> List[Set[int]]:
        """Each is a set of blocks. The outermost comes first."""
        return self._loops.get(self.block_at(address) or 0, []) if self._may_loop else []

    @property
    def parts(self) -> Set[range]:
        starts = [self.entry] if self.is_plain else self.blocks
        return {self._flow.part(start) for start in starts if start != SWITCH}

    @lazy
    def without_exceptions(self) -> Set[int]:
        """The blocks that can run if nothing is thrown."""
        blocks = self.blocks
        return reachable(
            [self.entry], lambda it: set(blocks[it].successors).difference(blocks[it].pads)
        )

    @lazy
    def edit_obstacle(self) -> Optional[Doubt]:
        """Why the values may not hold for every way in which its words can run."""
        flow, entry = self._flow, self.entry
        found = [doubt for doubt in self.doubts if doubt.reason.hides_flow]
        if not self.is_plain:
            found += [Doubt(it, reasons.UNREACHED) for it in self._unreached()]
            found += [Doubt(it, reasons.LABEL_GIVEN_AWAY) for it in self._labels()]
        if flow.marks.pads is None:
            found.append(Doubt(entry, reasons.UNREAD_HANDLERS))
        parts = self.parts
        cases = flow.cases(parts)
        others = (it for it, _ in self._other_jumps(self.register_values)) if cases else ()
        if cases and (cases != self.jumps.get(SWITCH) or not all(map(flow.callee, others))):
            found.append(Doubt(cases[0], reasons.WILD_JUMP))
        for part in parts:
            ways = [(None, it) for it in flow.names(part)] + flow.ways_in(part)
            for source, target in ways:
                if flow.entry(target) != entry and self._holds(target):
                    if not source or not self._holds(source) or flow.at(source).is_call:
                        found.append(Doubt(target, reasons.LABEL_GIVEN_AWAY))
            if part.start != entry and part.start not in flow.marks.cold:
                if not all(map(flow.is_padding, part)):
                    found.append(Doubt(part.start, reasons.LABEL_GIVEN_AWAY))
        return found[0] if found else None

    @lazy
    def values(self) -> Values:
        blocks = self.blocks
        values = Values(self._flow, self._liveness, self.entry, blocks, is_private=True)
        if values.shows_frame or (values.has_spills and self._callee_may_reach_frame(values)):
            return Values(self._flow, self._liveness, self.entry, blocks, is_private=False)
        return values

    @lazy
    def register_values(self) -> Values:
        """Those that rest on no stack slot. An edit uses no others."""
        if self.values.is_private and self.values.has_spills:
            return Values(self._flow, self._liveness, self.entry, self.blocks, is_private=False)
        return self.values

    def _callee_may_reach_frame(self, values: Values) -> bool:
        """Through a register that it should only keep, or by returning twice, as setjmp does."""
        for address, state in values.handed_over.items():
            if self._flow.at(address).is_call:
                pointers = [it for it in self._flow.convention.kept if state[it].source is FRAME]
                may_read = self._liveness.callee_may_read
                if any(may_read(address, it) for it in (RETURN_ADDRESS, *pointers)):
                    return True
        # Code that it branches to with the frame still up shares that frame.
        leaving = (start for start, block in values.blocks.items() if block.tail_calls)
        states = [values.after[start] for start in leaving]
        states += (state for _, state in self._other_jumps(values))
        return any(state[SP] != Value(FRAME) for state in states)

    def _found_more_targets(self) -> bool:
        flow, known = self._flow, self.jumps
        found = {jump: set(targets) for jump, targets in known.items()}
        for address, state in self._jumps_out(self.values):
            targets = local_targets(flow, self.values, address, state)
            operand = state[flow.at(address).base]
            if targets and (len(targets) > 1 or is_case(flow, self.values, operand)):
                found.setdefault(SWITCH, set()).update(targets)
                targets = [SWITCH]
            if targets:
                found.setdefault(address, set()).update(targets)
        if SWITCH in found:
            found[SWITCH].update(flow.cases(self.parts))
        self.jumps = {jump: sorted(targets) for jump, targets in found.items()}
        return self.jumps != known

    def _jumps_out(self, values: Values) -> Iterator[Tuple[int, State]]:
        for address, state in values.handed_over.items():
            found = self._flow.at(address)
            if found.kind in (kinds.JUMP, kinds.RETURN) and not found.is_call:
                yield address, state

    def _other_jumps(self, values: Values) -> Iterator[Tuple[int, State]]:
        """Those that are no return and no switch."""
        for address, state in self._jumps_out(values):
            found = self._flow.at(address)
            if found.kind == kinds.JUMP and not is_case(self._flow, values, state[found.base]):
                yield address, state

    def _depth(self, state: State) -> int:
        leaves = self.values.leaves(state[SP])
        return max(0, *(-it.offset if it.source is FRAME else self.frame for it in leaves))

    def _find_calls(self) -> Iterator[Call]:
        flow, values = self._flow, self.values
        for address, state in values.handed_over.items():
            found = flow.at(address)
            if found.is_call:
                yield Call(address, self._callees(address, state), self._depth(state), False, self)
            elif found.kind != kinds.DMA and self._leaves_routine(address, state):
                yield Call(address, self._callees(address, state), self._depth(state), True, self)
        for start, block in self.blocks.items():
            if block.tail_calls:
                state, last = values.after[start], block.addresses.stop - 4
                callees = list(map(flow.entry, block.tail_calls))
                address = last if start != SWITCH else self.entry
                yield Call(address, callees, self._depth(state), True, self, start)

    def _hidden_calls(self) -> Iterator[Call]:
        """Those on no known path. Nothing is known of their arguments."""
        flow = self._flow
        for part in sorted(self.parts, key=lambda it: it.start):
            for address in (it for it in part if not self.block_at(it)):
                found, callee = flow.at(address), flow.callee(address)
                if found.is_call or (callee and callee not in part) or found.kind == kinds.JUMP:
                    callees = [flow.entry(callee)] if callee else None
                    yield Call(address, callees, 0, not found.is_call, self)

    def _leaves_routine(self, address: int, state: State) -> bool:
        """Whether a jump may be a tail call. It notes the returns and the wild jumps."""
        found = self._flow.at(address)
        operand = state[found.base]
        if local_targets(self._flow, self.values, address, state):
            return False
        leaves = {_last_stored(it) for it in self.values.leaves(operand)}
        is_balanced = Value(FRAME) in self.values.leaves(state[SP])
        is_whole = not any(it.offset or it.source.kind == sources.COMPUTED for it in leaves)
        if leaves <= {LINK, AT_ENTRY[DIVISION_RETURN]} or (
            found.kind == kinds.RETURN and is_whole and not self._labels()
        ):
            self.returns.append(address)
            if not is_balanced and not self.doubts:
                self.doubts.append(Doubt(address, reasons.UNKNOWN_CHANGE))
            return False
        if self._callees(address, state) is None:
            # To stay inside, it needs an address inside: from a relocation, or from $27.
            may_stay = bool(self._labels() or (not is_whole and self._flow.cases(self.parts)))
            may_stay = may_stay or self._liveness.may_read(self._past_pair, kinds.CALLEE_ADDRESS)
            if may_stay or not is_balanced:
                self.doubts.append(Doubt(address, reasons.WILD_JUMP))
        return True

    @property
    def _past_pair(self) -> int:
        after = self.entry + PAIR_BYTES
        return after if self._flow.entry(after) == self.entry else self.entry

    def _callees(self, call: int, state: State) -> Optional[List[int]]:
        found = self._flow.at(call)
        if found.kind == kinds.BRANCH:
            return [self._flow.entry(found.target(call))]
        held = numbers(self.values.leaves(state[found.base]))
        # A weak function that is missing is null, and a call of it could not return.
        return None if held is None else [self._flow.entry(it) for it in held if it]

    def _labels(self) -> List[int]:
        """The addresses inside it that code or data holds."""
        flow, parts = self._flow, self.parts
        found = [label for part in parts for label in flow.labels(part)]
        for address, number in self.values.formed.items():
            # `br $29, .+4` takes its own address only to set gp.
            if number and flow.at(address).result != GP and any(number in it[1:] for it in parts):
                found.append(number)
        return found

    def _unreached(self) -> List[int]:
        own, covered = self._flow.part(self.entry), 0
        for block in self.blocks.values():
            covered += len(block.addresses) if block.addresses.start in own else 0
        words = own if covered < len(own) and own.start == self.entry else ()
        return [it for it in words if not self.block_at(it) and not self._flow.is_padding(it)]

    def _flow_doubts(self) -> Iterator[Doubt]:
        flow, unreached = self._flow, set(self._unreached())
        for address in sorted(unreached):
            # Hand-written code may have further entries.
            word, part = range(address, address + 4), flow.part(address)
            is_entry = flow.names(word) or any(it not in part for it, _ in flow.ways_in(word))
            if is_entry and address in unreached:
                unreached.difference_update(
                    *(it.addresses for it in flow.blocks(address, {}).values())
                )
        if unreached:
            yield Doubt(min(unreached), reasons.UNREACHED)
        if not self.values.is_private and self.calls:
            for label in self._labels():
                if any(map(flow.code.holds, flow.marks.holders.get(label, ()))):
                    yield Doubt(label, reasons.LABEL_GIVEN_AWAY)
        if self.values.unknown_words and not flow.listing.machine.is_recorded:
            yield Doubt(min(self.values.unknown_words), reasons.UNKNOWN_ENCODING)

    @lazy
    def _starts(self) -> List[int]:
        return sorted(self.blocks)

    @lazy
    def _loops(self) -> Dict[int, List[Set[int]]]:
        return find_loops(self.blocks)


def _last_stored(value: Value) -> Value:
    """A saved return address is taken to be intact, even in a frame that others can see."""
    return (
        value.source.inputs[1].plus(value.offset)
        if value.source.kind == sources.RELOADED
        else value
    )


class Routines:
    """Each routine is analysed once, when first asked for."""

    def __init__(self, flow: Flow) -> None:
        self.flow = flow
        self.liveness = Liveness(flow, self._jump_targets)
        # A routine's own analysis cannot wait for that of its callees, so it follows no jump.
        self._blind_liveness = Liveness(flow)
        self._by_entry: Dict[int, Routine] = {}

    def at(self, entry: int) -> Routine:
        if entry not in self._by_entry:
            self._by_entry[entry] = Routine(self.flow, self._blind_liveness, entry)
        return self._by_entry[entry]

    def holding(self, address: int) -> Routine:
        """That of the function in which an address stands. It may not reach that address."""
        start = self.flow.part(address).start
        if start not in self.flow.marks.cold:
            return self.at(start)
        owners = map(self.at, self.flow.marks.cold[start])
        return next((it for it in owners if it.block_at(address)), None) or self.at(start)

    def _jump_targets(self, jump: int) -> Optional[Sequence[int]]:
        routine = self.holding(jump)
        if routine.edit_obstacle or not routine.block_at(jump):
            return None
        return routine.jumps[SWITCH] if jump in routine.jumps else []
