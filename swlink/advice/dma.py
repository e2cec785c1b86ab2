"""The mistakes in a DMA that are proved. What cannot be decided is counted, and is none."""

from itertools import chain
from typing import Dict, Iterator, List, NamedTuple, Optional, Set

from swlink.advice import targets as to
from swlink.advice.buffers import Buffer, buffers_at
from swlink.advice.descriptors import Descriptors
from swlink.advice.effects import Transfer, transfers
from swlink.advice.feasible import Feasible
from swlink.advice.origins import Origins
from swlink.advice.pointers import Pointers
from swlink.advice.targets import LOCAL, MAIN, UNKNOWN, Target
from swlink.analysis import sources
from swlink.analysis.sources import Value
from swlink.program.program import UNDEFINED_DATA

_EXCHANGE = (
    "exchange the two; athread_get and athread_put take the source first, "
    "CRTS_dma_* the destination"
)
_IN_LDM = "declare it __thread_local, or take it from ldm_malloc"
# What may be left unchecked.
ENDS, REPLY, LENGTH, ROOM = "ends", "reply", "length", "room"


class Mistake(NamedTuple):
    cause: str
    fix: str
    # The call that leads to it, if it is in a helper.
    caller: Optional[int] = None
    # Whether it rests on what a variable holds, which may change together with a flag.
    is_stored: bool = False


class Checked(NamedTuple):
    """A transfer in all its contexts."""

    address: int
    direction: Optional[str]
    # The memory at each end, and the lengths, if they are known.
    main: str
    local: str
    sizes: List[int]
    mistakes: List[Mistake]
    unchecked: List[str]
    kernels: List[int]


def check_transfers(
    pointers: Pointers, origins: Origins, presumed: Set[int], is_stack_in_ldm: bool
) -> List[Checked]:
    """`presumed` are the kernels that may be none, so that their arguments prove nothing."""
    feasible = Feasible(pointers)
    by_address: Dict[int, List[_Check]] = {}
    for context in pointers.contexts.all:
        for transfer in transfers(pointers, context):
            by_address.setdefault(transfer.address, []).append(
                _Check(pointers, origins, transfer, presumed, is_stack_in_ldm)
            )
    found = []
    for address, every in sorted(by_address.items()):
        running = [it for it in every if feasible.can_run(it.transfer.context, address)]
        checks = running or every
        mistakes = {}
        for check in running:
            for it in check.mistakes():
                if feasible.is_unguarded(check.transfer.context, address, it.caller, it.is_stored):
                    mistakes[it.cause, it.caller] = it
                else:
                    check.unchecked.add(ENDS)
        ends = [
            {check.memory(getattr(check.transfer, end)) for check in checks}
            for end in ("main", "local")
        ]
        found.append(
            Checked(
                address=address,
                direction=checks[0].transfer.direction,
                main=ends[0].pop() if len(ends[0]) == 1 else UNKNOWN,
                local=ends[1].pop() if len(ends[1]) == 1 else UNKNOWN,
                sizes=sorted({size for it in checks for size in it.sizes})
                if all(it.sizes for it in checks)
                else [],
                mistakes=list(mistakes.values()),
                unchecked=sorted(set().union(*(it.unchecked for it in running)))
                if running
                else [ENDS],
                kernels=sorted({kernel for it in checks for kernel in it.transfer.context.kernels}),
            )
        )
    return found


