"""How control leaves a routine, by its values: calls, returns, and jumps that are not followed."""

from typing import Iterator, List, NamedTuple, Optional, Sequence, Set

from swlink.analysis import doubts as reasons
from swlink.analysis import sources
from swlink.analysis.doubts import Doubt
from swlink.analysis.flow import PAIR_BYTES, SWITCH, Flow
from swlink.analysis.jumps import is_case, local_targets, numbers
from swlink.analysis.liveness import Liveness
from swlink.analysis.sources import AT_ENTRY, FRAME, LINK, State, Value
from swlink.analysis.values import Values
from swlink.opcodes import instruction as kinds
from swlink.opcodes.instruction import CALLEE_ADDRESS, DIVISION_RETURN, GP, SP

_LINKS = {LINK, AT_ENTRY[DIVISION_RETURN]}


class Call(NamedTuple):
    address: int
    # None if the pointer may hold any function.
    callees: Optional[Sequence[int]]
    # How much of the stack the routine holds meanwhile.
    depth: int
    is_tail: bool = False


def parts_of(flow: Flow, values: Values) -> Set[range]:
    """The functions, and `.cold` parts, that the routine's blocks lie in."""
    return {flow.part(start) for start in values.blocks if start != SWITCH}


def held_labels(flow: Flow, values: Values) -> List[int]:
    """The addresses inside the routine that code or data holds."""
    parts = parts_of(flow, values)
    labels = [label for part in parts for label in flow.labels(part)]
    for address, number in values.formed.items():
        # `br $29, .+4` takes its own address only to set gp.
        if number and flow.at(address).result != GP and any(number in it[1:] for it in parts):
            labels.append(number)
    return labels


def unreached_words(flow: Flow, values: Values) -> List[int]:
    """Of the routine's own function, but for padding."""
    own = flow.part(values.entry)
    blocks = [block.addresses for block in values.blocks.values() if block.addresses.start in own]
    if own.start != values.entry or sum(map(len, blocks)) >= len(own):
        return []
    return [it for it in sorted(set(own).difference(*blocks)) if not flow.is_padding(it)]


