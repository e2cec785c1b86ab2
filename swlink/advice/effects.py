"""What stores, DMA and the runtime's other calls put into memory."""

from typing import Iterable, Iterator, NamedTuple, Optional, Set

from swlink.advice import targets as to
from swlink.advice.cells import POINTER_BYTES, span_of
from swlink.advice.contexts import Context, Contexts
from swlink.advice.descriptors import Descriptors
from swlink.advice.pointers import Pointers
from swlink.advice.targets import ANY_NUMBER, ANYWHERE, LOCAL, Target
from swlink.analysis import sources
from swlink.analysis.facts import Facts
from swlink.analysis.routines import Call
from swlink.analysis.sources import Value
from swlink.opcodes import runtime
from swlink.opcodes.instruction import DMA, FIRST_FLOAT

_DIRECTIONS = {0: runtime.PUT, 1: runtime.GET}
_MOST_WORDS_APART = 64


class Transfer(NamedTuple):
    """One DMA, whether a call or an instruction makes it."""

    context: Context
    address: int
    # None if it cannot be told.
    direction: Optional[str]
    main: Value
    local: Value
    # For a call. An instruction has these in its descriptor.
    size: Optional[Value] = None
    reply: Optional[Value] = None
    mode: Optional[Value] = None
    descriptor: Optional[Value] = None


def follow_pointers(facts: Facts) -> Pointers:
    pointers = Pointers(facts, Contexts(facts))
    for context in pointers.contexts.all:
        if context.routine.hides_flow:
            pointers.store(context, {ANYWHERE}, None, {ANYWHERE})
        for address, (target, stored) in context.routine.accesses.items():
            if stored and target.source is not sources.FRAME:
                pointers.start(_store, pointers, context, address)
        for number, call in enumerate(pointers.contexts.calls(context)):
            if pointers.contexts.runtime(call) or _is_unseen(pointers, context, call):
                pointers.start(_call, pointers, context, number)
        for address in () if context.routine.is_plain else context.routine.values.unknown_words:
            pointers.start(_unknown_word, pointers, context, address)
        for transfer in transfers(pointers, context):
            pointers.start(_transfer, pointers, transfer)
    pointers.settle()
    return pointers


def transfers(pointers: Pointers, context: Context) -> Iterator[Transfer]:
    facts, routine = pointers.facts, context.routine
    for call in () if context.is_muted else pointers.contexts.calls(context):
        known = pointers.contexts.runtime(call)
        if known and known.does in (runtime.GET, runtime.PUT):
            given = dict(
                zip(
                    known.arguments, map(call.state.__getitem__, facts.machine.convention.arguments)
                )
            )
            yield Transfer(
                context=context,
                address=call.address,
                direction=known.does,
                main=given["main"],
                local=given["local"],
                size=given["bytes"],
                reply=given.get("reply"),
                mode=given.get("mode"),
            )
        elif pointers.contexts.may_run(context, call) & {runtime.GET, runtime.PUT}:
            unknown = sources.UNKNOWN
            yield Transfer(context, call.address, None, main=unknown, local=unknown, size=unknown)
    for address, state in (
        () if context.is_muted or routine.is_plain else routine.values.handed_over.items()
    ):
        found = facts.listing.at(address)
        if found.kind == DMA:
            # No finding rests on the direction, so a spilled descriptor is taken to be intact.
            fields = Descriptors(facts.listing, routine.values, lambda _: None, lambda _: True)
            code = fields.field(state[found.first], facts.machine.descriptor["operation"])
            direction = None if code is None else _DIRECTIONS.get(code)
            ends = state[found.base], state[found.third]
            yield Transfer(context, address, direction, *ends, descriptor=state[found.first])


def _store(pointers: Pointers, context: Context, address: int) -> Iterable[Target]:
    target, value = context.routine.values.accesses[address]
    found, places = (
        pointers.facts.listing.at(address),
        pointers.places(pointers.read(context, target)),
    )
    stored = pointers.read(context, value or sources.UNKNOWN)
    is_in_an_array = not all(place.is_exact for place in places)
    is_float = found.first >= FIRST_FLOAT and found.width <= POINTER_BYTES and is_in_an_array
    if is_float or found.width < POINTER_BYTES:
        stored = {it if it.region == to.NUMBERS else ANY_NUMBER for it in stored}
    pointers.store(context, places, found.width, stored)
    return ()


