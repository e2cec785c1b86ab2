"""The registers and the memory of one activation, while it is followed."""

from typing import Callable, Dict, List, NamedTuple, Set

from swlink.advice.run import data, memory
from swlink.advice.run.arithmetic import plus
from swlink.advice.run.data import (
    ANY_NUMBER,
    ANYTHING,
    EXACT,
    LOCAL,
    LOCAL_OBJECTS,
    MAIN,
    Datum,
    Lanes,
    Place,
    Pointer,
    Region,
)
from swlink.advice.run.memory import EMPTY, Memory
from swlink.advice.run.statics import Statics

Registers = Dict[int, Datum]
_LONGEST_EXACT_COPY = 512


class Moment(NamedTuple):
    """A register that is missing may hold anything."""

    registers: Registers
    memory: Memory


class Leftovers:
    """The pointers that any launch may leave for a later one, in an LDM variable or in main memory.

    The host has no LDM pointers, so main memory holds one only if slave code has put it there.
    """

    def __init__(self) -> None:
        self._left: Dict[Region, Pointer] = {}
        self._read: Dict[Region, List[Place]] = {}
        self.has_missed_a_pointer = False

    def leave(self, region: Region, datum: Datum) -> None:
        if isinstance(datum, Pointer):
            places = map(data.blurred_place, data.targets(datum))
            self._left[region] = data.merged(self._places(region), places)

    def read(self, region: Region) -> List[Place]:
        self._read.setdefault(region, self._places(region))
        return self._places(region)

    def were_read_too_soon(self) -> bool:
        """Then the run must be made again. Numbers from the host alone are not worth that."""
        late = [self._places(it) for it, seen in self._read.items() if seen != self._places(it)]
        self._read = {}
        return any(self.has_missed_a_pointer or places != [data.HOST] for places in late)

    def _places(self, region: Region) -> List[Place]:
        return list(self._left[region].places) if region in self._left else []


class Surroundings(NamedTuple):
    """What all the cores of a run share."""

    statics: Statics
    leftovers: Leftovers
    layouts: Callable[[Region], memory.Layout]
    # What was last doubted, so that a deep chain of frames is not doubted again at each call.
    doubted: Memory


