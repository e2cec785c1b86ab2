"""GNU ar archives, thin ones too."""

import os
import re
import struct
from typing import Iterator, List, NamedTuple, Optional, Tuple

from swlink.system.errors import SwlinkError, damaged
from swlink.system.files import map_file

_MAGIC, _THIN_MAGIC = b"!<arch>\n", b"!<thin>\n"
_HEADER = struct.Struct("16s32x10s2s")
_INDEX_WIDTHS = {b"/": "I", b"/SYM64/": "Q"}
_HEADER_END = re.compile(b"`\n\x7fELF")
_LONG_NAMES = b"//"
_LONG_NAME = re.compile(rb"/(\d+)(?::(\d+))?")


class ArchiveMember(NamedTuple):
    name: str
    start: int
    size: int
    # A thin archive may name another archive, and the offset of a member in that.
    inner_offset: Optional[int] = None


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

    def members(self, damage: Optional[List[str]] = None) -> Iterator[ArchiveMember]:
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

    def member_at(self, offset: int) -> ArchiveMember:
        name, start, size = self._header(offset)
        reference = _LONG_NAME.match(name)
        if reference:
            at = int(reference.group(1))
            name = self._long_names[at : self._long_names.find(b"\n", at)]
        if b"\0" in name:
            raise damaged(self.path, f"the name of the member at offset {offset} holds a NUL")
        inner = reference.group(2) if reference and self.is_thin else None
        return ArchiveMember(
            os.fsdecode(name.rstrip(b"/")), start, size, int(inner) if inner else None
        )

    def open(self, member: ArchiveMember) -> Tuple[str, memoryview]:
        """The member's name and contents."""
        if not self.is_thin:
            return member.name, self._slice(member.start, member.size, f"member {member.name}")
        path = os.path.join(os.path.dirname(self.path), member.name)
        data = map_file(path)
        if member.inner_offset is None:
            return member.name, data
        # ar copies the entries of a thin archive, so only a whole one can be nested.
        if data[:8] != _MAGIC:
            raise damaged(self.path, f"its member {member.name} is no longer an archive")
        inner = Archive(path, data)
        name, contents = inner.open(inner.member_at(member.inner_offset))
        return f"{member.name}({name})", contents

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
