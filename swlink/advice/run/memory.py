"""What the local memory holds at one point of a run. No change alters an earlier state.

A store to one known place replaces what was there. An indexed store stays in its variable, but a
frame does not show where its variables end. So:

- A number anywhere in the region is doubted. It still shows a DMA's direction, but it decides no
  branch, bounds no heap and proves no mistake.
- Where the store puts a pointer, or starts at one, any pointer in the frame may be replaced.
- Else only those near it, or in an unbroken run of words from there. The rest are taken for spills.

An indexed load reaches as far.
"""

from typing import (
    Callable,
    Container,
    Dict,
    FrozenSet,
    Iterator,
    List,
    NamedTuple,
    Optional,
    Sequence,
    Tuple,
)

from swlink.advice.run import data
from swlink.advice.run.arithmetic import field, with_field
from swlink.advice.run.data import ANY_NUMBER, EXACT, Datum, Halves, Place, Pointer, Region, join

# Words are kept in pages, so that a store into a large frame copies little.
_PAGE, _NEAR = 256, 32
_KEPT_FOR_CALLER = Pointer((data.SAVED,))
_MAY_BE_DATA = frozenset((data.HOST, data.ANYWHERE, data.SAVED))
Page = Dict[int, Datum]
# Bytes from one offset to another, or onward from one.
Span = Tuple[int, Optional[int]]


class Layout(NamedTuple):
    """What debug information shows of a frame."""

    scalar_words: Container[int] = ()
    arrays_and_structs: Sequence[range] = ()


