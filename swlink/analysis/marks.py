"""What symbols and relocations say about the slave code, each found when first asked for."""

from array import array
from itertools import compress
from typing import Dict, List, Optional, Set

from swlink.analysis.gp import GpFinder
from swlink.analysis.loads import DISAGREES, Load
from swlink.analysis.mentions import Mention, Mentions
from swlink.elf import relocations as rela
from swlink.elf.image import SHF_EXECINSTR, SHT_NOBITS
from swlink.elf.symbols import STB_LOCAL, STT_OBJECT
from swlink.elf.unwind import Pad, landing_pads
from swlink.names.demangle import PREFIX
from swlink.opcodes.instruction import JUMP
from swlink.program.code import Listing
from swlink.program.program import Program
from swlink.system.lazy import lazy

# What a relocation makes of an instruction.
GOT_LOAD, HIGH_HALF, LOW_HALF = "GOT load", "high half", "low half"
GP_SETTER, LDM_HALF, THREAD_OFFSET = "gp setter", "LDM half", "thread offset"
_HOST_SECTIONS = (".text", ".init", ".fini", ".plt", "__libc_")
_ROLES = {
    rela.GPRELHIGH: HIGH_HALF,
    rela.GPRELLOW: LOW_HALF,
    rela.GPREL16: LOW_HALF,
    rela.LDM_HIGH: LDM_HALF,
    rela.TPRELHI: THREAD_OFFSET,
    rela.TPREL16: THREAD_OFFSET,
}


