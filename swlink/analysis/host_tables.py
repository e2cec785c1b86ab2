"""The slave functions in tables of pointers that the host may launch from."""

import re
from bisect import bisect_right
from typing import Dict, Set

from swlink.analysis.flow import within
from swlink.analysis.marks import Marks
from swlink.elf.image import SHF_TLS
from swlink.elf.symbols import STB_LOCAL
from swlink.names.demangle import PREFIX
from swlink.names.launches import VISIBLE_MARK
from swlink.program.program import Program

# A slave's vtable or other reserved name, but not `slave_kernels`; the unwinder's; the macro's.
_NOT_THE_HOSTS = re.compile(rf"^{PREFIX}_[A-Z_]|DW\.ref\.|{VISIBLE_MARK}")
_DATA = (".data", ".sdata", ".rodata", ".ldm", ".tdata")
_NO_TABLES = (".ctors", ".dtors", ".init_array", ".fini_array", ".gcc_except_table", ".slave_")


def in_host_tables(program: Program, marks: Marks, in_data: Dict[int, int]) -> Set[int]:
    """Any table counts that is not shown to be the slave's alone. `in_data` is by the word."""
    labels, holding = program.labels, program.elf.holding
    names = {word: labels.symbol(word) or "" for word in in_data}
    if not marks.has_relocations:
        # Any number may then look like an address, and only its name shows a table to be libc's.
        starts = (word for word in in_data if labels.starts_symbol(in_data[word]))
        names = {word: names[word] for word in starts if not re.match("_[^Z]", names[word])}
    homes = {
        word: home
        for word, home in zip(names, map(holding, names))
        if home and not home.name.startswith(_NO_TABLES)
        if not _NOT_THE_HOSTS.search(names[word])
        # Each core has its own copy of thread-local data, and the host cannot name a static.
        if not (home.flags & SHF_TLS and in_data[word] not in marks.named)
    }
    inside = program.symbols.inside(list(set(homes.values()))) if homes else []
    mentions = marks.mentions.of(set(inside)) if inside else []
    places = sorted({value for it in mentions for value in it.values or ()})
    by_others = [it for it in mentions if not it.section.is_slave_code]
    symbols = {it.symbol for it in by_others}
    foreign = sorted({value for it in by_others for value in it.values or ()})
    ends = {value for it in by_others if it.is_in_data for value in it.values or ()}

    def is_the_slaves(word: int) -> bool:
        label = labels.holding(word)
        # A table with no name, such as a local array's first contents, starts where it is named.
        before = bisect_right(places, word)
        start = label.address if label else places[before - 1] if before else word
        table = range(start, max(word + 1, label.address + label.size if label else 0))
        is_foreign = (
            within(foreign, table) or table.stop in ends or (label and label.symbol in symbols)
        )
        # A static may be named by an address outside it, and a section of the user's as a whole.
        is_global = label and program.symbols.binding(label.symbol) != STB_LOCAL
        is_named_alone = (is_global or within(places, table)) and homes[word].name.startswith(_DATA)
        return bool(is_named_alone and not is_foreign)

    return {in_data[word] for word in homes if not (marks.has_relocations and is_the_slaves(word))}
