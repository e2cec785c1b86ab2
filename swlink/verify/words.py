"""The checker's own reading of the slave code's words and relocations, and of their encoding."""

from itertools import islice
from typing import Collection, Dict, Iterable, List, NamedTuple, Optional

from swlink.elf import relocations as rela
from swlink.elf.image import Elf
from swlink.opcodes.instruction import LOAD, NOP, OFFSET, ZERO
from swlink.opcodes.machine import Machine, machine_for
from swlink.opcodes.model import Model
from swlink.system.lazy import lazy
from swlink.verify.claims import Unproved

_SAMPLES = 200


class Reference(NamedTuple):
    kind: int
    symbol: int
    addend: int


class LoadUse(NamedTuple):
    address: int
    is_call: bool
    is_division: bool


class Words:
    def __init__(self, elf: Elf) -> None:
        spans = [range(section.address, section.end - 3, 4) for section in elf.slave_sections]
        self.addresses: Collection[int] = spans[0] if len(spans) == 1 else set().union(*spans)
        self.start = min(span.start for span in spans)
        size = max(section.end for section in elf.slave_sections) - self.start
        if size > len(elf.data) or any(span.start % 4 for span in spans):
            raise elf.damaged("the slave code is misaligned, or larger than the file")
        data = bytearray(size + -size % 4)
        for section in elf.slave_sections:
            data[section.address - self.start : section.end - self.start] = elf.contents(section)
        self.all = memoryview(data).cast("I")

        self._rows = rows = rela.slave_relocations(elf)
        self.loads = _by_address(rows.of_kinds(rela.GOT_LOADS))
        pairs = rows.of_kinds([rela.GPDISP])
        # Each gp pair's `ldi`, by its `ldih`.
        self.pairs = {high: high + step for high, step in zip(pairs.offsets, pairs.addends)}
        self.others = _by_address(rows.without({0, rela.LITUSE, rela.GPDISP, *_NAMED_APART}))
        marked = [*self.loads, *self.pairs, *self.pairs.values()]
        if not all(map(self.addresses.__contains__, marked)):
            raise elf.damaged("a relocation lies outside the slave code")

    def at(self, address: int) -> int:
        if address not in self.addresses:
            raise Unproved(f"{address:#x} is not in the slave code")
        return self.all[(address - self.start) >> 2]

    @lazy
    def uses(self) -> Dict[int, List[LoadUse]]:
        """Of each GOT load. Their rows follow the load's row."""
        uses: Dict[int, List[LoadUse]] = {}
        load = None
        for address, kind, symbol, addend in zip(*self._rows):
            if kind in rela.GOT_LOADS:
                load = address
                uses[load] = []
            elif load is not None and kind == rela.LITUSE:
                is_division = addend == rela.LITUSE_DIVISION
                uses[load].append(LoadUse(address, addend in rela.LITUSE_CALLS, is_division))
            elif load is not None and kind == rela.BRADDR and symbol == self.loads[load].symbol:
                # ld has relaxed this call. It may still rely on the load.
                uses[load].append(LoadUse(address, is_call=False, is_division=False))
            else:
                load = None
        return uses


_NAMED_APART = (rela.HINT, *rela.GOT_LOADS)


def _by_address(rows: rela.Relocations) -> Dict[int, Reference]:
    return dict(zip(rows.offsets, map(Reference, rows.kinds, rows.symbols, rows.addends)))


def pick_machine(words: Words, models: Iterable[Model]) -> Optional[Machine]:
    """The one under which most relocated words make sense. A corrupt word must not hide it."""
    best, best_share = None, 0.5
    for machine in map(machine_for, models):
        share = _share_that_fits(words, machine)
        if share == 1:
            return machine  # asking for the next model may run the assembler
        if share > best_share:
            best, best_share = machine, share
    return best


def _share_that_fits(words: Words, machine: Machine) -> float:
    fits = [machine.model.ldih.matches(words.at(it)) for it in islice(words.pairs, _SAMPLES)]
    for address in islice(words.loads, _SAMPLES):
        load = machine.decoded[words.at(address)]
        is_patched = load.kind in (OFFSET, NOP) and load.base == ZERO
        fits.append(is_patched or (load.kind == LOAD and load.width == 8))
    if fits:
        return sum(fits) / len(fits)
    ret = machine.model.formats.get("ret")
    return 1 if ret and any(map(ret.matches, words.all)) else 0
