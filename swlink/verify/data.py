"""Check the loads that read copies of constants, and the addresses of tables that have moved."""

from bisect import bisect_right
from typing import Dict, List, Tuple

from swlink.elf.record import Copy
from swlink.elf.symbols import STT_SECTION
from swlink.system.lazy import lazy
from swlink.verify.findings import Unproved, Wrong
from swlink.verify.gp import Gp
from swlink.verify.memory import Ldm
from swlink.verify.paths import Paths
from swlink.verify.pointers import pointers_to
from swlink.verify.sightings import Tracer
from swlink.verify.tracing import ANYTHING, FRAME, Trace

_VECTOR_BYTES = 32


class DataChecker:
    def __init__(self, paths: Paths, gp: Gp, ldm: Ldm, blocks: List[Copy], moved: Dict[int, int]):
        """`moved` gives the LDM address that each edited instruction forms now."""
        self._paths, self._view, self._gp, self._ldm = paths, paths.view, gp, ldm
        # A shift goes by its block's number, since neighbours may move by the same distance.
        self._blocks = dict(enumerate(blocks, 1))
        self._moved = moved
        self._tracer = Tracer(paths, gp)
        self._traces: Dict[int, Trace] = {}

    def _trace(self, address: int) -> Trace:
        group = self._paths.group(address)
        if group[0] in self._paths.wild:
            raise Unproved("the function jumps to places that cannot be listed")
        if group[0] not in self._traces:
            self._traces[group[0]] = self._tracer.trace(group, {})
        if address not in self._traces[group[0]].before:
            raise Unproved("no path to it is known")
        return self._traces[group[0]]

    def check_constant(self, address: int, ldm_address: int) -> None:
        load = self._view.at(address)
        base = self._trace(address).before[address].get(load.base, ANYTHING)
        if base.number is None or not base.is_plain:
            raise Unproved("the old load does not have one address on every path")
        source = base.number + load.displacement
        skew = source % load.width
        if skew != ldm_address % load.width or (skew and not load.is_block_access):
            raise Wrong("the copy is aligned otherwise than the constant")
        if self._ldm.read(ldm_address - skew, load.width) != self._read_only(
            source - skew, load.width
        ):
            raise Wrong(f"the load finds other bytes than those at {source:#x}")

    def check_moves(self, first: int) -> None:
        """All those of one group."""
        addresses = self.groups[first]
        shifts = {address: self._check_block(address) for address in addresses}
        trace = self._tracer.trace(self._paths.group(addresses[0]), shifts)
        for place, held in self._tracer.sightings(trace):
            if held.shifts - {0, FRAME}:
                raise Unproved(f"the instruction at {place:#x} could tell the copy from the table")
        for place, state in trace.before.items():
            load = self._view.at(place)
            base = state.get(load.base, ANYTHING)
            for shift in base.shifts - {0, FRAME} if load.width else ():
                start, size, _ = self._blocks[shift]
                if load.is_block_access and (start | size) % load.width:
                    raise Wrong(f"the load at {place:#x} reads whole blocks, past the copy's ends")
                if base.number is not None:
                    target = base.number + load.displacement
                    target -= target % load.width if load.is_block_access else 0
                    if not start <= target <= start + size - load.width:
                        raise Wrong(f"the load at {place:#x} reads outside the copy")

    def _check_block(self, address: int) -> int:
        view = self._view
        old = self._trace(address).after(address).get(view.at(address).result, ANYTHING)
        reference = view.relocated.loads.get(address) or view.relocated.others.get(address)
        if old.number is None or not old.is_plain or not reference:
            raise Unproved("the old instruction does not form one address on every path")
        distance = self._moved[address] - old.number
        home, origin = view.symbols.section(reference.symbol), old.number - reference.addend
        holders = [
            (block.address, shift)
            for shift, block in self._blocks.items()
            if block.ldm_address - block.address == distance
            and block.address <= origin <= block.address + block.size
        ]
        if not holders or distance % _VECTOR_BYTES:
            raise Wrong(f"it points at no well-aligned copy of the data at {old.number:#x}")
        _, shift = max(holders)
        start, size, ldm_address = self._blocks[shift]
        if not home or not home.is_read_only_data:
            raise Wrong("the data is not in a read-only section")
        # Bytes past the section's ends are read by unaligned loads alone, which throw them away.
        first, last = max(start, home.address), min(start + size, home.end)
        copy = self._ldm.read(ldm_address, size)[first - start : last - start]
        if copy != self._read_only(first, last - first):
            raise Wrong(f"the copy differs from the data at {first:#x}")
        # A string that ld has merged lies where the address points, and not in its own section.
        needed = [origin, *([old.number] if home.address <= old.number < home.end else [])]
        symbols = view.symbols
        is_bare = (
            symbols.kind(reference.symbol) != STT_SECTION and not symbols.sizes[reference.symbol]
        )
        if is_bare and symbols.name(reference.symbol)[:1] not in ".$":
            needed += [home.address, home.end - 1]  # such as __start_X, for many input sections
        for place in needed:
            following = bisect_right(self._edges, min(place, home.end - 1))
            if not first <= self._edges[following - 1] < self._edges[following] <= last:
                raise Unproved("the copy may be less than the whole input section")
        return shift

    def _read_only(self, address: int, size: int) -> bytes:
        home, data = self._view.elf.holding(address), self._view.elf.read(address, size)
        if not home or not home.is_read_only_data or not data:
            raise Wrong(f"the data at {address:#x} is not in a read-only section")
        return data

    @lazy
    def _edges(self) -> List[int]:
        """Where input sections start: a section symbol's addend is relative to one."""
        symbols = self._view.symbols
        sections = [it for it in self._view.elf.sections if it.is_read_only_data]
        anchors = {it for it in symbols.inside(sections) if symbols.kind(it) == STT_SECTION}
        starts = {it.value - it.addend for it in pointers_to(self._view, self._gp, anchors)}
        return sorted(starts.union(*((it.address, it.end) for it in sections)))

    @lazy
    def groups(self) -> Dict[int, List[int]]:
        """The moved addresses of each group, by the first of them."""
        found: Dict[Tuple[int, ...], List[int]] = {}
        for address in sorted(self._moved):
            found.setdefault(self._paths.group(address), []).append(address)
        return {addresses[0]: addresses for addresses in found.values()}
