"""Objects, linked in memory as by `ld -q`. So they are read and analysed as an executable is."""

import os
import struct
import zlib
from bisect import bisect_right
from typing import Dict, List, NamedTuple, Sequence, Tuple

from swlink.advice.objects import writing
from swlink.advice.objects.placing import Definition, Merged, Placement, Spot
from swlink.advice.objects.writing import Output
from swlink.elf import relocations as rela
from swlink.elf.image import SHF_ALLOC, SHF_WRITE, Elf
from swlink.elf.symbols import STB_LOCAL, STT_FILE, STT_SECTION
from swlink.elf.table import REACH
from swlink.names.aliases import resolve
from swlink.names.demangle import PREFIX, run_demangler
from swlink.opcodes.machine import Machine
from swlink.program.code import Relocation
from swlink.program.program import ANOTHER_FILES, UNDEFINED_DATA
from swlink.system.errors import SwlinkError

_SREL32, _ABSOLUTE, _GOT_ENTRIES = 10, 0xFFF1, 2 * REACH // 8
# Where thread-local data starts: after the thread's own block, and in sw5cc's LDM.
_THREAD_START, _SW5CC_START = 16, 0x20


class Provider(NamedTuple):
    """Where a piece of the slave code came from."""

    address: int
    object_number: int
    section: str


class Joined(NamedTuple):
    elf: Elf
    providers: List[Provider]
    # By the object's number: the slave functions that an earlier object defines too.
    shadowed: Dict[int, List[bytes]]

    def provider(self, address: int) -> Provider:
        return self.providers[bisect_right(self.providers, (address + 1,)) - 1]


def join(objects: Sequence[Elf], machine: Machine, ldm_base: int) -> Joined:
    try:
        return _Joiner(objects, machine, ldm_base).joined()
    except (struct.error, zlib.error, OverflowError):
        raise SwlinkError("a size or an offset in the objects is out of range") from None


