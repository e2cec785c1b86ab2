"""A file's DWARF, read by pyelftools: its compilation units, and source lines.

Each unit is read by itself, since sw5cc's own libraries have a few that are malformed.
"""

import os
import re
import struct
from bisect import bisect_left, bisect_right
from functools import partial
from io import BytesIO
from typing import Any, Callable, Dict, Iterable, List, Optional, Tuple, TypeVar

from swlink.elf.image import Elf
from swlink.system.lazy import lazy

DAMAGED = "some of its debug information is damaged, so source lines or types may be missing"
_Result = TypeVar("_Result")


class Debug:
    def __init__(self, elf: Elf) -> None:
        self._elf = elf
        self.is_present = any(it.name in (".debug_info", ".zdebug_info") for it in elf.sections)
        self.is_damaged = False
        self._lines: Dict[int, List[Tuple[int, int, str]]] = {}

    def unless_damaged(self, work: Callable[[], _Result]) -> Optional[_Result]:
        try:
            return work()
        except Exception:  # pyelftools parses lazily, and meets damage with any kind of exception
            self.is_damaged = True
            return None

    @lazy
    def dwarf(self) -> Any:
        return self.unless_damaged(self._open) if self.is_present else None

    @lazy
    def units(self) -> List[Any]:
        readable: List[Any] = []
        if self.dwarf:
            self.unless_damaged(lambda: readable.extend(self.dwarf.iter_CUs()))
        return readable

    @lazy
    def ranges(self) -> Dict[int, List[range]]:
        """The code of each unit, by the unit's offset."""
        return (self.dwarf and self.unless_damaged(self._read_ranges)) or {}

    def by_unit(self, addresses: Iterable[int]) -> List[Tuple[Any, List[int]]]:
        """The units that hold some of the addresses, each with those."""
        wanted, holders = sorted(addresses), []
        for unit in self.units if wanted else ():
            spans = [] if is_type_unit(unit) else self._code_of(unit)
            inside = [
                address
                for span in spans
                for address in wanted[
                    bisect_left(wanted, span.start) : bisect_left(wanted, span.stop)
                ]
            ]
            if inside:
                holders.append((unit, inside))
        return holders

    def units_holding(self, addresses: Iterable[int]) -> List[Any]:
        return [unit for unit, _ in self.by_unit(addresses)]

    def units_naming(self, units: List[Any], names: Iterable[str]) -> List[Any]:
        """Those whose bytes hold one of the names, or its place among the strings.

        Parsing a unit costs a thousand times as much, and a vendor's libc has hundreds.
        """
        if not units or self.dwarf.debug_str_offsets_sec:
            return units
        info, table = self.dwarf.debug_info_sec, self.dwarf.debug_str_sec
        data, strings = info.stream.getvalue(), table.stream.getvalue() if table else b""
        marks = {os.fsencode(name) + b"\0" for name in names}
        places = [it.start() for mark in marks for it in re.finditer(re.escape(mark), strings)]
        marks.update(struct.pack("<I", place) for place in places)
        return [
            unit
            for unit in units
            if any(data.find(it, unit.cu_offset, unit.cu_offset + unit.size) >= 0 for it in marks)
        ]

    def _code_of(self, unit: Any) -> List[range]:
        if unit.cu_offset not in self.ranges:
            self.ranges[unit.cu_offset] = [
                range(start, stop) for start, stop, _ in self._rows(unit)
            ]
        return self.ranges[unit.cu_offset]

    def lines(self, addresses: Iterable[int]) -> Dict[int, str]:
        """Each as "file:line"."""
        wanted, places = sorted(set(addresses)), {}
        for unit in self.units_holding(wanted):
            for start, stop, place in self._rows(unit):
                for address in wanted[bisect_left(wanted, start) : bisect_left(wanted, stop)]:
                    places[address] = place
        return places

    def _open(self) -> Any:
        from elftools.elf.elffile import ELFFile

        reader: Any = ELFFile(BytesIO(self._elf.data))
        dwarf = reader.get_dwarf_info(relocate_dwarf_sections=False, follow_links=False)
        dwarf.get_abbrev_table = partial(self._abbreviations, {})
        return dwarf

    def _abbreviations(self, known: Dict[int, Any], offset: int) -> Any:
        """sw5cc does not end a unit's table, so each is cut where the next starts."""
        from elftools.dwarf.abbrevtable import AbbrevTable

        if offset not in known:
            starts = self._abbreviation_starts
            following = starts[bisect_right(starts, offset) :][:1]
            data = self.dwarf.debug_abbrev_sec.stream.getbuffer()[
                offset : min(following, default=None)
            ]
            known[offset] = AbbrevTable(self.dwarf.structs, BytesIO(bytes(data) + b"\0"), 0)
        return known[offset]

    @lazy
    def _abbreviation_starts(self) -> List[int]:
        return sorted({unit["debug_abbrev_offset"] for unit in self.units})

    def _read_ranges(self) -> Dict[int, List[range]]:
        """To the end of each list: pyelftools stops at the zeros that dropped code leaves."""
        section, ranges, offset = self.dwarf.debug_aranges_sec, {}, 0
        data = section.stream.getvalue() if section else b""
        while offset + 16 <= len(data):
            length, _, unit = struct.unpack_from("<IHI", data, offset)
            pairs = data[offset + 16 : offset + 4 + length]
            rows = struct.iter_unpack("<QQ", pairs[: len(pairs) & ~15])
            ranges[unit] = [range(start, start + size) for start, size in rows if start]
            offset += 4 + length
        return ranges

    def _rows(self, unit: Any) -> List[Tuple[int, int, str]]:
        if unit.cu_offset not in self._lines:
            self._lines[unit.cu_offset] = self.unless_damaged(partial(self._read_rows, unit)) or []
        return self._lines[unit.cu_offset]

    def _read_rows(self, unit: Any) -> List[Tuple[int, int, str]]:
        program = self.dwarf.line_program_for_CU(unit)
        states = [entry.state for entry in program.get_entries() if entry.state] if program else []
        names = {it: _file_name(program.header, it) for it in {state.file for state in states}}
        return [
            (state.address, following.address, f"{names[state.file]}:{state.line}")
            for state, following in zip(states, states[1:])
            if not state.end_sequence and state.address < following.address
        ]


def is_type_unit(unit: Any) -> bool:
    return bool(unit.header.get("unit_type") == "DW_UT_type")


def _file_name(header: Any, number: int) -> str:
    """As the compiler was given it. Before DWARF 5, files and folders count from 1."""
    first = 0 if header.version >= 5 else 1
    entry = header.file_entry[number - first]
    folder = header.include_directory[entry.dir_index - first] if entry.dir_index else b""
    return os.fsdecode(os.path.join(folder, entry.name))