class _Check:
    def __init__(
        self,
        pointers: Pointers,
        origins: Origins,
        transfer: Transfer,
        presumed: Set[int],
        is_stack_in_ldm: bool,
    ):
        self._pointers, self._origins, self.transfer = pointers, origins, transfer
        self._context, self._program = transfer.context, pointers.facts.program
        self._trusts_host = bool(set(self._context.kernels) - presumed)
        self._is_stack_in_ldm = is_stack_in_ldm
        self.unchecked: Set[str] = set()
        self._fields = Descriptors(
            pointers.facts.listing,
            self._context.routine.values,
            self._number,
            lambda reload: pointers.is_intact(self._context, reload),
        )
        self.sizes = self._numbers(transfer.size, "bytes")

    def memory(self, value: Value) -> str:
        places = self._places(value)
        stacked = {it for it in places if it.region.kind in (to.STACK, to.VARIABLE_STACK)}
        if stacked and not self._is_stack_in_ldm:
            places = places - stacked | {to.FROM_HOST}
        memories = to.memories(places)
        return memories.pop() if len(memories) == 1 else UNKNOWN

    def mistakes(self) -> Iterator[Mistake]:
        for found in (self._ends(), self._reply(), self._alignment(), self._overrun()):
            yield from found

    def _mistake(self, cause: str, fix: str, *values: Optional[Value]) -> Mistake:
        """`values` are those at fault."""
        context, size = self._context, self.transfer.size
        calls = [self._origins.passed_at(context, it) for it in values if it]
        # A length cannot be traced through a narrow slot, where -O0 keeps an int.
        if (
            size
            and size in values
            and size.number is None
            and not self._pointers.contexts.is_start(context)
        ):
            calls += (call.address for _, call in context.callers)
        is_stored = any(map(self._is_stored, filter(None, values)))
        return Mistake(cause, fix, next(filter(None, calls), None), is_stored)

    def _is_stored(self, value: Value) -> bool:
        source = value.source
        # A 32-bit length is extended on its way.
        if (
            source.kind == sources.COMPUTED
            and self._pointers.facts.listing.at(source.address).is_narrow
        ):
            return any(map(self._is_stored, source.inputs))
        return source.kind == sources.LOADED and self.memory(source.inputs[0]) != MAIN

    def _places(self, value: Value) -> Set[Target]:
        return self._pointers.places(set(self._pointers.of(self._context, value)))

    def _number(self, value: Value) -> Optional[int]:
        numbers = to.exact_numbers(self._pointers.of(self._context, value))
        return numbers[0] if len(numbers) == 1 else None

    def _numbers(self, value: Optional[Value], field: str) -> List[int]:
        """From the call's argument, or else from the instruction's descriptor."""
        descriptor = self.transfer.descriptor
        if descriptor:
            found = self._fields.field(descriptor, self._pointers.facts.machine.descriptor[field])
            return [] if found is None else [found]
        return to.exact_numbers(self._pointers.of(self._context, value)) if value else [0]

    def _is_surely_main(self, value: Value) -> bool:
        def is_sure(target: Target) -> bool:
            home = self._program.elf.holding(target.region.start)
            is_foreign = (
                target.region.kind == to.GLOBAL and home is not None and home.name == UNDEFINED_DATA
            )
            return not is_foreign and (self._trusts_host or target.region.kind != to.HOST)

        return self.memory(value) == MAIN and all(map(is_sure, self._places(value)))

    def _name(self, value: Value) -> str:
        return self._origins.name(self._context, value)

    def _ends(self) -> Iterator[Mistake]:
        main, local = self.transfer.main, self.transfer.local
        memories = self.memory(main), self.memory(local)
        if memories == (LOCAL, MAIN):
            cause = f"{self._name(main)} is in the LDM, and {self._name(local)} in main memory"
            found = self._mistake(f"the ends are swapped: {cause}", _EXCHANGE, main, local)
            # One end that is surely wrong is enough.
            yield found._replace(is_stored=self._is_stored(main))
        elif memories[0] == LOCAL:
            yield self._mistake(
                f"the main-memory end, {self._name(main)}, is local",
                "pass an address in main memory, or copy with memcpy",
                main,
            )
        elif self._is_surely_main(local):
            yield self._mistake(
                f"the LDM end, {self._name(local)}, is in main memory", _IN_LDM, local
            )
        elif memories != (MAIN, LOCAL):
            self.unchecked.add(ENDS)

    def _reply(self) -> Iterator[Mistake]:
        reply = self.transfer.reply
        if self.transfer.descriptor:
            # The descriptor has room only for the low bits of its address.
            field = self._pointers.facts.machine.descriptor["reply"]
            low = self._numbers(None, "reply")
            formed = {
                it
                for it in self._context.routine.values.formed.values()
                if it and not self._program.ldm.holds(it)
            }
            cut = [
                it
                for it in formed
                if low == [it % (1 << field.width)] and low != [0] and self._fields.has_used(it)
            ]
            reply = Value(sources.NUMBER, cut[0]) if cut else None
            self.unchecked.update([] if low else [REPLY])
        if reply and self._is_surely_main(reply):
            yield self._mistake(
                f"the reply word, {self._name(reply)}, is in main memory",
                "declare it __thread_local volatile",
                reply,
            )
        elif reply and self.memory(reply) != LOCAL:
            self.unchecked.add(REPLY)

    def _alignment(self) -> Iterator[Mistake]:
        if self.sizes and all(size % 4 for size in self.sizes):
            yield self._mistake(
                f"the length, {self.sizes[0]} bytes, is no multiple of 4",
                "round it and the buffers up",
                self.transfer.size,
            )
        if not self.sizes or any(size % 4 or size < 0 for size in self.sizes):
            self.unchecked.add(LENGTH)
        for end in (self.transfer.main, self.transfer.local):
            places = self._places(end)
            # A frame and a block of the heap start at a multiple of 8.
            starts = [
                it.region.start if it.region.kind in (to.LDM, to.GLOBAL) else 0 for it in places
            ]
            skews = [(start + (it.offset or 0)) % 4 for start, it in zip(starts, places)]
            if places and all(it.is_exact and it.region.is_object for it in places) and all(skews):
                yield self._mistake(
                    f"the address of {self._name(end)} is no multiple of 4",
                    "start the transfer at a multiple of 4 bytes",
                    end,
                )
            elif any(skew for skew, it in zip(skews, places) if it.is_exact) or (
                end.offset % 4 and to.FROM_HOST in places
            ):
                self.unchecked.add(ENDS)

    def _overrun(self) -> Iterator[Mistake]:
        """Only in mode 0 is the LDM end as long as the length says."""
        local, size = self.transfer.local, self.transfer.size
        each = self._buffers(local)
        live = [[it for it in buffers if it.is_in_scope] for buffers in each]
        is_known = live and all(live) and self.sizes and self.memory(local) == LOCAL
        if not is_known or self._numbers(self.transfer.mode, "mode") != [0]:
            self.unchecked.add(ROOM)
        elif all(it.is_overrun_by(self.sizes[0]) for it in chain(*live)):
            name, room, offset, _ = min(chain(*live))
            cause = (
                f"the transfer overruns {name}: {self.sizes[0]} bytes from byte {offset} of {room}"
            )
            yield self._mistake(cause, "shorten the transfer, or enlarge the buffer", local, size)
        # A symbol in main memory may be a part of more, so passing its end proves nothing.
        elif any(
            it.is_overrun_by(self.sizes[-1])
            for it in chain(*each, *self._buffers(self.transfer.main))
        ):
            self.unchecked.add(ROOM)

    def _buffers(self, end: Value) -> List[List[Buffer]]:
        """For each place that it may point to."""
        return [
            buffers_at(self._pointers, self._origins, self.transfer, it) for it in self._places(end)
        ]