class Marks:
    def __init__(self, program: Program, listing: Listing, gps: GpFinder, loads: List[Load]):
        self._program, self._code, self._listing = program, program.code, listing
        self._gps, self._loads = gps, loads
        self.mentions = Mentions(program, listing, gps)
        self.has_relocations = program.elf.has_kept_relocations

    def gp_at(self, address: int) -> Optional[int]:
        return self._gps.at(address)

    def is_read_only(self, address: int) -> bool:
        home = self._program.elf.holding(address)
        return home is not None and home.is_read_only_data

    @lazy
    def roles(self) -> Dict[int, str]:
        """By instruction."""
        by_address = {it[0]: _ROLES[it[1]] for it in self._code.relocations(_ROLES)}
        by_address.update(dict.fromkeys(self._code.gp_pairs.values(), GP_SETTER))
        for load in self._loads:
            role = GOT_LOAD if load.kind == rela.LITERAL else THREAD_OFFSET
            by_address.update(dict.fromkeys(load.addresses, role))
        return by_address

    @lazy
    def loaded(self) -> Dict[int, int]:
        """What each GOT load yields, where that is known."""
        return {
            address: load.value
            for load in self._loads
            if load.value is not None and load.problem != DISAGREES
            for address in load.addresses
        }

    @lazy
    def callees(self) -> Dict[int, int]:
        """Where a call through a register goes, by its relocation."""
        return {
            call: self.loaded[load]
            for call, load in self._code.load_of_call.items()
            if load in self.loaded and self._code.holds(call)
            if self._listing.at(call).kind == JUMP
        }

    @lazy
    def named(self) -> Set[int]:
        """The code addresses that have a global name."""
        symbols = self._program.symbols
        return {
            symbols.values[index]
            for index in self._program.layout.symbols
            if symbols.binding(index) != STB_LOCAL and symbols.kind(index) != STT_OBJECT
        }

    @lazy
    def cold(self) -> Dict[int, List[int]]:
        """The functions that each `.cold` part may belong to."""
        symbols = self._program.symbols
        starts: Dict[bytes, List[int]] = {}
        for index in self._program.layout.symbols if b".cold" in symbols.strings.data else ():
            function = self._code.function_at(symbols.values[index])
            if function and function.start == symbols.values[index]:
                starts.setdefault(symbols.raw_name(index), []).append(function.start)
        return {
            start: starts.get(name.partition(b".cold")[0], [])
            for name in starts
            if b".cold" in name
            for start in starts[name]
        }

    @lazy
    def pads(self) -> Optional[List[Pad]]:
        return landing_pads(self._program.elf, range(self._code.start, self._code.end))

    @lazy
    def code_mentions(self) -> List[Mention]:
        symbols, span = self._program.symbols, range(self._code.start, self._code.end)
        # By value too, since an older ld makes a --defsym absolute.
        values = enumerate(symbols.values[symbols.first_global :], symbols.first_global)
        inside = {index for index, value in values if value in span}
        return self.mentions.of(inside.union(self._program.layout.symbols))

    @lazy
    def holders(self) -> Dict[int, List[int]]:
        """The places that hold or form each code address."""
        by_target: Dict[int, List[int]] = {}
        for mention in self.code_mentions:
            if mention.kind != rela.GPREL32 and mention.kind not in rela.BRANCHES:
                for value in self._targets(mention):
                    by_target.setdefault(value, []).append(mention.address)
        for address, value in self._data_words(8, range(self._code.start, self._code.end)).items():
            if self._code.holds(value):
                by_target.setdefault(value, []).append(address)
        return by_target

    @lazy
    def jump_tables(self) -> List[List[int]]:
        """The targets in each run of jump-table entries."""
        entries = {
            it.address: self._targets(it) for it in self.code_mentions if it.kind == rela.GPREL32
        }
        distances = range(
            self._code.start - max(self._gps.known), self._code.end - min(self._gps.known)
        )
        for address, distance in self._data_words(4, distances).items():
            labels = [gp + distance for gp in self._gps.known if self._code.holds(gp + distance)]
            if labels:
                entries[address] = labels
        runs: List[List[int]] = []
        for address, labels in sorted(entries.items()):
            if address - 4 not in entries:
                runs.append([])
            runs[-1] += (it for it in labels if self._agrees_with_gp(address, it))
        return runs

    @lazy
    def tabled_functions(self) -> Set[int]:
        """Those that a table of gp-relative addresses holds. A switch's own end is not one."""
        code = self._code
        functions: Set[int] = set()
        for labels in self.jump_tables:
            homes = set(map(code.function_at, labels))
            starts = {it.start for it in homes if it and it.start not in self.cold}
            inner = set(map(code.function_at, set(labels) - starts))
            ends = {function.end + gap for function in inner if function for gap in range(0, 64, 4)}
            functions.update(
                starts.intersection(labels) - ends, self.named.intersection(labels) - starts
            )
        return functions

    @lazy
    def stray_functions(self) -> Set[int]:
        """Code outside `.text1` that a slave's pointer may hold: it is not surely the host's."""
        elf, symbols = self._program.elf, self._program.symbols
        code = [it for it in elf.sections if it.flags & SHF_EXECINSTR and not it.is_slave_code]
        strays = {it.address for it in code if it.size and not it.name.startswith(_HOST_SECTIONS)}
        named = set()
        for index in symbols.containing(PREFIX):
            if symbols.section(index) in code and symbols.name(index).startswith(PREFIX):
                if symbols.binding(index) == STB_LOCAL:
                    strays.add(symbols.values[index])
                else:
                    named.add(index)
        # A host function may happen to bear the prefix. One that is only called is in no pointer.
        for mention in self.mentions.of(named) if named else ():
            if not mention.is_in_host_code:
                strays.update(mention.values or ())
        return strays

    def _agrees_with_gp(self, entry: int, label: int) -> bool:
        gp = self._gps.at(label)
        return gp is None or gp + (self._program.elf.integer(entry, 4) or 0) == label

    def _targets(self, mention: Mention) -> List[int]:
        if mention.values is None:
            return [function.start for function in self._code.functions]
        values = list(filter(self._code.holds, mention.values))
        if len(values) < 2:
            return values
        # No input section starts inside a function.
        homes = [(it, self._code.function_at(it - mention.addend)) for it in values]
        return [it for it, home in homes if not home or home.start == it - mention.addend]

    def _data_words(self, size: int, wanted: range) -> Dict[int, int]:
        """Where relocations are not kept, any word of data may be an address. Each is signed."""
        elf = self._program.elf
        words: Dict[int, int] = {}
        for section in () if self.has_relocations else elf.sections:
            is_data = section.takes_memory and not section.flags & SHF_EXECINSTR
            if is_data and section.kind != SHT_NOBITS and section.name not in (".got", ".eh_frame"):
                start = -section.address % size
                data = bytes(elf.contents(section)[start:])
                values = array("q" if size == 8 else "i", data[: len(data) - len(data) % size])
                placed = zip(range(section.address + start, section.end, size), values)
                words.update(compress(placed, map(wanted.__contains__, values)))
        return words
