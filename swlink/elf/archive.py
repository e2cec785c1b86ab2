"""GNU ar archives, thin ones too."""

import os
import re
import struct
from typing import Iterator, List, NamedTuple, Optional, Tuple

from swlink.errors import SwlinkError, damaged
from swlink.files import map_file

_MAGIC, _THIN_MAGIC = b"!<arch>\n", b"!<thin>\n"
_HEADER = struct.Struct("16s32x10s2s")
_INDEX_WIDTHS = {b"/": "I", b"/SYM64/": "Q"}
_HEADER_END = re.compile(b"`\n\x7fELF")
_LONG_NAMES = b"//"


class Member(NamedTuple):
    name: str
    start: int
    size: int


def is_archive(data: memoryview) -> bool:
    return bytes(data[:8]) in (_MAGIC, _THIN_MAGIC)


class Archive:
    def __init__(self, path: str, data: memoryview) -> None:
        self.path = path
        self.is_thin = data[:8] == _THIN_MAGIC
        self.data = data
        self._index_width = ""
        self._index = self._long_names = b""
        self._first = len(_MAGIC)
        while bytes(data[self._first :][:16]).rstrip() in (_LONG_NAMES, *_INDEX_WIDTHS):
            name, start, size = self._header(self._first)
            if name == _LONG_NAMES:
                self._long_names = bytes(self._slice(start, size))
            else:
                self._index_width = _INDEX_WIDTHS[name]
                self._index = bytes(self._slice(start, size))
            self._first = start + size + size % 2

    @property
    def has_index(self) -> bool:
        return bool(self._index)

    def members(self, damage: Optional[List[str]] = None) -> Iterator[Member]:
        """With `damage`, a broken header is noted there, and the next sound one is sought."""
        offset = self._first
        while offset < len(self.data):
            try:
                member = self.member_at(offset)
            except SwlinkError as error:
                if damage is None:
                    raise
                damage.append(str(error))
                following = _HEADER_END.search(self.data, offset + _HEADER.size)
                offset = following.start() + 2 - _HEADER.size if following else len(self.data)
            else:
                yield member
                offset = member.start + (0 if self.is_thin else member.size + member.size % 2)

    def member_at(self, offset: int) -> Member:
        name, start, size = self._header(offset)
        if name[:1] == b"/" and name[1:].isdigit():
            at = int(name[1:])
            name = self._long_names[at : self._long_names.find(b"\n", at)]
        return Member(os.fsdecode(name.rstrip(b"/")), start, size)

    def contents(self, member: Member) -> memoryview:
        if self.is_thin:
            return map_file(self.outside_path(member))
        return self._slice(member.start, member.size, f"member {member.name}")

    def outside_path(self, member: Member) -> str:
        return os.path.join(os.path.dirname(self.path), member.name)

    def definitions(self) -> List[Tuple[bytes, int]]:
        """The index that the linker searches: each global name, with its member's offset."""
        if not self._index:
            return []
        width = struct.calcsize(">" + self._index_width)
        count = int.from_bytes(self._index[:width], "big")
        names = width * (count + 1)
        if names > len(self._index):
            raise damaged(self.path, "its index is cut short")
        offsets = struct.unpack_from(f">{count}{self._index_width}", self._index, width)
        return list(zip(self._index[names:].split(b"\0"), offsets))

    def _header(self, offset: int) -> Tuple[bytes, int, int]:
        name, size, end = _HEADER.unpack(self._slice(offset, _HEADER.size))
        if end != b"`\n" or not size.strip().isdigit():
            raise damaged(self.path, f"no member header at offset {offset}")
        return name.rstrip(), offset + _HEADER.size, int(size)

    def _slice(self, start: int, size: int, what: str = "a member") -> memoryview:
        if start + size > len(self.data):
            raise damaged(self.path, f"{what} ends past the end of the file (truncated?)")
        return self.data[start : start + size]
