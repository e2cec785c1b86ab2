"""Check the loads that read copies of constants, and the addresses of tables that have moved.

A moved address is the old one plus a fixed distance. Nothing can tell if it is only loaded through,
within a faithful copy, or compared with an address that moved as far. It stays within the copy
unless an index holds another address of the block, and that needs an escape somewhere.
"""

from typing import Dict, List, Set

from swlink.elf.record import Copy
from swlink.elf.relocations import GPREL16, GPRELLOW, self_relative
from swlink.opcodes.instruction import LOAD
from swlink.system.lazy import lazy
from swlink.verify.blocks import Blocks
from swlink.verify.claims import Unproved, Wrong
from swlink.verify.proofs import Proofs
from swlink.verify.table import FilledTable
from swlink.verify.unread import FOR_EVER

_VECTOR_BYTES = 32


class DataChecker:
    def __init__(
        self, proofs: Proofs, table: FilledTable, copies: List[Copy], moved: Dict[int, int]
    ) -> None:
        """`moved` gives the LDM address that each edited instruction forms now."""
        self._old, self._proofs, self._table = proofs.old, proofs, table
        self._copies, self._moved = copies, moved
        self._sealed: Set[range] = set()

    def check_constant(self, address: int, ldm_address: int) -> None:
        """The old load read the same read-only bytes on every path, and the new one finds them."""
        load, base = self._old.at(address), self._proofs.function(address).bases.get(address)
        if base is None or base.number is None:
            raise Unproved("the old load does not have one address on every path")
        source = base.number + load.displacement
        skew = source % load.width
        if skew != ldm_address % load.width or (skew and not load.is_block_access):
            raise Wrong("the copy is aligned otherwise than the constant")
        copy = self._table.read(ldm_address - skew, load.width)
        if copy != self._read_only(source - skew, load.width):
            raise Wrong(f"the load finds other bytes than those at {source:#x}")

    def check_move(self, former: int) -> None:
        """`former` is an instruction that formed a read-only address, and now forms one in LDM."""
        blocks = self._reach_of(former)
        span = range(min(it.start for it in blocks), max(it.stop for it in blocks))
        copy = self._whole_copy(span, self._distance(former))
        self._require_same_bytes(copy, span)
        if any(address in span for address in self._self_relative):
            raise Unproved("its block holds a distance from its own address")
        for reader in self._proofs.function(former).readers.get(former, ()):
            self._require_read_inside(reader, copy)
        for block in blocks:
            if block not in self._sealed:
                self._require_no_escape(block)
                self._sealed.add(block)

    def _whole_copy(self, span: range, distance: int) -> Copy:
        copies = [it for it in self._copies if it.ldm_address - it.address == distance]
        if not copies or distance % _VECTOR_BYTES:
            raise Wrong("it points at no well-aligned copy of its data")
        for copy in copies:
            if copy.address <= span.start and span.stop <= copy.address + copy.size:
                return copy
        raise Unproved("the copy may be less than the whole input section")

    def _require_same_bytes(self, copy: Copy, span: range) -> None:
        """Only unaligned loads read bytes past the section's ends, and they throw them away."""
        home = self._old.elf.holding(span.start)
        if not home:
            raise Unproved("its block is in no section")
        start, stop = max(copy.address, home.address), min(copy.address + copy.size, home.end)
        contents = self._table.read(copy.ldm_address, copy.size)
        inside = contents[start - copy.address : stop - copy.address]
        if inside != self._read_only(start, stop - start):
            raise Wrong(f"the copy differs from the data at {start:#x}")

    def _require_read_inside(self, address: int, copy: Copy) -> None:
        load, base = self._old.at(address), self._proofs.function(address).bases[address].number
        if load.is_block_access and (copy.address % load.width or copy.size % load.width):
            raise Wrong(f"the load at {address:#x} reads whole blocks, past the copy's ends")
        if base is None:
            return
        target = base + load.displacement
        if load.is_block_access:
            target -= target % load.width
        if not copy.address <= target <= copy.address + copy.size - load.width:
            raise Wrong(f"the load at {address:#x} reads outside the copy")

    def _require_no_escape(self, block: range) -> None:
        """Every relocation in the file that may name the block is accounted for."""
        old = self._old
        for address, naming in self._blocks.namings.items():
            if not _overlap(self._possible_reach[address], block):
                continue
            # A load that has the low half in it yields data, and no address.
            if naming.reference.kind in (GPRELLOW, GPREL16) and old.anywhere(address).kind == LOAD:
                continue
            if address not in old.addresses:
                raise Unproved(f"its block's address is also held at {address:#x}")
            if _overlap(self._reach_of(address), block) and self._may_escape(address):
                raise Unproved(f"an address of its block, formed at {address:#x}, may escape")

    def _may_escape(self, former: int) -> bool:
        function, unread = self._proofs.function(former), self._proofs.unread
        if former in function.escaped:
            return True
        for other in filter(None, function.tied.get(former, ())):
            if not self._move_together(former, other):
                return True
        for address, register in function.dropped.get(former, ()):
            if not unread.holds(address, register, FOR_EVER):
                return True
        for call, register in function.shown.get(former, ()):
            if not unread.by_callee(call, register):
                return True
        return False

    def _move_together(self, one: int, other: int) -> bool:
        """Then their order and their difference are what they were."""
        is_one_block = self._reach_of(one)[0] == self._reach_of(other)[0]
        return is_one_block and self._distance(one) == self._distance(other)

    def _formed(self, former: int) -> int:
        number = self._proofs.function(former).formed.get(former)
        if number is None or former not in self._blocks.namings:
            raise Unproved(f"the instruction at {former:#x} may form more than one address")
        return number

    def _distance(self, former: int) -> int:
        return self._moved[former] - self._formed(former) if former in self._moved else 0

    def _reach_of(self, former: int) -> List[range]:
        value = self._formed(former)
        return self._blocks.reach(self._blocks.namings[former]._replace(values=[value]))

    def _read_only(self, address: int, size: int) -> bytes:
        home, data = self._old.elf.holding(address), self._old.elf.read(address, size)
        if not home or not home.is_read_only_data or not data:
            raise Wrong(f"the data at {address:#x} is not in a read-only section")
        return data

    @lazy
    def _blocks(self) -> Blocks:
        return Blocks(self._old, self._proofs.namings)

    @lazy
    def _possible_reach(self) -> Dict[int, List[range]]:
        return {at: self._blocks.reach(naming) for at, naming in self._blocks.namings.items()}

    @lazy
    def _self_relative(self) -> List[int]:
        return list(self_relative(self._old.elf))


def _overlap(blocks: List[range], other: range) -> bool:
    return any(block.start < other.stop and other.start < block.stop for block in blocks)
