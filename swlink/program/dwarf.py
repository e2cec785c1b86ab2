"""A file's DWARF, read by pyelftools: its compilation units, and source lines."""

import os
from bisect import bisect_left
from functools import partial
from io import BytesIO
from typing import Any, Callable, Dict, Iterable, List, NamedTuple, Optional, Tuple, TypeVar

from elftools.elf.elffile import ELFFile

from swlink.elf.image import Elf

DAMAGED = "some of its debug information is damaged, so source lines or types may be missing"
_Result = TypeVar("_Result")


class Lines(NamedTuple):
    # "file:line" by address.
    sources: Dict[int, str]
    warnings: List[str]


def has_dwarf(elf: Elf) -> bool:
    return any(section.name in (".debug_info", ".zdebug_info") for section in elf.sections)


def unless_damaged(work: Callable[[], _Result]) -> Optional[_Result]:
    try:
        return work()
    except Exception:  # pyelftools parses lazily, and meets damage with any kind of exception
        return None


def with_dwarf(elf: Elf, work: Callable[[Any], _Result]) -> Optional[_Result]:
    """None if it is damaged."""

    def read() -> Any:
        reader: Any = ELFFile(BytesIO(elf.data))
        return reader.get_dwarf_info(relocate_dwarf_sections=False, follow_links=False)

    return unless_damaged(lambda: work(read()))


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
    return with_dwarf(elf, partial(_look_up, wanted)) or Lines({}, [DAMAGED])


def _look_up(wanted: List[int], dwarf: Any) -> Lines:
    """Unit by unit, since sw5cc's own libraries have a few that are malformed."""
    units = units_holding(dwarf, wanted)
    found = [unless_damaged(partial(_lines_in, dwarf, unit, wanted)) for unit in units]
    sources = {address: place for lines in found for address, place in lines or ()}
    return Lines(sources, [DAMAGED] if None in found else [])


def _lines_in(dwarf: Any, unit: Any, wanted: List[int]) -> List[Tuple[int, str]]:
    program, found = dwarf.line_program_for_CU(unit), []
    states = [entry.state for entry in program.get_entries() if entry.state] if program else []
    for state, following in zip(states, states[1:]):
        first, last = (bisect_left(wanted, it.address) for it in (state, following))
        if not state.end_sequence and first < last:
            place = f"{_file_name(program.header, state.file)}:{state.line}"
            found += [(address, place) for address in wanted[first:last]]
    return found


def _file_name(header: Any, number: int) -> str:
    """As the compiler was given it. Before DWARF 5, files and folders count from 1."""
    first = 0 if header.version >= 5 else 1
    entry = header.file_entry[number - first]
    folder = header.include_directory[entry.dir_index - first] if entry.dir_index else b""
    return os.fsdecode(os.path.join(folder, entry.name))
