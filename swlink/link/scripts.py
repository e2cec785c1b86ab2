"""The names that a linker script assigns to.

What looks like a script may be large data under `-b binary`. So find the operators, which are rare,
and read back from each: a pattern that starts with the name would be tried at every byte.
"""

import os
import re
import string
from itertools import dropwhile, takewhile
from typing import Iterable, Iterator

# A comment may hide an `=`, so it counts as one.
_ASSIGNMENT = re.compile(rb"=|/\*")
# What may stand between it and the name, from right to left, as in `"name" <<= 1`.
_BETWEEN = (b"-+*/<>&|", string.whitespace.encode(), b'"')
_NAME_BYTES = frozenset(
    [*f"{string.ascii_letters}{string.digits}_.$".encode(), *range(0x80, 0x100)]
)


def assigned_in(script: memoryview) -> Iterator[str]:
    start = 0
    for operator in _ASSIGNMENT.finditer(script):
        backwards: Iterable[int] = reversed(script[start : operator.start()])
        for skipped in _BETWEEN:
            backwards = dropwhile(skipped.__contains__, backwards)
        name = bytes(takewhile(_NAME_BYTES.__contains__, backwards))[::-1]
        if name:
            yield os.fsdecode(name)
        start = operator.end()
