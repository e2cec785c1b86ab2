"""Where the unwinder may enter a function, by `.eh_frame`. No branch leads to a landing pad.

Only the records' heads are read: pyelftools would decode every instruction of every one.
"""

import struct
from typing import Dict, List, NamedTuple, Optional, Tuple

from swlink.elf.image import SHT_NOBITS, Elf

# The ways of spelling a number that GCC uses here.
_ULEB, _FOUR_BYTES, _RELATIVE, _OMITTED = 0x01, 0x03, 0x1B, 0xFF


class Pad(NamedTuple):
    """An exception out of a call that stands in `calls` goes on at `address`."""

    calls: range
    address: int


class _Reader:
    def __init__(self, data: bytes, address: int, position: int = 0) -> None:
        self._data, self._address, self.position = data, address, position

    def byte(self) -> int:
        self.position += 1
        return self._data[self.position - 1]

    def text(self) -> bytes:
        start, self.position = self.position, self._data.index(0, self.position) + 1
        return self._data[start : self.position - 1]

    def number(self, spelling: int = _ULEB) -> int:
        if spelling == _ULEB:
            value = shift = 0
            while True:
                byte = self.byte()
                value, shift = value | (byte & 0x7F) << shift, shift + 7
                if byte < 0x80:
                    return value
        if spelling not in (_FOUR_BYTES, _RELATIVE):
            raise ValueError(spelling)
        here, self.position = self.position, self.position + 4
        value = int(struct.unpack_from("<i", self._data, here)[0])
        return value + self._address + here if value and spelling == _RELATIVE else value


def landing_pads(elf: Elf, code: range) -> Optional[List[Pad]]:
    """Of the functions that overlap `code`, in order. None if the tables cannot be read."""
    section = elf.named(".eh_frame")
    if not section or section.kind == SHT_NOBITS:
        return []
    data, offset = bytes(elf.contents(section)), 0
    spellings: Dict[int, Tuple[int, int]] = {}
    pads: List[Pad] = []
    try:
        while offset + 8 <= len(data):
            length, parent = struct.unpack_from("<II", data, offset)
            if length and not parent:
                spellings[offset] = _spellings(_Reader(data, section.address, offset + 9))
            elif length and spellings[offset + 4 - parent][1] != _OMITTED:
                of_start, of_table = spellings[offset + 4 - parent]
                reader = _Reader(data, section.address, offset + 8)
                start, size, _ = (
                    reader.number(of_start),
                    reader.number(_FOUR_BYTES),
                    reader.number(),
                )
                table = reader.number(of_table)
                pads += (
                    _pads(elf, start, table)
                    if table and start < code.stop and code.start < start + size
                    else []
                )
            offset += 4 + length
    except (ValueError, LookupError, struct.error):
        return None
    return sorted(pads, key=lambda pad: pad.calls.start)


def _spellings(reader: _Reader) -> Tuple[int, int]:
    """How a CIE's functions spell their start, and the address of their table of handlers."""
    augmentation, encodings = reader.text(), {"R": 0, "L": _OMITTED}
    if b"L" in augmentation:
        # The two alignments, the return register, and the length of what follows.
        for _ in range(4):
            reader.number()
        for letter in augmentation[1:].decode():
            encodings[letter] = reader.byte() if letter in "PLR" else 0
            if letter == "P":
                reader.position += 4 if encodings[letter] & 7 == _FOUR_BYTES else 8
    return encodings["R"], encodings["L"]


def _pads(elf: Elf, start: int, table: int) -> List[Pad]:
    home = elf.holding(table)
    if not home:
        raise ValueError(table)
    # The header has at most 14 bytes.
    reader = _Reader(bytes(elf.contents(home)[table - home.address :][:14]), table)
    if reader.byte() != _OMITTED:
        raise ValueError("the pads have a base of their own")
    if reader.byte() != _OMITTED:
        reader.number()
    spelling, size = reader.byte(), reader.number()
    reader = _Reader(elf.read(table + reader.position, size) or b"", table)
    pads = []
    while reader.position < size:
        first, length, pad = (reader.number(spelling) for _ in range(3))
        reader.number()
        if pad:
            pads.append(Pad(range(start + first, start + first + length), start + pad))
    return pads