class Exits:
    def __init__(self, flow: Flow, liveness: Liveness, values: Values, frame: int) -> None:
        self._flow, self._liveness, self._values, self._frame = flow, liveness, values, frame
        self._labels = held_labels(flow, values)
        self.calls: List[Call] = []
        self.returns: List[int] = []
        self.doubts: List[Doubt] = []
        for address, state in values.handed_over.items():
            instruction = flow.at(address)
            if instruction.is_call:
                self.calls.append(Call(address, self._callees(address, state), self._depth(state)))
            elif instruction.kind != kinds.DMA:
                self._take_jump(address, state)
        for start, block in values.blocks.items():
            if block.tail_calls:
                address = values.entry if start == SWITCH else block.addresses[-1]
                callees = list(map(flow.entry, block.tail_calls))
                self.calls.append(Call(address, callees, self._depth(values.after[start]), True))
        self.doubts += [*self._unreached_code(), *self._labels_given_away(), *self._unread_words()]
        if any(doubt.reason.hides_flow for doubt in self.doubts):
            self.calls += self._hidden_calls()

    def _depth(self, state: State) -> int:
        leaves = self._values.leaves(state[SP])
        return max(0, *(-it.offset if it.source is FRAME else self._frame for it in leaves))

    def _callees(self, call: int, state: State) -> Optional[List[int]]:
        instruction = self._flow.at(call)
        if instruction.kind == kinds.BRANCH:
            return [self._flow.entry(instruction.target(call))]
        held = numbers(self._values.leaves(state[instruction.base]))
        # A weak function that is missing is null, and a call of it could not return.
        return None if held is None else [self._flow.entry(it) for it in held if it]

    def _take_jump(self, address: int, state: State) -> None:
        """It is a switch, a return, a tail call, or wild."""
        flow, values = self._flow, self._values
        operand = state[flow.at(address).base]
        if flow.marks.tabled_functions and is_case(flow, values, operand):
            self.doubts.append(Doubt(address, reasons.WILD_JUMP))
        elif local_targets(flow, values, address, state):
            return
        is_balanced = Value(FRAME) in values.leaves(state[SP])
        if self._is_return(address, operand):
            self.returns.append(address)
            if not is_balanced:
                self.doubts.append(Doubt(address, reasons.UNKNOWN_CHANGE))
            return
        callees = self._callees(address, state)
        self.calls.append(Call(address, callees, self._depth(state), is_tail=True))
        if callees is None and (not is_balanced or self._may_stay_inside(operand)):
            self.doubts.append(Doubt(address, reasons.WILD_JUMP))

    def _origins(self, operand: Value) -> Set[Value]:
        """A saved return address is taken to be intact."""
        origins = set()
        for leaf in self._values.leaves(operand):
            stored = self._values.stored_in_slot(leaf.source)
            if leaf.source.kind == sources.SURVIVING:
                stored = list(leaf.source.inputs)
            origins.update([it.plus(leaf.offset) for it in stored] or [leaf])
        return origins

    def _is_whole(self, operand: Value) -> bool:
        """Whether it is an address as some other code gave it, with nothing added."""
        origins = self._origins(operand)
        return not any(it.offset or it.source.kind == sources.COMPUTED for it in origins)

    def _is_return(self, address: int, operand: Value) -> bool:
        if self._origins(operand) <= _LINKS:
            return True
        is_marked = self._flow.at(address).kind == kinds.RETURN
        return is_marked and self._is_whole(operand) and not self._labels

    def _may_stay_inside(self, operand: Value) -> bool:
        """For that it needs an address inside: from a relocation, or from $27."""
        flow, entry = self._flow, self._values.entry
        if self._labels or (
            not self._is_whole(operand) and flow.cases(parts_of(flow, self._values))
        ):
            return True
        body = entry + PAIR_BYTES if flow.entry(entry + PAIR_BYTES) == entry else entry
        return self._liveness.may_read(body, CALLEE_ADDRESS)

    def _unreached_code(self) -> Iterator[Doubt]:
        """Hand-written code may have further entries, and what they reach is no doubt."""
        flow, unreached = self._flow, set(unreached_words(self._flow, self._values))
        for address in sorted(unreached):
            word, part = range(address, address + 4), flow.part(address)
            is_entry = flow.names(word) or any(it not in part for it, _ in flow.ways_in(word))
            if is_entry and address in unreached:
                blocks = flow.blocks(address, {}).values()
                unreached.difference_update(*(block.addresses for block in blocks))
        if unreached:
            yield Doubt(min(unreached), reasons.UNREACHED)

    def _labels_given_away(self) -> Iterator[Doubt]:
        """A callee that gets the frame and a label may jump back, as a nested function does."""
        flow = self._flow
        if self._labels and self.calls and self._shows_frame():
            for label in self._labels:
                if any(map(flow.code.holds, flow.marks.holders.get(label, ()))):
                    yield Doubt(label, reasons.LABEL_GIVEN_AWAY)

    def _shows_frame(self) -> bool:
        values, own = self._values, {SP, *self._flow.convention.kept}
        shown = [access.stored for access in values.accesses.values() if access.stored]
        for state in values.handed_over.values():
            shown += (value for register, value in state.items() if register not in own)
        return any(value.source is FRAME for value in shown)

    def _unread_words(self) -> Iterator[Doubt]:
        if self._values.unknown_words and not self._flow.listing.machine.is_recorded:
            yield Doubt(min(self._values.unknown_words), reasons.UNKNOWN_ENCODING)

    def _hidden_calls(self) -> Iterator[Call]:
        """Those on no known path."""
        flow = self._flow
        reached = set().union(*(block.addresses for block in self._values.blocks.values()))
        for part in sorted(parts_of(flow, self._values), key=lambda it: it.start):
            for address in sorted(set(part) - reached):
                instruction, callee = flow.at(address), flow.callee(address)
                leaves_part = callee is not None and callee not in part
                if instruction.is_call or leaves_part or instruction.kind == kinds.JUMP:
                    callees = [flow.entry(callee)] if callee else None
                    yield Call(address, callees, 0, not instruction.is_call)
