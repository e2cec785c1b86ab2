"""What has been stored in each object, at any time of the run."""

from typing import Dict, NamedTuple, Optional, Set, Tuple

from swlink.advice.targets import ANY_NUMBER, NUMBERS, Region, Target, Targets, widened

POINTER_BYTES = 8


class Span(NamedTuple):
    """Bytes of an object. None is no limit."""

    start: Optional[int]
    stop: Optional[int]

    def overlaps(self, other: "Span") -> bool:
        pairs = (self.start, other.stop), (other.start, self.stop)
        return all(start is None or stop is None or start < stop for start, stop in pairs)


def span_of(target: Target, size: Optional[int]) -> Span:
    is_closed = target.is_exact and target.offset is not None and size is not None
    return Span(target.offset, (target.offset or 0) + (size or 0) if is_closed else None)


def as_read(stored: Span, targets: Targets, read: Span, width: int) -> Set[Target]:
    """Only a load of just the bytes that were stored gets the same number."""
    if stored == read and read.stop is not None:
        return {it if _survives(it, width) else ANY_NUMBER for it in targets}
    return {it if width >= POINTER_BYTES and it.region != NUMBERS else ANY_NUMBER for it in targets}


def _survives(target: Target, width: int) -> bool:
    """GCC stores the byte 200 as -56. Only a 32-bit load extends the sign."""
    if width >= POINTER_BYTES:
        return True
    limit = 1 << 8 * width - 1
    kept = range(-limit if width == 4 else 0, limit)
    return (
        target.region == NUMBERS
        and (target.offset or 0) in kept
        and (target.is_exact or width == 4)
    )


class Cells:
    def __init__(self) -> None:
        self._stored: Dict[Region, Dict[Span, Targets]] = {}
        self._loaded: Dict[Region, Dict[Tuple[Span, int], Targets]] = {}

    def store(self, region: Region, span: Span, targets: Set[Target]) -> bool:
        """Whether that is news."""
        cells = self._stored.setdefault(region, {})
        old = cells.get(span, frozenset())
        cells[span] = widened(old, targets)
        if cells[span] != old:
            self._loaded.pop(region, None)
        return cells[span] != old

    def load(self, region: Region, span: Span, width: int) -> Targets:
        known = self._loaded.setdefault(region, {})
        if (span, width) not in known:
            cells = self._stored.get(region, {}).items()
            read = (as_read(at, it, span, width) for at, it in cells if at.overlaps(span))
            known[span, width] = frozenset().union(*read)
        return known[span, width]
