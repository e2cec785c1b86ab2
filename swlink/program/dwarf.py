"""A file's DWARF, read by pyelftools: its compilation units, and source lines."""

import os
from bisect import bisect_left
from io import BytesIO
from typing import Any, Callable, Dict, Iterable, List, NamedTuple, Optional, Tuple, TypeVar

from elftools.elf.elffile import ELFFile

from swlink.elf.image import Elf

DAMAGED = "its debug information is damaged, so source lines and types are missing"
_Result = TypeVar("_Result")


class Lines(NamedTuple):
    # "file:line" by address.
    sources: Dict[int, str]
    warnings: List[str]


def has_dwarf(elf: Elf) -> bool:
    return any(section.name in (".debug_info", ".zdebug_info") for section in elf.sections)


def with_dwarf(elf: Elf, work: Callable[[Any], _Result]) -> Optional[_Result]:
    """None if it is damaged."""
    try:
        reader: Any = ELFFile(BytesIO(elf.data))
        return work(reader.get_dwarf_info(relocate_dwarf_sections=False, follow_links=False))
    except Exception:  # pyelftools parses lazily, and meets damage with any kind of exception
        return None


def units_holding(dwarf: Any, addresses: Iterable[int]) -> List[Any]:
    ranges, wanted = dwarf.get_aranges(), sorted(addresses)
    if not ranges:
        return list(dwarf.iter_CUs()) if wanted else []
    offsets = {
        it.info_offset
        for it in ranges.entries
        if bisect_left(wanted, it.begin_addr) < bisect_left(wanted, it.begin_addr + it.length)
    }
    return [dwarf.get_CU_at(offset) for offset in sorted(offsets)]


def source_lines(elf: Elf, addresses: Iterable[int]) -> Lines:
    wanted = sorted(set(addresses))
    if not wanted or not has_dwarf(elf):
        return Lines({}, [])
    found = with_dwarf(elf, lambda dwarf: dict(_look_up(dwarf, wanted)))
    return Lines({}, [DAMAGED]) if found is None else Lines(found, [])


def _look_up(dwarf: Any, wanted: List[int]) -> Iterable[Tuple[int, str]]:
    for unit in units_holding(dwarf, wanted):
        program = dwarf.line_program_for_CU(unit)
        states = [entry.state for entry in program.get_entries() if entry.state] if program else []
        for state, following in zip(states, states[1:]):
            first, last = (bisect_left(wanted, it.address) for it in (state, following))
            if not state.end_sequence and first < last:
                place = f"{_file_name(program.header, state.file)}:{state.line}"
                yield from ((address, place) for address in wanted[first:last])


def _file_name(header: Any, number: int) -> str:
    """As the compiler was given it. Before DWARF 5, files and folders count from 1."""
    first = 0 if header.version >= 5 else 1
    entry = header.file_entry[number - first]
    folder = header.include_directory[entry.dir_index - first] if entry.dir_index else b""
    return os.fsdecode(os.path.join(folder, entry.name))
