"""The static variable at an address, and the pointers that it holds before the program starts."""

from bisect import bisect_right
from typing import Dict, List, Optional, Tuple

from swlink.advice.run import data
from swlink.advice.run.data import CODE, GLOBAL, LDM_VARIABLE, Datum, Place, Pointer, Region
from swlink.analysis.sources import FAR
from swlink.elf.image import SHF_EXECINSTR, SHF_WRITE
from swlink.elf.symbols import STT_TLS
from swlink.program.program import UNDEFINED_CODE, UNDEFINED_DATA, Program

_FARTHEST = 1 << 48


class Statics:
    def __init__(self, program: Program) -> None:
        self._program, self._ldm = program, program.ldm
        tenants = program.ldm.tenants()
        self._tenants = sorted((it.address, it.size) for it in tenants if it.address is not None)
        self._names = {tenant.address: tenant.name for tenant in tenants}
        self._pointers: Dict[Region, List[Place]] = {}

    def block(self, path: Tuple[int, ...], sizes: List[int]) -> Region:
        """One that is too large to be granted gets no size, so that it may be null."""
        room = self._ldm.most_room - self._ldm.static_bytes
        is_granted = len(sizes) == 1 and sizes[0] <= room
        return Region(data.BLOCK, path, sizes[0] if is_granted else 0)

    def in_ldm(self, ldm_address: int, symbol: int = 0) -> Place:
        """With the symbol that the code names, `a[8]` is told from `b[0]`."""
        symbols, near = self._program.symbols, ldm_address
        home = symbols.section(symbol) if symbol else None
        if home and home.name == UNDEFINED_DATA:
            return Place(Region(LDM_VARIABLE, (symbols.values[symbol],)), 0, data.AROUND)
        if symbol and symbols.sizes[symbol] and symbols.kind(symbol) != STT_TLS:
            near = symbols.values[symbol] - self._ldm.base
        position = bisect_right(self._tenants, (near + 1,)) - 1
        start, size = self._tenants[position] if position >= 0 else (0, 0)
        if near >= start + size:
            start, size = 0, 0
        return Place(Region(LDM_VARIABLE, (start,), size), ldm_address - start)

    def at(self, address: int, symbol: int = 0) -> Datum:
        """A pointer, if the number is an address of the file."""
        program, near = self._program, address
        if symbol and program.symbols.sizes[symbol]:
            near = program.symbols.values[symbol]
        home = program.elf.holding(near) if near >= FAR else None
        if not home:
            return data.signed(address)
        if home.name.startswith(".ldm_share"):
            return data.pointer_to(Region(LDM_VARIABLE, (home.address,)), address - home.address)
        if self._ldm.holds(near):
            return Pointer((self.in_ldm(address - self._ldm.base, symbol),))
        label = program.labels.holding(near)
        is_code = home.flags & SHF_EXECINSTR or home.name == UNDEFINED_CODE
        if is_code and (not label or program.code.function_at(near) or label.address == address):
            return data.pointer_to(Region(CODE, (address,)))
        start, size = (label.address, label.size) if label else (home.address, 0)
        return data.pointer_to(Region(GLOBAL, (start,), size), address - start)

    def name(self, region: Region) -> Optional[str]:
        if region.kind not in (LDM_VARIABLE, GLOBAL):
            return None
        return self._names.get(region.key[0]) or self._program.labels.symbol(region.key[0])

    def is_undefined(self, region: Region) -> bool:
        """Another object defines it, and may put it in either memory."""
        home = self._program.elf.holding(region.key[0]) if region.kind == GLOBAL else None
        return home is not None and home.name == UNDEFINED_DATA

    def constant(self, place: Place, width: int) -> Optional[Datum]:
        """What a load from one read-only place yields."""
        address = place.region.key[0] + place.offset
        home = self._program.elf.holding(address)
        if place.spread != data.EXACT or not home or home.flags & SHF_WRITE or width not in (4, 8):
            return None
        value = self._program.elf.integer(address, width)
        return None if value is None else self.at(value)

    def literal(self, place: Place) -> Optional[int]:
        """The int at a place that no symbol names. gfortran keeps literals in writable `.sdata`."""
        address = place.region.key[0] + place.offset
        is_nameless = place.region.kind == GLOBAL and not self._program.labels.holding(address)
        return self._program.elf.integer(address, 4) if is_nameless else None

    def first_pointers(self, region: Region) -> List[Place]:
        if region not in self._pointers:
            elf, start, size = self._program.elf, region.key[0], region.size
            home = elf.holding(start)
            if region.kind == LDM_VARIABLE:
                start = self._ldm.image_address(start)
            elif home and not size:  # the first contents of a local array have no symbol
                size = home.end - start
            words = set(memoryview(elf.read(start, size & ~7) or b"").cast("Q"))
            pointers = (self.at(word) for word in sorted(words) if FAR <= word < _FARTHEST)
            self._pointers[region] = [it.places[0] for it in pointers if isinstance(it, Pointer)]
        return self._pointers[region]
