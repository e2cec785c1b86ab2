"""How the text report's lines look."""

from typing import Iterator, List, Tuple

from swlink.system.console import counted

PLAIN, BOLD, RED = "", "\033[1m", "\033[31m"
_ROWS, _NAME_WIDTH = 12, 110

# A style and a text.
Line = Tuple[str, str]


def first_rows(rows: List[str], noun: str, where: str = "--json") -> Iterator[Line]:
    yield from ((PLAIN, row) for row in rows[:_ROWS])
    if len(rows) > _ROWS:
        yield PLAIN, f"{'':10}and {counted(len(rows) - _ROWS, 'more ' + noun)}; {where} lists all"


def clipped(name: str, width: int = _NAME_WIDTH) -> str:
    return name if len(name) <= width else name[: width - 3] + "..."
