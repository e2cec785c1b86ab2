"""Check the loads that read copies of constants, and the addresses of tables that have moved.

A moved address is the old one plus a fixed distance. Nothing can tell if it is only loaded through,
within a faithful copy, or compared with an address that moved as far. It stays within the copy
unless an index holds another address of the block, and that needs an escape somewhere.
"""

from bisect import bisect_left, bisect_right
from typing import Dict, List, Optional, Set

from swlink.elf.record import Copy
from swlink.elf.relocations import GPREL16, GPRELLOW, self_relative
from swlink.elf.symbols import STT_OBJECT, STT_SECTION
from swlink.opcodes.instruction import LOAD
from swlink.system.lazy import lazy
from swlink.verify.claims import Unproved, Wrong
from swlink.verify.memory import Ldm
from swlink.verify.proofs import Proofs
from swlink.verify.survey import Naming
from swlink.verify.unread import DEAD
from swlink.verify.view import View

_VECTOR_BYTES = 32


class DataChecker:
    def __init__(
        self, view: View, proofs: Proofs, ldm: Ldm, blocks: List[Copy], moved: Dict[int, int]
    ):
        """`moved` gives the LDM address that each edited instruction forms now."""
        self._view, self._proofs, self._ldm = view, proofs, ldm
        self._blocks, self._moved = blocks, moved
        self._kept_in: Set[range] = set()

    def check_constant(self, address: int, ldm_address: int) -> None:
        load, base = self._view.at(address), self._proofs.function(address).bases.get(address)
        if base is None or base.number is None:
            raise Unproved("the old load does not have one address on every path")
        source = base.number + load.displacement
        skew = source % load.width
        if skew != ldm_address % load.width or (skew and not load.is_block_access):
            raise Wrong("the copy is aligned otherwise than the constant")
        copy = self._ldm.read(ldm_address - skew, load.width)
        if copy != self._read_only(source - skew, load.width):
            raise Wrong(f"the load finds other bytes than those at {source:#x}")

    def check_move(self, address: int) -> None:
        reach, distance = self._reach_of_former(address), self._distance(address)
        copies = [it for it in self._blocks if it.ldm_address - it.address == distance]
        if not copies or distance % _VECTOR_BYTES:
            raise Wrong("it points at no well-aligned copy of its data")
        start, stop = min(it.start for it in reach), max(it.stop for it in reach)
        copy = next(
            (it for it in copies if it.address <= start <= stop <= it.address + it.size), None
        )
        home = self._view.elf.holding(start)
        if not copy or not home:
            raise Unproved("the copy may be less than the whole input section")
        # Bytes past the section's ends are read by unaligned loads alone, which throw them away.
        first, last = max(copy.address, home.address), min(copy.address + copy.size, home.end)
        contents = self._ldm.read(copy.ldm_address, copy.size)[
            first - copy.address : last - copy.address
        ]
        if contents != self._read_only(first, last - first):
            raise Wrong(f"the copy differs from the data at {first:#x}")
        if any(start <= it < stop for it in self_relative(self._view.elf)):
            raise Unproved("its block holds a distance from its own address")
        for place, base in self._proofs.function(address).bases.items():
            if address in base.origins:
                self._check_read(place, base.number, copy)
        for span in set(reach) - self._kept_in:
            self._check_no_escape(span)
            self._kept_in.add(span)

    def _check_read(self, place: int, base: Optional[int], copy: Copy) -> None:
        load = self._view.at(place)
        if load.is_block_access and (copy.address | copy.size) % load.width:
            raise Wrong(f"the load at {place:#x} reads whole blocks, past the copy's ends")
        if base is not None:
            target = base + load.displacement
            target -= target % load.width if load.is_block_access else 0
            if not copy.address <= target <= copy.address + copy.size - load.width:
                raise Wrong(f"the load at {place:#x} reads outside the copy")

    def _check_no_escape(self, span: range) -> None:
        """Every relocation in the file that may name the block is accounted for."""
        view = self._view
        for address, naming in self._namings.items():
            if not _overlap(self._reaches[address], span):
                continue
            # A load that has the low half in it yields data, and no address.
            if naming.reference.kind in (GPRELLOW, GPREL16) and view.anywhere(address).kind == LOAD:
                continue
            if address not in view.words:
                raise Unproved(f"its block's address is also held at {address:#x}")
            if _overlap(self._reach_of_former(address), span) and self._escapes(address):
                raise Unproved(f"an address of its block, formed at {address:#x}, may escape")

    def _escapes(self, former: int) -> bool:
        function, unread = self._proofs.function(former), self._proofs.unread
        tied = {it or 0 for tie in function.ties if former in tie for it in tie} | {former}
        return (
            former in function.escaped
            or len({(self._reach_of_former(it)[0], self._distance(it)) for it in tied}) > 1
            or any(
                former in held and not unread.holds(at, it, DEAD)
                for at, it, held in function.dropped
            )
            or any(
                former in held and not unread.by_callee(at, it) for at, it, held in function.shown
            )
        )

    def _formed(self, address: int) -> int:
        number = self._proofs.function(address).formed.get(address)
        if number is None or address not in self._namings:
            raise Unproved(f"the instruction at {address:#x} may form more than one address")
        return number

    def _distance(self, address: int) -> int:
        return self._moved[address] - self._formed(address) if address in self._moved else 0

    def _reach_of_former(self, address: int) -> List[range]:
        value = self._formed(address)
        return self._reach(self._namings[address]._replace(values=[value]))

    def _reach(self, naming: Naming) -> List[range]:
        """Its own input section, and the one that it points into, as a merged string's may."""
        symbols, (_, symbol, addend) = self._view.symbols, naming.reference
        home = symbols.section(symbol)
        whole = range(home.address, home.end) if home else range(0)
        is_bare = symbols.kind(symbol) != STT_SECTION and not symbols.sizes[symbol]
        # The linker's symbols, such as __start_X, span many. A compiler's label starts with . or $.
        if not naming.values or (is_bare and not symbols.name(symbol).startswith((".", "$"))):
            return [whole]

        def between(*places: int) -> range:
            ends = [
                bisect_right(self._edges, min(max(it, whole.start), whole.stop - 1))
                for it in places
            ]
            return range(self._edges[ends[0] - 1], self._edges[ends[-1]])

        # Such a label may also be the end of the section before.
        origins = [it - addend for it in naming.values]
        own = [between(it - 1 if is_bare else it, it) for it in origins]
        return own + [between(it) for it in naming.values if it in whole]

    def _read_only(self, address: int, size: int) -> bytes:
        home, data = self._view.elf.holding(address), self._view.elf.read(address, size)
        if not home or not home.is_read_only_data or not data:
            raise Wrong(f"the data at {address:#x} is not in a read-only section")
        return data

    @lazy
    def _symbols(self) -> List[int]:
        return self._view.symbols.inside(
            [it for it in self._view.elf.sections if it.is_read_only_data]
        )

    @lazy
    def _namings(self) -> Dict[int, Naming]:
        return {it.address: it for it in self._proofs.survey.namings(set(self._symbols))}

    @lazy
    def _reaches(self) -> Dict[int, List[range]]:
        return {address: self._reach(naming) for address, naming in self._namings.items()}

    @lazy
    def _edges(self) -> List[int]:
        """Where input sections start: a section symbol's addend is relative to one."""
        symbols = self._view.symbols
        certain = (it for it in self._namings.values() if it.values and len(it.values) == 1)
        anchored = (it for it in certain if symbols.kind(it.reference.symbol) == STT_SECTION)
        starts = sorted(
            {value - it.reference.addend for it in anchored for value in it.values or ()}
        )
        for index in (it for it in self._symbols if symbols.kind(it) == STT_OBJECT):
            value, size = symbols.values[index], symbols.sizes[index]
            del starts[bisect_right(starts, value) : bisect_left(starts, value + size)]
        sections = (it for it in self._view.elf.sections if it.is_read_only_data)
        return sorted(set(starts).union(*((it.address, it.end) for it in sections)))


def _overlap(spans: List[range], other: range) -> bool:
    return any(it.start < other.stop and other.start < it.stop for it in spans)
