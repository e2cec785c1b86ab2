"""What lies in the local memory, and where the table `__got1` stands in it.

The linker gives `.ldm` an address in main memory, from which the loader copies it to every core.
The LDM address is that address less a base, and the section does not start at LDM address 0.
sw5cc has no `.ldm`: it keeps LDM data as TLS, and ordinary data where `.ldm` would be.
"""

from typing import Dict, List, NamedTuple, Optional, Tuple

from swlink.elf.image import ET_REL, SHF_TLS, SHT_NOBITS, Elf, Section
from swlink.elf.record import Record
from swlink.elf.relocations import LDM_HIGH, LDM_LOW
from swlink.elf.symbols import STT_OBJECT, STT_SECTION, STT_TLS, Symbols
from swlink.elf.table import LDM_BASE, PRO_LDM_BASE, SLOT_BYTES, TABLE_SYMBOL
from swlink.opcodes.instruction import ZERO
from swlink.opcodes.machine import Machine
from swlink.opcodes.model import PRO, Model
from swlink.program.code import SlaveCode
from swlink.program.job import CACHE_SIZES, SHARE_SIZES, Job

_CAPACITY, _PRO_MEMORY = 64 << 10, 256 << 10
_USUAL_CACHE, CORES = 32, 64
# Where `.ldm` starts, and the most that real links have before the table.
_IMAGE_START, _MOST_FIXED_DATA = 0x40, 0x3C0
_SW5CC_TLS_START = 0x20
# No LDM image lies further than this from its base.
_FARTHEST = 1 << 20


class LdmTable(NamedTuple):
    section: Section
    address: int
    slots: int

    @property
    def file_range(self) -> Tuple[int, int]:
        start = self.section.offset + self.address - self.section.address
        return start, start + self.slots * SLOT_BYTES


class Tenant(NamedTuple):
    name: str
    size: int
    # None where the file has no LDM layout yet.
    address: Optional[int]


def is_ldm(section: Section) -> bool:
    return section.name.startswith(".ldm") and not section.name.startswith(".ldm_share")


def _is_sw5cc_ldm(section: Section) -> bool:
    return section.name.startswith((".tdata_local", ".tbss_local", ".tdata_kernel", ".tbss_kernel"))


class Split(NamedTuple):
    """A way to divide a Pro core's memory, as bsub takes it: in KiB."""

    cache: int
    share: int

    @property
    def capacity(self) -> int:
        return _PRO_MEMORY - (self.cache + self.share << 10)


def _other_splits(job: Job, shared: int) -> List[Split]:
    """All that the job may choose, where the user has not said. The best for the cache is first."""
    caches = CACHE_SIZES if job.cache_size is None else [job.cache_size]
    shares = [size for size in SHARE_SIZES if CORES * (size << 10) >= shared]
    if job.ldm_share_size is not None:
        shares = [job.ldm_share_size]
    splits = [Split(cache, share) for cache in caches for share in shares]
    splits.sort(key=lambda split: (split.cache != _USUAL_CACHE, -split.cache, -split.share))
    return splits if job.ldm_size is None else []


def overlay_name(section_name: str) -> Optional[Tuple[str, str]]:
    """The kernel and the name of `.ldm_reuse_KERNEL_ReUsELdM_NAME`, or of sw5cc's like.

    The areas of different kernels overlay where the name is the same.
    """
    if section_name.startswith((".tdata_kernel", ".tbss_kernel")):
        return section_name, ".tdata_kernel"
    if not section_name.startswith(".ldm_reuse"):
        return None
    kernel, _, name = section_name.partition("_ReUsELdM_")
    return kernel, name


