"""How the text report's lines look."""

from typing import Iterator, List, NamedTuple, Tuple

from swlink.system.console import counted

PLAIN, BOLD, RED = "", "\033[1m", "\033[31m"
COLUMN_WIDTH, _NAME_WIDTH = 56, 110

# A style and a text.
Line = Tuple[str, str]


class View(NamedTuple):
    has_colour: bool
    lists_all: bool
    # Whether a library's accesses, and those that are not proved, get rows of their own.
    unfolds: bool
    lists_tables: bool


def first_rows(rows: List[str], noun: str, limit: int, style: str = PLAIN) -> Iterator[Line]:
    """One more row takes no more room than the line that would count it."""
    if len(rows) <= limit + 1:
        limit = len(rows)
    yield from ((style, row) for row in rows[:limit])
    if len(rows) > limit:
        yield PLAIN, f"{'':10}and {counted(len(rows) - limit, 'more ' + noun)}; --all shows all"


def clipped(name: str, width: int = _NAME_WIDTH) -> str:
    return name if len(name) <= width else name[: width - 3] + "..."
