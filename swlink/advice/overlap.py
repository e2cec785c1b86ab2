"""Whether an access may, or surely does, touch the buffer or the reply of a transfer."""

from swlink.advice.run import data
from swlink.advice.run.activation import Touch, Transfer
from swlink.advice.run.data import EXACT, Place
from swlink.opcodes import runtime

# An index may start this far outside its array, as in `a[i + 8]` or `a[i - 8]`.
_NEAR = 64


def buffer_of(transfer: Transfer) -> Place:
    places = data.targets(transfer.operands["local"])
    return places[0] if len(places) == 1 else data.SOME_LOCAL


def use_of_buffer(transfer: Transfer) -> Touch:
    """A put reads it, and a get writes it."""
    is_store = transfer.direction != runtime.PUT
    return Touch(transfer.operands["local"], _length(transfer), is_store)


def conflicts(transfer: Transfer, touch: Touch) -> bool:
    """Only the buffer of a put may be used meanwhile, and only to read."""
    if transfer.direction == runtime.PUT and not touch.is_store:
        return False
    buffers = data.targets(transfer.operands["local"])
    pairs = ((place, buffer) for place in data.targets(touch.target) for buffer in buffers)
    return any(_may_overlap(it, touch.size, buffer, _length(transfer)) for it, buffer in pairs)


def surely_spoils(transfer: Transfer, touch: Touch) -> bool:
    """It reads the buffer of a get, or writes that of a put."""
    if transfer.direction != (runtime.PUT if touch.is_store else runtime.GET):
        return False
    place, buffer = data.exact_place(touch.target), buffer_of(transfer)
    if buffer.spread != EXACT or not starts_in(transfer, touch):
        return False
    is_whole_variable = buffer.offset == 0 and _length(transfer) >= buffer.region.size > 0
    return place is not None or is_whole_variable


def starts_in(transfer: Transfer, touch: Touch) -> bool:
    buffer, (place, *others) = buffer_of(transfer), data.targets(touch.target)
    if others or place.region != buffer.region:
        return False
    if place.spread != EXACT and place.region.kind == data.LDM_VARIABLE:
        return True
    return buffer.offset <= place.offset < buffer.offset + max(_length(transfer), 1)


def may_reach(touch: Touch, word: Place) -> bool:
    return any(_may_overlap(place, touch.size, word, 4) for place in data.targets(touch.target))


def is_near(touch: Touch, word: Place) -> bool:
    """Whether it may reach a word that is not far along a frame."""
    places = data.targets(touch.target)
    is_far = all(
        it.region.kind == data.FRAME and it.spread != EXACT and abs(it.offset - word.offset) > _NEAR
        for it in places
    )
    return not is_far and may_reach(touch, word)


def _length(transfer: Transfer) -> int:
    """0 if it is not known."""
    size = transfer.operands["bytes"]
    return size if isinstance(size, int) and transfer.operands.get("mode", 0) in (0, 1) else 0


def _may_overlap(one: Place, size: int, other: Place, other_size: int) -> bool:
    """A size of 0 is not known."""
    if data.MAIN in (data.memory_of(one), data.memory_of(other)):
        return False
    if not one.region.key or not other.region.key:
        return True
    if one.region != other.region:
        return False
    return not _lies_below(one, size, other) and not _lies_below(other, other_size, one)


def _lies_below(lower: Place, size: int, upper: Place) -> bool:
    """A frame does not show where its variables end, and an index may be negative."""
    return lower.spread == upper.spread == EXACT and 0 < size <= upper.offset - lower.offset
