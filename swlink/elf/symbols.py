"""A symbol table, held as columns so that a large one costs little until it is read."""

import os
import re
from itertools import compress, count
from typing import Iterable, Iterator, List, Optional, Sequence, Set

from swlink.elf.image import (
    SHN_XINDEX,
    SHT_SYMTAB,
    SHT_SYMTAB_SHNDX,
    Elf,
    Section,
    StringTable,
)

STT_NOTYPE, STT_OBJECT, STT_FUNC, STT_SECTION, STT_FILE, STT_TLS = 0, 1, 2, 3, 4, 6
STB_LOCAL, STB_WEAK = 0, 2
SHN_UNDEF, SHN_LORESERVE, SHN_COMMON = 0, 0xFF00, 0xFFF2


def unversioned(name: bytes) -> bytes:
    """`f@@V1`, the default version, also defines `f`."""
    return name.partition(b"@@")[0]


class Symbols:
    """Empty where the file is stripped."""

    def __init__(self, elf: Elf, section_kind: str = SHT_SYMTAB) -> None:
        self._elf = elf
        data = strings = memoryview(b"")
        self.first_global = 0
        for table in elf.of_kind(section_kind)[:1]:
            data = elf.table(table, 24)
            strings = elf.contents(elf.section_at(table.link))
            self.first_global = min(table.info, len(data) // 24)
        self.strings = StringTable(elf, strings)
        self._name_offsets = data.cast("I")[::6]
        self._infos = data[4::24]
        self._homes = data.cast("H")[3::12]
        self.values: Sequence[int] = data.cast("Q")[1::3]
        self.sizes: Sequence[int] = data.cast("Q")[2::3]
        self._large_homes: Sequence[int] = ()
        for extension in elf.of_kind(SHT_SYMTAB_SHNDX)[:1]:
            self._large_homes = elf.table(extension, 4).cast("I")

    def __len__(self) -> int:
        return len(self.values)

    def name(self, index: int) -> str:
        return self.strings[self._name_offsets[index]]

    def raw_name(self, index: int) -> bytes:
        return self.strings.raw(self._name_offsets[index])

    def kind(self, index: int) -> int:
        return self._infos[index] & 0xF

    def binding(self, index: int) -> int:
        return self._infos[index] >> 4

    def is_defined(self, index: int) -> bool:
        return self._homes[index] != SHN_UNDEF

    def is_common(self, index: int) -> bool:
        return self._homes[index] == SHN_COMMON

    def section(self, index: int) -> Optional[Section]:
        """None for an undefined, absolute or common symbol."""
        home = self._homes[index]
        if home == SHN_XINDEX and index < len(self._large_homes):
            return self._elf.section_at(self._large_homes[index])
        return self._elf.section_at(home) if SHN_UNDEF < home < SHN_LORESERVE else None

    def home(self, index: int) -> Optional[Section]:
        """The section that it points into or ends, whatever section it claims."""
        claimed, value = self.section(index), self.values[index]
        if self.kind(index) == STT_TLS or (claimed and claimed.address <= value <= claimed.end):
            return claimed
        return self._elf.holding(value) or self._elf.holding(value - 1) or claimed

    def find(self, name: str) -> Optional[int]:
        """The defined symbol with this name."""
        return next(filter(self.is_defined, self.named([name])), None)

    def named(self, names: Iterable[str]) -> Iterator[int]:
        """Names share tails, so each place where one stands in the strings may be it."""
        offsets = set()
        for name in names:
            needle = os.fsencode(name) + b"\0"
            offset = self.strings.data.find(needle)
            while offset >= 0:
                offsets.add(offset)
                offset = self.strings.data.find(needle, offset + 1)
        return compress(count(), map(offsets.__contains__, self._name_offsets if offsets else ()))

    def containing(self, text: str) -> List[int]:
        strings = self.strings.data
        offsets: Set[int] = set()
        for match in re.finditer(re.escape(os.fsencode(text)), strings):
            offsets.update(range(strings.rfind(0, 0, match.start()) + 1, match.start() + 1))
        return list(compress(count(), map(offsets.__contains__, self._name_offsets)))

    def undefined(self) -> List[int]:
        return [index for index, home in enumerate(self._homes) if not home and index]

    def defined_globals(self) -> List[int]:
        return list(compress(count(self.first_global), self._homes[self.first_global :]))

    def pointing_into(self, sections: Sequence[Section]) -> List[int]:
        """By value, so absolute ones too. The address just past a section counts."""
        start = min((section.address for section in sections), default=0)
        end = max((section.end for section in sections), default=0)
        near = compress(count(), map(range(start, end + 1).__contains__, self.values))
        return [index for index in near if self.home(index) in sections]

    def inside(self, sections: Sequence[Section]) -> List[int]:
        numbers = {section.number for section in sections}
        if self._large_homes:
            homes = map(self.section, range(len(self)))
            return [index for index, home in enumerate(homes) if home and home.number in numbers]
        return list(compress(count(), map(numbers.__contains__, self._homes)))