class Core:
    def __init__(self, start: Moment, shared: Surroundings) -> None:
        self.registers, self.memory = start
        self.statics, self._leftovers, self._layouts, self._doubted = shared
        # The regions that it has read or written, and whether it may have written others.
        self.touched: Set[Region] = set()
        self.is_disturbing = self.loses_statics = False

    def get(self, register: int) -> Datum:
        return self.registers.get(register, ANYTHING)

    def as_address(self, datum: Datum) -> Datum:
        """A number that is used as one. A small one, or an int made of a pointer, is of the LDM."""
        if isinstance(datum, Pointer):
            return datum
        if isinstance(datum, Lanes):
            return self.as_address(datum.values[0])
        bits = data.as_bits(datum)
        if bits.address and not bits.shift and data.memories(bits.address) == {LOCAL}:
            return bits.address
        if bits.known != data.ALL_BITS:
            self._leftovers.has_missed_a_pointer = True
            return ANYTHING
        if 0 < bits.ones < 1 << 18:
            return Pointer((self.statics.in_ldm(bits.ones),))
        return self.statics.at(bits.ones)

    def load(self, target: Datum, width: int) -> Datum:
        if width > 8:
            lanes = [self.load(plus(target, offset), 8) for offset in range(0, width, 8)]
            is_uniform = len(set(lanes)) == 1 and lanes[0] in _UNIFORM
            return lanes[0] if is_uniform else Lanes(tuple(lanes))
        places = data.targets(target)
        if len(places) == 1:
            return self._load(places[0], width)
        return data.join_all(self._load(place, width) for place in places)

    def load_argument(self, reference: Datum) -> Datum:
        """An int that Fortran passes."""
        target = self.as_address(reference)
        place = data.exact_place(target)
        literal = self.statics.literal(place) if place else None
        return self.load(target, 4) if literal is None else literal

    def store(self, target: Datum, width: int, datum: Datum) -> None:
        if width > 8:
            for offset, lane in zip(range(0, width, 8), _lanes(datum, width // 8)):
                self.store(plus(target, offset), 8, lane)
            return
        datum = datum.values[0] if isinstance(datum, Lanes) else datum
        places = data.targets(target)
        for place in places:
            if place.spread == EXACT and place.region.kind in LOCAL_OBJECTS:
                # One ldm_malloc in a loop makes many blocks.
                is_certain = len(places) == 1 and place.region.kind != data.BLOCK
                held = memory.store(self.held(place.region), place, width, datum, is_certain)
                self._put(place.region, held, datum if width == 8 else ANY_NUMBER)
            else:
                self._scatter(place, datum if width == 8 else ANY_NUMBER)

    def fill(self, target: Datum, size: Datum, datum: Datum) -> None:
        place = data.exact_place(target)
        if place and place.region.kind in LOCAL_OBJECTS and isinstance(size, int) and size > 0:
            if place.region.kind != data.BLOCK:
                self._put(
                    place.region, memory.fill(self.held(place.region), place, size, datum), datum
                )
                return
        for place in data.targets(target):
            self._scatter(place, datum)

    def copy(self, target: Datum, source: Datum, size: Datum) -> None:
        places = data.exact_place(target), data.exact_place(source)
        is_aligned = all(place and place.offset % 8 == 0 for place in places)
        if (
            is_aligned
            and isinstance(size, int)
            and 0 < size <= _LONGEST_EXACT_COPY
            and size % 4 == 0
        ):
            steps = [(offset, min(8, size - offset)) for offset in range(0, size, 8)]
            words = [self.load(plus(source, offset), width) for offset, width in steps]
            for (offset, width), word in zip(steps, words):
                self.store(plus(target, offset), width, word)
        else:
            words = [self._any_word(place, size) for place in data.targets(source)]
            self.fill(target, size, data.join_all([*words, ANY_NUMBER]))

    def watch_reply(self, reply: Datum) -> None:
        self.store(reply, 4, ANY_NUMBER)
        place = data.exact_place(reply)
        if place and place.region.kind in LOCAL_OBJECTS:
            held = self.held(place.region)
            self._put(
                place.region, held._replace(replies=held.replies | {place.offset}), ANY_NUMBER
            )

    def doubt_numbers(self) -> None:
        self.is_disturbing = True
        for region, held in self.memory.items():
            if self._doubted.get(region) is not held:
                self._doubted[region] = memory.with_doubts(held)
        self.memory = {region: self._doubted[region] for region in self.memory}

    def forget_statics(self) -> None:
        self.loses_statics = True
        self.memory = {it: held for it, held in self.memory.items() if it.kind != data.LDM_VARIABLE}

    def forget_all(self) -> None:
        """At a setjmp, which may return again after any store."""
        anything = memory.Holdings({}, {(-1 << 40, 1 << 40): ANYTHING})
        self.memory = dict.fromkeys(self.memory, anything)
        self.touched.update(self.memory)

    def hand_to_stranger(self, given: List[Datum], may_store: Datum = ANYTHING) -> None:
        """Code that is not followed may write into what it is given."""
        for datum in given:
            for place in data.targets(datum):
                if place.region.kind in LOCAL_OBJECTS:
                    held = memory.scatter(self.held(place.region), place, may_store, memory.Layout)
                    self.memory = {**self.memory, place.region: held}

    def held(self, region: Region) -> memory.Holdings:
        self.touched.add(region)
        return self.memory.get(region, EMPTY)

    def _put(self, region: Region, held: memory.Holdings, datum: Datum) -> None:
        self.memory = {**self.memory, region: held}
        if region.kind == data.LDM_VARIABLE:
            self._leftovers.leave(region, datum)

    def _load(self, place: Place, width: int) -> Datum:
        region = place.region
        if region.kind in LOCAL_OBJECTS:
            datum = memory.load(self.held(region), place, width, lambda: self._layouts(region))
            return self._with_earlier(region, datum)
        constant = self.statics.constant(place, width) if region.kind == data.GLOBAL else None
        if constant is not None:
            return constant
        if width < 8:
            return ANY_NUMBER
        if data.memory_of(place) != MAIN:
            return ANYTHING
        local = self._leftovers.read(data.HOST.region)
        if region.kind == data.GLOBAL:
            first = self.statics.first_pointers(region)
            local = local + [it for it in first if data.memory_of(it) == LOCAL]
        return data.merged([data.HOST], local) if local else data.FROM_HOST

    def _with_earlier(self, region: Region, datum: Datum) -> Datum:
        if not isinstance(datum, Pointer) or data.EARLIER not in datum.places:
            return datum
        earlier = [*self.statics.first_pointers(region), *self._leftovers.read(region)]
        places = [place for place in datum.places if place != data.EARLIER] + earlier
        if {data.NULL, data.NUMBER}.issuperset(places):
            return ANY_NUMBER
        return data.merged([data.NUMBER], places)

    def _any_word(self, place: Place, size: Datum) -> Datum:
        """In a frame, a copy of unknown length is taken to be of one array."""
        if place.region.kind == data.FRAME and place.spread == EXACT and isinstance(size, int):
            return data.join_all(memory.words_within(self.held(place.region), place.offset, size))
        return self._load(place._replace(spread=max(place.spread, data.UPWARD)), 8)

    def _scatter(self, place: Place, datum: Datum) -> None:
        region = place.region
        if region.kind in LOCAL_OBJECTS:
            held = memory.scatter(self.held(region), place, datum, lambda: self._layouts(region))
            self._put(region, held, datum)
        elif data.memory_of(place) != MAIN:
            self.doubt_numbers()
        elif isinstance(datum, Pointer) and LOCAL in data.memories(datum):
            self._leftovers.leave(data.HOST.region, datum)


_UNIFORM = (0, ANY_NUMBER, data.FROM_HOST, ANYTHING)


def _lanes(datum: Datum, count: int) -> List[Datum]:
    if isinstance(datum, Lanes):
        return [*datum.values, *[ANY_NUMBER] * count][:count]
    return [datum] * count if datum in _UNIFORM else [datum, *[ANY_NUMBER] * (count - 1)]