def _unknown_word(pointers: Pointers, context: Context, address: int) -> Iterable[Target]:
    """It may be an atomic store, through any register that it names."""
    for value in context.routine.values.unknown_words[address]:
        regions = {it.region for it in pointers.read(context, value)}
        pointers.store(
            context, {Target(it) for it in regions if it.memory == LOCAL}, None, {ANYWHERE}
        )
    return ()


def _transfer(pointers: Pointers, transfer: Transfer) -> Iterable[Target]:
    context = transfer.context
    main, local = (
        pointers.places(pointers.read(context, it)) for it in (transfer.main, transfer.local)
    )
    sizes = pointers.read(context, transfer.size) if transfer.size else {ANY_NUMBER}
    if transfer.descriptor:
        fields = Descriptors(
            pointers.facts.listing, context.routine.values, lambda _: None, lambda _: False
        )
        size = fields.field(transfer.descriptor, pointers.facts.machine.descriptor["bytes"])
        sizes = sizes if size is None else {to.number(size)}
    if transfer.direction != runtime.PUT:
        _copy(pointers, context, local, {to.FROM_HOST}, sizes)
    else:
        _copy(pointers, context, main, local, sizes)
    if transfer.reply:
        replies = pointers.places(pointers.read(context, transfer.reply))
        pointers.store(context, {it for it in replies if it.region.is_object}, 4, {ANY_NUMBER})
    return ()


def _copy(
    pointers: Pointers, context: Context, into: Set[Target], source: Set[Target], sizes: Set[Target]
) -> None:
    size = max(to.exact_numbers(sizes), default=None)
    if not sizes:
        return
    is_fixed = LOCAL in to.memories(source) and all(
        it.is_exact for it in (*into, *source) if it.region.is_object
    )
    if size is not None and is_fixed and size <= POINTER_BYTES * _MOST_WORDS_APART:
        for step in map(to.number, range(0, size, POINTER_BYTES)):
            word = pointers.load((to.add(it, step) for it in source), POINTER_BYTES)
            pointers.store(
                context, {to.add(it, step) for it in into}, POINTER_BYTES, word | {ANY_NUMBER}
            )
    else:
        found = {ANY_NUMBER}
        for place in to.in_order(source):
            if place.region.kind != to.STACK or LOCAL in to.memories(into):
                found |= pointers.load([place._replace(is_exact=False)], POINTER_BYTES)
            elif place.is_exact:
                found |= _out_of_a_frame(pointers, place, size)
        pointers.store(context, into, size, found)


def _out_of_a_frame(pointers: Pointers, start: Target, size: Optional[int]) -> Set[Target]:
    """A copy of unknown length that starts with no local pointer is of an array of numbers."""
    first = pointers.stored_in(start.region, span_of(start, POINTER_BYTES))
    if size is None and LOCAL not in to.memories(first):
        return set()
    words = pointers.stored_in(start.region, span_of(start, size))
    return {it for it in words if it.region != to.NUMBERS}


def _is_unseen(pointers: Pointers, context: Context, call: Call) -> bool:
    callees = pointers.contexts.callees(context, call) if call.callees else []
    is_outside = len(callees) < len(call.callees or ())
    # What the runtime's functions do is known only for a call that names one.
    may_write = pointers.contexts.may_run(context, call) & {
        runtime.COPY,
        runtime.FILL,
        runtime.STDIO,
    }
    return is_outside or bool(may_write) or any(it.routine.hides_flow for it in callees)


def _call(pointers: Pointers, context: Context, number: int) -> Iterable[Target]:
    call = pointers.contexts.calls(context)[number]
    known = pointers.contexts.runtime(call)
    if known and known.does in (runtime.COPY, runtime.FILL):
        into, source, sizes = (pointers.argument(context, call, it) for it in range(3))
        source = pointers.places(source) if known.does == runtime.COPY else set()
        _copy(pointers, context, pointers.places(into), source, sizes)
    elif not known or known.does == runtime.STDIO:
        # Code that is not seen may write anything into what it is given.
        for position in range(len(pointers.facts.machine.convention.arguments)):
            given = pointers.argument(context, call, position)
            local = {Target(it.region) for it in given if it.region.memory == LOCAL}
            pointers.store(context, local, None, {ANY_NUMBER if known else ANYWHERE})
    return ()
