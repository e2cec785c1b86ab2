"""Which code has exception handlers, by `.eh_frame`. The unwinder enters those by no branch.

Only the records' heads are read: pyelftools would decode every instruction of every one.
"""

import struct
from typing import Dict, List, Tuple

from swlink.elf.image import SHT_NOBITS, Elf

_HEAD = struct.Struct("<IIii")
_EVERYTHING = [(0, 1 << 64)]
# An augmentation ends with how its FDEs spell addresses: here, in four bytes from the field itself.
_RELATIVE_ADDRESS = 0x1B


def handled_ranges(elf: Elf) -> List[Tuple[int, int]]:
    """The start and end of each function with a personality routine. Everything, if in doubt."""
    section = elf.named(".eh_frame")
    if not section or section.kind == SHT_NOBITS:
        return []
    data = bytes(elf.contents(section))
    has_personality: Dict[int, bool] = {}
    ranges = []
    offset = 0
    while offset + _HEAD.size <= len(data):
        length, parent, start, size = _HEAD.unpack_from(data, offset)
        if length and not parent:
            augmentation, _, rest = data[offset + 9 : offset + 4 + length].partition(b"\0")
            has_personality[offset] = b"P" in augmentation
            # Three one-byte numbers, and the length of the augmentation's data.
            if b"P" in augmentation and not (
                augmentation.endswith(b"R")
                and len(rest) > 3
                and rest[3 + rest[3] :][:1] == bytes([_RELATIVE_ADDRESS])
            ):
                return _EVERYTHING
        elif length and has_personality.get(offset + 4 - parent, True):
            first = section.address + offset + 8 + start
            ranges.append((first, first + size))
        offset += 4 + length
    return ranges
