"""The static variable at an address, and the pointers that it holds before the program starts."""

from bisect import bisect_right
from typing import Dict, List, Optional, Tuple

from swlink.advice.targets import GLOBAL, LDM, NUMBERS, Region, Target, number
from swlink.analysis.sources import FAR
from swlink.elf.image import SHF_WRITE
from swlink.program.program import Program

_FARTHEST = 1 << 48


class Variables:
    def __init__(self, program: Program) -> None:
        self._program, self._ldm = program, program.ldm
        tenants = program.ldm.tenants()
        self._tenants = sorted(
            (it.address, it.size, it.name) for it in tenants if it.address is not None
        )
        self._pointers: Dict[Region, List[Target]] = {}

    def at(self, address: int, near: Optional[int] = None) -> Target:
        """`near` is where the code started from, which tells `a[8]` from `b[0]`."""
        elf, ldm = self._program.elf, self._ldm
        near = address if near is None else near
        home = elf.holding(near)
        if home and home.name.startswith(".ldm_share"):
            return Target(Region(LDM, home.address), address - home.address, True)
        if ldm.holds(near):
            shift = ldm.base if home else 0
            start, size, _ = self._tenant(near - shift) or (0, 0, "")
            return Target(Region(LDM, start, size), address - shift - start, True)
        if not home:
            return number(address)
        label = self._program.labels.holding(near)
        start, size = (label.address, label.size) if label else (home.address, 0)
        return Target(Region(GLOBAL, start, size), address - start, True)

    def settled(self, target: Target) -> Target:
        """Half an address, or a number, may turn out to lie in a variable."""
        region, offset = target.region, target.offset or 0
        is_far = region == NUMBERS and offset >= FAR
        if target.is_exact and (is_far or (region.kind in (LDM, GLOBAL) and not region.size)):
            found = self.at(region.start + offset)
            return target if found.region == NUMBERS else found
        return target

    def name(self, region: Region) -> Optional[str]:
        if region.kind == LDM:
            return (self._tenant(region.start) or (0, 0, None))[2]
        return self._program.labels.symbol(region.start)

    def constant(self, target: Target, width: int) -> Optional[Target]:
        """What a load from one read-only place yields."""
        address = target.region.start + (target.offset or 0)
        home = self._program.elf.holding(address)
        if not target.is_exact or not home or home.flags & SHF_WRITE or width not in (4, 8):
            return None
        value = self._program.elf.integer(address, width)
        return None if value is None else self.settled(number(value))

    def pointers_in(self, region: Region) -> List[Target]:
        if region not in self._pointers:
            start = region.start + (self._ldm.base if region.kind == LDM else 0)
            # The first contents of a local array have no symbol, so all their section may be them.
            home = self._program.elf.holding(start) if region.kind == GLOBAL else None
            size = region.size or (home.end - start if home else 0)
            data = self._program.elf.read(start, size & ~7) or b""
            words = {it for it in memoryview(data).cast("Q") if FAR <= it < _FARTHEST}
            found = (self.at(word) for word in words)
            self._pointers[region] = [it for it in found if it.region != NUMBERS]
        return self._pointers[region]

    def _tenant(self, address: int) -> Optional[Tuple[int, int, str]]:
        position = bisect_right(self._tenants, (address + 1,)) - 1
        found = self._tenants[position] if position >= 0 else None
        return found if found and address < found[0] + found[1] else None
