"""The mistakes in one transfer's ends and lengths. What is not proved either way is unchecked."""

from typing import Callable, Iterator, List, NamedTuple, Optional, Set

from swlink.advice.mistakes import Mistake
from swlink.advice.run import data
from swlink.advice.run.activation import Transfer
from swlink.advice.run.data import EXACT, LOCAL, MAIN, UNKNOWN, Place
from swlink.advice.run.statics import Statics

# What may be left unchecked.
ENDS, REPLY, LENGTH, ROOM, WAIT = "ends", "reply", "length", "room", "wait"
_EXCHANGE = (
    "exchange the two; athread_get and athread_put take the source first, "
    "CRTS_dma_* the destination"
)
_IN_LDM = "declare it __thread_local, or take it from ldm_malloc"
_ON_STACK = (data.FRAME, data.VARIABLE_ARRAY)
_LENGTHS = {"bytes": "length", "block": "block size", "stride": "stride"}


class Buffer(NamedTuple):
    name: str
    size: int
    # Where in it the transfer starts.
    offset: int
    # Variables of different scopes, and temporaries that have no name, may share a place.
    is_in_scope: bool = True

    def is_overrun_by(self, length: int) -> bool:
        return self.offset + length > self.size


class TransferCheck:
    def __init__(
        self,
        transfer: Transfer,
        statics: Statics,
        buffers_at: Callable[[Place], List[Buffer]],
        is_stack_in_ldm: bool,
        trusts_host: bool,
    ) -> None:
        """Without `trusts_host`, the kernel may be none, and its arguments prove nothing."""
        self._operands, self._registers = transfer.operands, transfer.registers
        self._statics, self._buffers_at = statics, buffers_at
        self._is_stack_in_ldm, self._trusts_host = is_stack_in_ldm, trusts_host
        self.sizes = data.numbers(self._operands["bytes"])
        self.unchecked: Set[str] = set()
        checks = (self._ends(), self._reply(), self._lengths(), self._addresses(), self._overrun())
        self.mistakes = [mistake for check in checks for mistake in check]

    def memory(self, role: str) -> str:
        # A function that may be no kernel gets its buffers from a caller that is not at hand.
        if role != "main" and not self._trusts_host and data.HOST in self._places(role):
            return UNKNOWN
        memories = {
            MAIN
            if it.region.kind in _ON_STACK and not self._is_stack_in_ldm
            else data.memory_of(it)
            for it in self._places(role)
        }
        return memories.pop() if len(memories) == 1 else UNKNOWN

    def _places(self, role: str) -> List[Place]:
        return data.targets(self._operands[role])

    def _mistake(self, cause: str, fix: str, *roles: str) -> Mistake:
        return Mistake(cause, fix, [self._registers[it] for it in roles if it in self._registers])

    def _is_surely_main(self, role: str) -> bool:
        places = self._places(role)
        if any(self._statics.is_undefined(place.region) for place in places):
            return False
        return self.memory(role) == MAIN

    def _ends(self) -> Iterator[Mistake]:
        main, local = self.memory("main"), self.memory("local")
        if main == LOCAL and data.memories(self._operands["local"]) == {MAIN}:
            cause = "the ends of a DMA are swapped: {0} is in the LDM, and {1} in main memory"
            yield self._mistake(cause, _EXCHANGE, "main", "local")
        elif main == LOCAL:
            fix = "pass an address in main memory, or copy with memcpy"
            yield self._mistake("the main-memory end of a DMA, {0}, is local", fix, "main")
        elif self._is_surely_main("local"):
            yield self._mistake("the LDM end of a DMA, {0}, is in main memory", _IN_LDM, "local")
        elif main != MAIN or local != LOCAL:
            self.unchecked.add(ENDS)

    def _reply(self) -> Iterator[Mistake]:
        if "reply" not in self._operands:
            return
        if self._is_surely_main("reply"):
            name = "{0}" if "reply" in self._registers else self._static_name("reply")
            cause = f"the reply word of a DMA, {name}, is in main memory"
            yield self._mistake(cause, "declare it __thread_local volatile", "reply")
        elif self.memory("reply") != LOCAL:
            self.unchecked.add(REPLY)

    def _static_name(self, role: str) -> str:
        return self._statics.name(self._places(role)[0].region) or "a pointer"

    def _lengths(self) -> Iterator[Mistake]:
        for role, noun in _LENGTHS.items():
            lengths = data.numbers(self._operands.get(role, 0))
            if lengths and all(length % 4 for length in lengths):
                cause = f"the {noun} of a DMA, {lengths[0]} bytes, is no multiple of 4"
                yield self._mistake(cause, "round it and the buffers up", role)
            elif not lengths or any(length % 4 or length < 0 for length in lengths):
                self.unchecked.add(LENGTH)

    def _addresses(self) -> Iterator[Mistake]:
        """An index, and a pointer of the host's, are taken to keep an address a multiple of 4."""
        for role in ("main", "local"):
            skews = [_skew(place) for place in self._places(role)]
            is_fixed = all(place.spread == EXACT for place in self._places(role))
            if is_fixed and all(skews):
                cause = "a DMA starts at an address in {0} that is no multiple of 4"
                yield self._mistake(cause, "start the transfer at a multiple of 4 bytes", role)
            elif any(skews):
                self.unchecked.add(ENDS)

    def _overrun(self) -> Iterator[Mistake]:
        """Only in mode 0 and in a broadcast is the LDM end as long as the length says."""
        each = [self._buffers_at(place) for place in self._places("local")]
        live = [[buffer for buffer in buffers if buffer.is_in_scope] for buffers in each]
        is_whole_length = self._operands.get("mode", 0) in (0, 1)
        if not (all(live) and self.sizes and is_whole_length and self.memory("local") == LOCAL):
            self.unchecked.add(ROOM)
        elif all(buffer.is_overrun_by(self.sizes[0]) for buffers in live for buffer in buffers):
            name, room, offset, _ = min(map(min, live))
            name = name.replace("{", "{{").replace("}", "}}")
            cause = f"a DMA overruns {name}: {self.sizes[0]} bytes from byte {offset} of {room}"
            fix = "shorten the transfer, or enlarge the buffer"
            yield self._mistake(cause, fix, "local", "bytes")
        else:
            # A symbol in main memory may be a part of more, so passing its end proves nothing.
            in_main = [it for place in self._places("main") for it in self._buffers_at(place)]
            span = self._span_in_main()
            if any(buffer.is_overrun_by(self.sizes[-1]) for buffers in each for buffer in buffers):
                self.unchecked.add(ROOM)
            if any(span is None or buffer.is_overrun_by(span) for buffer in in_main):
                self.unchecked.add(ROOM)

    def _span_in_main(self) -> Optional[int]:
        """A stride is the gap after each block."""
        size = self.sizes[-1]
        block, stride = self._operands.get("block", 0), self._operands.get("stride", 0)
        if not isinstance(block, int) or not isinstance(stride, int):
            return None
        return size + (size - 1) // block * stride if block > 0 else size


def _skew(place: Place) -> int:
    """A frame and a block of the heap start at a multiple of 8."""
    if place.spread != EXACT:
        return 0
    start = place.region.key[0] if place.region.kind in (data.LDM_VARIABLE, data.GLOBAL) else 0
    return (start + place.offset) % 4