class _Joiner:
    def __init__(self, objects: Sequence[Elf], machine: Machine, ldm_base: int) -> None:
        self._machine, self._ldm_base = machine, ldm_base
        placed = self._placed = Placement(objects)
        self._rows = [self._read(number) for number in range(len(objects))]
        self._join_names()
        self._got = placed.section(".got", SHF_ALLOC | SHF_WRITE)
        self._got.size = 8 * sum(it[1] in rela.GOT_LOADS for rows in self._rows for _, it in rows)
        self._sections = placed.lay_out(ldm_base)
        self._entries: Dict[int, int] = {}
        self._gp = self._got.address + REACH
        # The output's symbols, the local ones first.
        self._table = [Definition(b"", 0, STB_LOCAL, None, 0, 0)]
        self._table += (
            Definition(b"", STT_SECTION, STB_LOCAL, Spot(it, 0), 0, 0) for it in self._sections
        )
        self._locals = [self._add_locals(number) for number in range(len(objects))]
        self._first_global = len(self._table)
        self._globals = {name: self._first_global + n for n, name in enumerate(placed.globals)}
        self._table += (it._replace(name=name) for name, it in placed.globals.items())
        self._kept: Dict[Merged, bytearray] = {placed.merged[".text1"]: bytearray()}

    def joined(self) -> Joined:
        placed = self._placed
        for number, rows in enumerate(self._rows):
            needed = len({it[1:] for _, it in rows if it[1] in rela.GOT_LOADS})
            if len(self._entries) + needed > _GOT_ENTRIES:
                self._entries, self._gp = {}, self._got.address + len(self._got.data) + REACH
            for spot, row in rows:
                self._relocate(number, spot, row)
        self._got.size = len(self._got.data)
        providers = [
            Provider(spot.address, number, placed.objects[number].sections[section].name)
            for (number, section), spot in placed.spots.items()
            if spot.home.name == ".text1" and placed.objects[number].sections[section].size
        ]
        data = writing.write_elf(placed.objects[0].machine, self._outputs())
        return Joined(
            Elf(placed.objects[0].path, memoryview(data)), sorted(providers), placed.shadowed
        )

    def _read(self, number: int) -> List[Tuple[Spot, Relocation]]:
        elf, rows = self._placed.objects[number], []
        for section, tables in rela.relocation_sections(elf).items():
            spot = self._placed.spots.get((number, section))
            for table in tables if spot and not spot.home.is_empty else ():
                columns = rela.read_relocations(elf, table)
                if max(columns.symbols, default=0) >= max(len(self._placed.symbols[number]), 1):
                    raise elf.damaged(f"a symbol index in {table.name} is out of bounds")
                rows += [(spot, row) for row in zip(*columns) if spot]
        return rows

    def _join_names(self) -> None:
        placed = self._placed
        wanted = {it.raw_name(index) for it in placed.symbols for index in it.undefined()}
        missing = sorted(map(os.fsdecode, wanted - placed.globals.keys()))
        defined = {name for name in map(os.fsdecode, placed.globals) if name.startswith(PREFIX)}
        aliases = resolve(missing, defined, {}, True, run_demangler).aliases
        for name in [*missing, ANOTHER_FILES]:
            target = placed.globals.get(os.fsencode(aliases.get(name, name)))
            if target:
                placed.globals[os.fsencode(name)] = target._replace(kind=0, size=0)
            else:
                is_code = name.startswith(PREFIX) and not name.startswith(PREFIX + "_ZT")
                placed.declare(os.fsencode(name), is_code or name == ANOTHER_FILES)

    def _add_locals(self, number: int) -> Dict[int, Tuple[int, Definition]]:
        """By their index in the object: that in the output, and what they are."""
        locals_by_index = {}
        for index in range(1, self._placed.symbols[number].first_global):
            own = self._placed.own(number, index)
            if own and own.kind == STT_SECTION and own.spot:
                locals_by_index[index] = own.spot.home.number, own
            elif own and own.kind != STT_FILE:
                locals_by_index[index] = len(self._table), own
                self._table.append(own)
        return locals_by_index

    def _relocate(self, number: int, spot: Spot, row: Relocation) -> None:
        offset, kind, symbol, addend = row
        symbols = self._placed.symbols[number]
        index, target = self._locals[number].get(symbol, (0, None))
        if symbol >= symbols.first_global and symbols.raw_name(symbol) in self._globals:
            index = self._globals[symbols.raw_name(symbol)]
            target = self._table[index]
        site = Spot(spot.home, spot.offset + offset)
        if kind == rela.GPDISP:
            self._add_halves(site, Spot(site.home, site.offset + addend), self._gp - site.address)
        elif target:
            self._apply(site, kind, target, self._placed.value(target) + addend)
        if site.home.flags & SHF_ALLOC and (target or kind in (rela.GPDISP, rela.LITUSE)):
            kept = self._kept.setdefault(site.home, bytearray())
            kept += writing.RELOCATION.pack(site.address, kind, index, addend)

    def _apply(self, site: Spot, kind: int, target: Definition, value: int) -> None:
        home = target.spot.home.name if target.spot else ""
        if kind in (rela.REFLONG, rela.REFQUAD, rela.GPREL32, _SREL32):
            value -= {rela.GPREL32: self._gp, _SREL32: site.address}.get(kind, 0)
            _add(site, 8 if kind == rela.REFQUAD else 4, value)
        elif kind in rela.GOT_LOADS:
            if kind == rela.GOTTPREL:
                value += _THREAD_START
            if value not in self._entries:
                self._entries[value] = self._got.address + len(self._got.data)
                self._got.data += (value % (1 << 64)).to_bytes(8, "little")
            _add(site, 2, self._entries[value] - self._gp)
        elif kind in rela.BRANCHES:
            word = struct.unpack_from("<I", site.home.data, site.offset)[0]
            is_slaves = site.home.name == ".text1"
            decoded = self._machine.decoded if is_slaves else self._machine.host_decoded
            field = decoded.row(word).number
            word = field.write(word, value - site.address - 4) if field else word
            struct.pack_into("<I", site.home.data, site.offset, word)
        elif kind in (rela.GPRELHIGH, rela.GPRELLOW, rela.GPREL16):
            self._add_half(site, kind == rela.GPRELHIGH, value - self._gp)
        elif kind in (rela.LDM_HIGH, rela.LDM_LOW):
            self._add_half(site, kind == rela.LDM_HIGH, self._in_ldm(home, value))
        elif kind in (rela.TPRELHI, rela.TPRELLO, rela.TPREL16):
            value = value + _SW5CC_START if home != UNDEFINED_DATA else self._in_ldm(home, value)
            self._add_half(site, kind == rela.TPRELHI, value)

    def _in_ldm(self, home: str, value: int) -> int:
        """A variable that another file defines is put after all that these do."""
        if home != UNDEFINED_DATA:
            return value - self._ldm_base
        sizes = (it.size + 64 for it in self._sections if it.name.startswith((".ldm", ".tdata")))
        return (sum(sizes) + 256 & ~7) + value % 8

    def _add_half(self, site: Spot, is_high: bool, value: int) -> None:
        _add(site, 2, value + 0x8000 >> 16 if is_high else value)

    def _add_halves(self, high: Spot, low: Spot, distance: int) -> None:
        """sw5cc folds a distance into a pair that it has moved."""
        upper, lower = (struct.unpack_from("<h", it.home.data, it.offset)[0] for it in (high, low))
        total = distance + (upper << 16) + lower
        _add(high, 2, (total + 0x8000 >> 16) - upper)
        _add(low, 2, total - lower)

    def _outputs(self) -> List[Output]:
        outputs = [
            Output(
                it.name,
                writing.NOBITS if it.is_empty else writing.PROGBITS,
                bytes(it.data),
                it.flags,
                it.address,
                it.size,
            )
            for it in self._sections
        ]
        names, offsets = writing.strings([it.name for it in self._table])
        symbols = b"".join(map(self._symbol, offsets, self._table))
        number = len(outputs) + 1
        outputs.append(
            Output(
                ".symtab",
                writing.SYMTAB,
                symbols,
                link=number + 1,
                info=self._first_global,
                entry_size=24,
            )
        )
        outputs.append(Output(".strtab", writing.STRTAB, names))
        for home, rows in self._kept.items():
            outputs.append(
                Output(
                    ".rela" + home.name,
                    writing.RELA,
                    bytes(rows),
                    link=number,
                    info=home.number,
                    entry_size=24,
                )
            )
        return outputs

    def _symbol(self, name: int, it: Definition) -> bytes:
        home = it.spot.home.number if it.spot else _ABSOLUTE if it.name else 0
        return writing.SYMBOL.pack(
            name, it.binding << 4 | it.kind, 0, home, self._placed.value(it), it.size
        )


def _add(site: Spot, size: int, value: int) -> None:
    """Added, since Pro's loads and stores keep a sub-opcode in the relocated half."""
    layout = {2: "<H", 4: "<I", 8: "<Q"}[size]
    old = struct.unpack_from(layout, site.home.data, site.offset)[0]
    struct.pack_into(layout, site.home.data, site.offset, (old + value) % (1 << 8 * size))