class Ldm:
    def __init__(
        self,
        elf: Elf,
        symbols: Symbols,
        machine: Optional[Machine],
        record: Optional[Record],
        asked: Job,
    ) -> None:
        self._elf, self._symbols = elf, symbols
        is_pro = machine is not None and machine.name == PRO
        usual_base = record.ldm_base if record else PRO_LDM_BASE if is_pro else LDM_BASE
        self.base = usual_base if asked.ldm_base is None else asked.ldm_base
        self.table = self._find_table() or self._recorded_table(record)
        present = [it for it in elf.sections if it.takes_memory or (it.size and _is_sw5cc_ldm(it))]
        self._others = [section for section in present if not is_ldm(section)]
        self.sections = [
            section
            for section in present
            if _is_sw5cc_ldm(section)
            or (is_ldm(section) and (elf.kind == ET_REL or not self.misplacement(section)))
        ]
        self.uncounted = [it for it in present if is_ldm(it) and it not in self.sections]
        self.used = self._measure()
        self.shared = sum(it.size for it in present if it.name.startswith(".ldm_share"))
        # What each core gives to it. Unless the job is known, enough for one core to hold it all.
        enough = min((it for it in SHARE_SIZES if it << 10 >= self.shared), default=SHARE_SIZES[-1])
        self.shared_part = (
            (enough if asked.ldm_share_size is None else asked.ldm_share_size) << 10
            if is_pro
            else 0
        )
        cache = (_USUAL_CACHE if asked.cache_size is None else asked.cache_size) << 10
        usual = _PRO_MEMORY - cache - self.shared_part if is_pro else _CAPACITY
        self.capacity = usual if asked.ldm_size is None else asked.ldm_size
        self.other_splits = _other_splits(asked, self.shared) if is_pro else []
        self.lacks_shared_room = is_pro and self.shared > CORES * self.shared_part
        self._is_base_given = asked.ldm_base is not None or record is not None
        self.table_problem = self._check_table()

    def _check_table(self) -> Optional[str]:
        if not self.table:
            return None
        home = self.table.section
        cause = self.misplacement(home) if is_ldm(home) else f"it is in {home.name}, not .ldm"
        if not cause and not self._is_base_given:
            cause = self._late_start()
        if home.kind == SHT_NOBITS:
            cause = f"{home.name} has no contents in the file"
        if (self.table.address - self.base) % SLOT_BYTES:
            cause = f"it is not 8-byte aligned from the base {self.base:#x}"
        return cause and f"{TABLE_SYMBOL} is not in the LDM: {cause}"

    def _late_start(self) -> Optional[str]:
        """In every link that is known the image starts at 0x40, or where its alignment allows."""
        first = min(self.sections, key=lambda section: section.address)
        if first.address - self.base < _IMAGE_START + max(first.alignment, 1):
            return None
        place = f"{first.name} is at {first.address:#x}, which is not known to be in the LDM"
        return (
            f"{place}; if it is LDM address 0x40, pass --ldm-base {first.address - _IMAGE_START:#x}"
        )

    @property
    def table_start(self) -> int:
        """Its LDM address. Without a table, an estimate for one that comes first on the line."""
        if self.table:
            return self.table.address - self.base
        # The runtime's `.ldm_fix` comes first in `.ldm`, and the output does not show its size.
        return _IMAGE_START + min(self.static_bytes - _IMAGE_START, _MOST_FIXED_DATA)

    @property
    def table_bytes(self) -> int:
        return self.table.slots * SLOT_BYTES if self.table else 0

    @property
    def static_bytes(self) -> int:
        """All but the table."""
        return max(self.used - self.table_bytes, _IMAGE_START)

    @property
    def is_sw5cc_layout(self) -> bool:
        """Whether other data lies where the LDM image would, so that no table can be added."""
        first = self._elf.holding(self.base + _IMAGE_START)
        return first is not None and not is_ldm(first) and self._has_sw5cc_data

    @property
    def _has_sw5cc_data(self) -> bool:
        return bool(self.sections) and all(map(_is_sw5cc_ldm, self.sections))

    def image_address(self, ldm_address: int) -> int:
        """Where the file has the first contents of an LDM address."""
        return ldm_address + (self._tls_base if self._has_sw5cc_data else self.base)

    @property
    def _tls_base(self) -> int:
        tls = [section.address for section in self._elf.sections if section.flags & SHF_TLS]
        return min(tls, default=0) - _SW5CC_TLS_START

    def holds(self, address: int) -> bool:
        """Whether an address names the LDM: from 0, or in a section that is copied there."""
        home = self._elf.holding(address)
        return 0 <= address < self.capacity or (home is not None and is_ldm(home))

    @property
    def most_room(self) -> int:
        """On Pro, under the best options that the job may still have."""
        return max([self.capacity, *(split.capacity for split in self.other_splits)])

    def tenants(self) -> List[Tenant]:
        """The largest first."""
        tenants = []
        for index in self._symbols.inside(self.sections):
            kind, value = self._symbols.kind(index), self._symbols.values[index]
            if self._symbols.sizes[index] and kind in (STT_OBJECT, STT_TLS):
                address = value + _SW5CC_TLS_START if kind == STT_TLS else value - self.base
                placed = None if self._elf.kind == ET_REL else address
                tenants.append(
                    Tenant(self._symbols.name(index), self._symbols.sizes[index], placed)
                )
        return sorted(tenants, key=lambda tenant: (-tenant.size, tenant.name))

    def base_problem(self, code: SlaveCode, model: Model) -> Optional[str]:
        """Relocations 42 and 43 hold the halves of an LDM address as the linker worked it out."""
        halves = code.relocations([LDM_HIGH, LDM_LOW])
        high_halves: Dict[Tuple[int, int], int] = {
            (symbol, addend): model.ldih.fields["disp"].read(code.word(address))
            for address, kind, symbol, addend in halves
            if kind == LDM_HIGH
        }
        for address, kind, symbol, addend in halves:
            home = self._symbols.section(symbol)
            named = self._symbols.kind(symbol) != STT_SECTION
            if kind != LDM_LOW or not named or not home or home.name not in (".ldm", ".ldm_fix"):
                continue
            word = code.word(address)
            high = high_halves.get((symbol, addend))
            if high is None and model.ldi.fields["rb"].read(word) != ZERO:
                continue
            low = model.ldi.fields["disp"].read(word)
            base = self._symbols.values[symbol] + addend - ((high or 0) << 16) - low
            # Pro's loads and stores keep a sub-opcode in the low three bits.
            base += -base % 8
            if base != self.base:
                return (
                    f"the linker's LDM base is {base:#x}, not {self.base:#x}; "
                    f"pass --ldm-base {base:#x}"
                )
        return None

    def _find_table(self) -> Optional[LdmTable]:
        index = self._symbols.find(TABLE_SYMBOL)
        home = None if index is None else self._symbols.section(index)
        if index is None or not home:
            return None
        address, size = self._symbols.values[index], self._symbols.sizes[index]
        if not home.address <= address <= address + size <= home.end:
            raise self._elf.damaged(f"{TABLE_SYMBOL} lies outside its section")
        return LdmTable(home, address, size // SLOT_BYTES)

    def _recorded_table(self, record: Optional[Record]) -> Optional[LdmTable]:
        """`strip` may have taken the symbol."""
        if not record or not self._elf.read(record.table, len(record.old_table)):
            return None
        home = self._elf.holding(record.table)
        return home and LdmTable(home, record.table, len(record.old_table) // SLOT_BYTES)

    def misplacement(self, section: Section) -> Optional[str]:
        if not self.base <= section.address < self.base + _FARTHEST:
            place = f"{section.name} is at {section.address:#x}"
            return f"{place}, but the base is {self.base:#x}; check --ldm-base"
        for other in self._others:
            if other.end > self.base and other.address < section.address:
                return f"{other.name} lies between the LDM base and it, as in an sw5cc link"
        return None

    def _measure(self) -> int:
        if self._elf.kind != ET_REL:
            ends = (it.end - (self.base if is_ldm(it) else self._tls_base) for it in self.sections)
            return max(ends, default=0)
        areas: Dict[Tuple[str, str], int] = {}
        for section in self.sections:
            kernel, name = overlay_name(section.name) or ("", section.name)
            areas[name, kernel] = areas.get((name, kernel), 0) + section.size
        largest = {name: size for (name, _), size in sorted(areas.items(), key=lambda it: it[1])}
        return sum(largest.values())