class Holdings(NamedTuple):
    """Of one region."""

    pages: Dict[int, Page]
    # What copies and indexed stores have put where no word is kept by itself.
    spans: Dict[Span, Datum]
    # The offsets of the words that transfers add to.
    replies: FrozenSet[int] = frozenset()

    def word(self, offset: int) -> Optional[Datum]:
        return self.pages.get(offset // _PAGE, {}).get(offset)

    def words(self) -> Iterator[Tuple[int, Datum]]:
        for page in self.pages.values():
            yield from page.items()

    def with_words(self, changes: Dict[int, Optional[Datum]]) -> "Holdings":
        """None removes one."""
        pages = dict(self.pages)
        for number in {offset // _PAGE for offset in changes}:
            pages[number] = dict(pages.get(number, ()))
        for offset, datum in changes.items():
            if datum is None:
                pages[offset // _PAGE].pop(offset, None)
            else:
                pages[offset // _PAGE][offset] = datum
        return Holdings(pages, self.spans, self.replies)


Memory = Dict[Region, Holdings]
EMPTY = Holdings({}, {})


def load(held: Holdings, place: Place, width: int, layout: Callable[[], Layout]) -> Datum:
    """At most 8 bytes."""
    if place.spread != EXACT:
        return _any_element(held, place, layout) if width == 8 else ANY_NUMBER
    skew = place.offset % 8
    word = _word_at(held, place.region, place.offset - skew)
    if place.offset in held.replies and not (width == 8 and isinstance(word, Pointer)):
        return data.Count(place, 0)
    if width == 8:
        return data.ANYTHING if skew else word
    half = data.halves(word).high if skew >= 4 else data.halves(word).low
    return half if width == 4 else field(half, 8 * (skew % 4), 8 * width)


def store(held: Holdings, place: Place, width: int, datum: Datum, is_certain: bool) -> Holdings:
    """At most 8 bytes, at one exact place. Unless it is certain, the store may go elsewhere."""
    skew = place.offset % 8
    offset = place.offset - skew
    if width < 8 or not is_certain:
        old = _word_at(held, place.region, offset)
        if width < 8:
            datum = _with_narrow(old, skew, width, datum)
        if not is_certain:
            datum = join(old, datum)
    return held.with_words({offset: datum})


def fill(held: Holdings, place: Place, size: int, datum: Datum) -> Holdings:
    """Every word of some bytes at one exact place gets the datum."""
    start, stop = place.offset, place.offset + size
    changes: Dict[int, Optional[Datum]] = {
        offset: None for offset, _ in held.words() if start <= offset < stop
    }
    # An int may share a word with either end.
    for edge in (start, stop):
        if edge % 8:
            old = data.halves(_word_at(held, place.region, edge - edge % 8))
            is_start = edge == start
            kept = Halves(old.low, ANY_NUMBER) if is_start else Halves(ANY_NUMBER, old.high)
            changes[edge - edge % 8] = kept if edge % 4 == 0 and size >= 4 else ANY_NUMBER
    spans = {
        span: value
        for span, value in held.spans.items()
        if span[1] is None or not start <= span[0] <= span[1] <= stop
    }
    spans[start, stop] = datum
    return held.with_words(changes)._replace(spans=spans)


def scatter(held: Holdings, place: Place, datum: Datum, layout: Callable[[], Layout]) -> Holdings:
    """The datum goes somewhere in the variable at a place."""
    changes: Dict[int, Optional[Datum]] = {}
    for offset, word in held.words():
        if not isinstance(word, Pointer) and data.doubted(word) != word:
            if _may_share_a_variable(place, offset, layout()):
                changes[offset] = data.doubted(word)
    if isinstance(datum, Pointer):
        words = _neighbours(held, place)
        if _is_a_pointer(datum) or (
            datum == data.FROM_HOST and _holds_pointers(held, place, layout)
        ):
            words += [(offset, word) for offset, word in held.words() if _is_a_pointer(word)]
        for offset, word in words:
            if _may_share_a_variable(place, offset, layout()):
                changes[offset] = _beside(word, datum)
    # What a memset has left is doubted like any other number.
    spans = {span: data.doubted(value) for span, value in held.spans.items()}
    span = place.offset, None
    if place.spread == data.AROUND:
        span = place.offset - _NEAR, None
    spans[span] = join(spans.get(span, ANY_NUMBER), datum)
    if spans != held.spans:
        held = held._replace(spans=spans)
    return held.with_words(changes) if changes else held


def with_doubts(held: Holdings) -> Holdings:
    """After a store that may have gone anywhere."""
    changes: Dict[int, Optional[Datum]] = {
        offset: data.doubted(word)
        for page in held.pages.values()
        for offset, word in page.items()
        if not isinstance(word, Pointer) and word != ANY_NUMBER and data.doubted(word) != word
    }
    spans = {span: data.doubted(datum) for span, datum in held.spans.items()}
    if not changes and spans == held.spans:
        return held
    return held.with_words(changes)._replace(spans=spans)


def words_within(held: Holdings, start: int, size: int) -> List[Datum]:
    inside = [word for offset, word in sorted(held.words()) if start <= offset < start + size]
    for (first, last), datum in held.spans.items():
        if first < start + size and start < (first + _NEAR if last is None else last):
            inside.append(datum)
    return [datum for datum in inside if datum != _KEPT_FOR_CALLER]


def arguments_at(held: Holdings, bottom: int) -> Holdings:
    """A callee's frame, as a caller with its $30 at `bottom` leaves it."""
    words: Dict[int, Optional[Datum]] = {}
    size = 0
    while size < _PAGE or held.word(bottom + size) is not None:
        if held.word(bottom + size) == _KEPT_FOR_CALLER:
            break
        words[size] = held.word(bottom + size)
        size += 8
    spans: Dict[Span, Datum] = {}
    for (start, stop), datum in held.spans.items():
        if size and stop is not None and start < bottom + size and bottom < stop:
            spans[max(start - bottom, 0), stop - bottom] = datum
    return Holdings({}, spans).with_words({at: it for at, it in words.items() if it is not None})


def join_memory(old: Memory, new: Memory, widens: bool) -> Memory:
    """`old` itself if nothing is new."""
    changed = {}
    for region in old.keys() | new.keys() if old is not new else ():
        one, other = old.get(region, EMPTY), new.get(region, EMPTY)
        if one is not other and one != other:
            joined = _join_holdings(region, one, other, widens)
            if joined != one:
                changed[region] = joined
    return {**old, **changed} if changed else old


def _join_holdings(region: Region, one: Holdings, other: Holdings, widens: bool) -> Holdings:
    changes: Dict[int, Optional[Datum]] = {}
    for number in one.pages.keys() | other.pages.keys():
        here, there = one.pages.get(number, {}), other.pages.get(number, {})
        if here is not there and here != there:
            for offset in {offset for offset, _ in here.items() ^ there.items()}:
                before = _word_at(one, region, offset)
                joined = join(before, _word_at(other, region, offset), widens)
                if joined != before:
                    changes[offset] = joined
    spans = one.spans
    if spans != other.spans:
        spans = {
            span: join(_in_span(one, region, span), _in_span(other, region, span), widens)
            for span in [*one.spans, *other.spans]
        }
    return Holdings(one.with_words(changes).pages, spans, one.replies | other.replies)


def _in_span(held: Holdings, region: Region, span: Span) -> Datum:
    if span in held.spans:
        return held.spans[span]
    return ANY_NUMBER if span[1] is None else _at_first(region)


def _at_first(region: Region) -> Datum:
    return Pointer((data.EARLIER,)) if region.kind == data.LDM_VARIABLE else ANY_NUMBER


def _word_at(held: Holdings, region: Region, offset: int) -> Datum:
    word = held.word(offset)
    if word is not None:
        return word
    if not held.spans:
        return _at_first(region)
    copied, scattered = [], []
    for (start, stop), datum in held.spans.items():
        if stop is not None and start <= offset < stop:
            copied.append((start, datum))
        elif stop is None and start - _NEAR <= offset:
            scattered.append((start, datum))
    if not copied:
        return data.join_all([_at_first(region), *(datum for _, datum in scattered)])
    # A copy shows where a variable starts, and an index from well below does not get there.
    lowest = min(start for start, _ in copied) - _NEAR
    reaching = [datum if start >= lowest else ANY_NUMBER for start, datum in scattered]
    return data.join_all([*(datum for _, datum in copied), *reaching])


def _any_element(held: Holdings, place: Place, layout: Callable[[], Layout]) -> Datum:
    anchor = place.offset - place.offset % 8
    is_of_pointers = isinstance(held.word(anchor), Pointer) or _holds_pointers(held, place, layout)
    words = _all_words(held, place, layout()) if is_of_pointers else _neighbours(held, place)
    elements = [word for _, word in words]
    for (start, stop), datum in held.spans.items():
        is_near = start - _NEAR <= anchor and (stop is None or anchor < stop)
        if is_near or place.region.kind != data.FRAME or (is_of_pointers and _is_a_pointer(datum)):
            elements.append(datum)
    is_filled = any(start <= anchor and stop is not None for start, stop in held.spans)
    return data.join_all([*elements, ANY_NUMBER if is_filled else _at_first(place.region)])


def _is_a_pointer(datum: Datum) -> bool:
    """For certain. Most words from the host, and most that may be anything, are data."""
    return isinstance(datum, Pointer) and _MAY_BE_DATA.isdisjoint(datum.places)


def _holds_pointers(held: Holdings, place: Place, layout: Callable[[], Layout]) -> bool:
    """Whether the variable at a place does. Debug information shows how far it goes."""
    stored = [it for (start, _), it in held.spans.items() if abs(start - place.offset) < _NEAR]
    if any(map(_is_a_pointer, [held.word(place.offset) or 0, *stored])):
        return True
    pointers = [offset for offset, word in held.words() if _is_a_pointer(word)]
    extents = [it for it in layout().arrays_and_structs if place.offset in it] if pointers else []
    return any(offset in extent for offset in pointers for extent in extents)


def _may_share_a_variable(place: Place, offset: int, layout: Layout) -> bool:
    """No index starts at a scalar. Such a place stands for several, as `c ? &a : &b` in a loop."""
    anchor = place.offset - place.offset % 8
    if anchor in layout.scalar_words:
        return offset == anchor or place.spread != EXACT
    return offset not in layout.scalar_words


def _all_words(held: Holdings, place: Place, layout: Layout) -> List[Tuple[int, Datum]]:
    return [
        (offset, word)
        for offset, word in sorted(held.words())
        if word != _KEPT_FOR_CALLER and _may_share_a_variable(place, offset, layout)
    ]


def _neighbours(held: Holdings, place: Place) -> List[Tuple[int, Datum]]:
    """In a frame, the words near a place or in an unbroken run from it."""
    if place.region.kind != data.FRAME:
        return sorted(held.words())
    anchor, words = place.offset - place.offset % 8, []
    for step in (8, -8) if place.spread == data.AROUND else (8,):
        offset, is_unbroken = anchor if step > 0 else anchor - 8, True
        while is_unbroken or abs(offset - anchor) < _NEAR:
            word = held.word(offset)
            if word == _KEPT_FOR_CALLER:
                break
            is_unbroken = word is not None
            if word is not None:
                words.append((offset, word))
            offset += step
    return words


def _beside(word: Datum, datum: Pointer) -> Datum:
    """A word from the host that may have landed on a number leaves a number."""
    if datum == data.FROM_HOST and isinstance(word, Halves):
        return data.doubted(word)
    return join(word, datum)


def _with_narrow(old: Datum, skew: int, width: int, datum: Datum) -> Halves:
    low, high = data.halves(old)
    half = high if skew >= 4 else low
    if width < 4:
        datum = with_field(half, 8 * (skew % 4), 8 * width, datum)
    half = data.halves(datum).low
    return Halves(low, half) if skew >= 4 else Halves(half, high)
