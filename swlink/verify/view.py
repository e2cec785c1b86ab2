"""The checker's own reading of a file's slave code."""

from bisect import bisect_right
from itertools import compress, count, islice
from typing import Callable, Collection, Dict, Iterable, List, NamedTuple, Optional, Set, Tuple

from swlink.elf import relocations as rela
from swlink.elf.image import PT_TLS, Elf
from swlink.elf.symbols import STT_FUNC, STT_SECTION, Symbols
from swlink.opcodes.instruction import GP, LOAD, NOP, OFFSET, ZERO, Instruction
from swlink.opcodes.machine import Machine, machine_for
from swlink.opcodes.model import Model
from swlink.system.lazy import lazy
from swlink.verify.claims import Unproved

WORD_MASK = (1 << 64) - 1


class Reference(NamedTuple):
    kind: int
    symbol: int
    addend: int


class Code:
    """The words of the slave code, and their relocations."""

    def __init__(self, elf: Elf) -> None:
        spans = [range(it.address, it.end - 3, 4) for it in elf.slave_sections]
        self.addresses: Collection[int] = spans[0] if len(spans) == 1 else set().union(*spans)
        self.start, stop = min(it.start for it in spans), max(it.stop for it in spans) + 3
        if stop - self.start > len(elf.data) or any(it.start % 4 for it in spans):
            raise elf.damaged("the slave code is misaligned, or larger than the file")
        data = bytearray((stop - self.start + 3) & ~3)
        for part in elf.slave_sections:
            data[part.address - self.start : part.end - self.start] = elf.contents(part)
        self.words = memoryview(data).cast("I")
        self.loads: Dict[int, Reference] = {}
        # For each load, its uses: the address, and LITUSE's addend or None.
        self.uses: Dict[int, List[Tuple[int, Optional[int]]]] = {}
        self.pairs: Dict[int, int] = {}
        self.others: Dict[int, Reference] = {}
        tables = rela.relocation_sections(elf)
        for table in (it for part in elf.slave_sections for it in tables.get(part.number, ())):
            load = 0
            for address, kind, symbol, addend in zip(*rela.read_relocations(elf, table)):
                if kind == rela.GPDISP:
                    self.pairs[address], load = address + addend, 0
                elif kind in rela.GOT_LOADS:
                    self.loads[address], load = Reference(kind, symbol, addend), address
                    self.uses[address] = []
                elif kind == rela.LITUSE and load:
                    self.uses[load].append((address, addend))
                else:
                    if kind and kind != rela.HINT:
                        self.others[address] = Reference(kind, symbol, addend)
                    if kind == rela.BRADDR and load and self.loads[load].symbol == symbol:
                        self.uses[load].append((address, None))
                    else:
                        load = 0

        if not all(it in self.addresses for it in (*self.loads, *self.pairs, *self.pairs.values())):
            raise elf.damaged("a relocation lies outside the slave code")

    def word(self, address: int) -> int:
        if address not in self.addresses:
            raise Unproved(f"{address:#x} is not in the slave code")
        return self.words[(address - self.start) >> 2]


def pick_machine(code: Code, models: Iterable[Model]) -> Optional[Machine]:
    """The one under which most relocated words make sense. A corrupt one must not hide it."""
    highs, loads = (list(map(code.word, islice(it, 200))) for it in (code.pairs, code.loads))

    def share(machine: Machine) -> float:
        if not highs + loads:
            ret = machine.model.formats.get("ret")
            return bool(ret and any(map(ret.matches, code.words)))
        found = [machine.decoded[word] for word in loads]
        fitting = sum(map(machine.model.ldih.matches, highs)) + sum(
            (it.kind, it.width) == (LOAD, 8) or (it.kind in (OFFSET, NOP) and it.base == ZERO)
            for it in found
        )
        return fitting / len(highs + loads)

    best, most = None, 0.5
    for machine in map(machine_for, models):
        fitting = share(machine)
        if fitting > most:
            best, most = machine, fitting
        # None can fit better, and asking for the next model may run the assembler.
        if most == 1:
            break
    return best


class View:
    def __init__(self, elf: Elf, code: Code, machine: Machine) -> None:
        self.elf, self.machine, self._code = elf, machine, code
        self.words, self.word = code.addresses, code.word
        self.loads, self.uses, self.pairs, self.others = (
            code.loads,
            code.uses,
            code.pairs,
            code.others,
        )
        self.symbols = Symbols(elf)
        self._decoded = machine.decoded
        self.got = elf.named(".got")
        named = (it.symbol for it in (*code.loads.values(), *code.others.values()))
        if max(named, default=-1) >= len(self.symbols):
            raise elf.damaged("a symbol index in its relocations is out of bounds")

    def at(self, address: int) -> Instruction:
        return self._decoded[self.word(address)]

    def anywhere(self, address: int) -> Instruction:
        """In the code of either side."""
        if address in self.words:
            return self.at(address)
        return self.machine.host_decoded[(self.elf.integer(address, 4) or 0) & 0xFFFFFFFF]

    def is_padding(self, address: int) -> bool:
        """After a call that does not return, GCC still restores gp."""
        found = self.at(address)
        is_gp = (found.kind, found.result) == (OFFSET, GP)
        return found.kind == NOP or is_gp or not self.word(address)

    def runs_into(self, address: int) -> bool:
        address -= 4
        while address in self.words and self.is_padding(address):
            address -= 4
        return address in self.words and self.at(address).only_runs_on

    def is_proper(self, address: int) -> bool:
        """Whether it lies in a function that has a symbol, and is no `.cold` part of another."""
        start = self.function(address)
        return start is not None and not any(".cold" in name for name in self.names[start])

    @lazy
    def gp_setters(self) -> Set[int]:
        return set(self.pairs.values())

    @lazy
    def divisions(self) -> Set[int]:
        return {
            at for uses in self.uses.values() for at, how in uses if how == rela.LITUSE_DIVISION
        }

    def where(self, test: Callable[[Instruction], object]) -> List[int]:
        """The test sees no displacements."""
        shapes = self.machine.shapes(self._code.words)
        passing = {shape for shape in set(shapes) if test(self._decoded[shape])}
        found = compress(count(self._code.start, 4), map(passing.__contains__, shapes))
        return [address for address in found if address in self.words]

    def got_entry(self, address: int) -> Optional[int]:
        inside = self.got and self.got.address <= address < self.got.end and not address % 8
        value = self.elf.integer(address, 8) if inside else None
        return None if value is None else value & WORD_MASK

    def named_value(self, reference: Reference) -> Optional[int]:
        """What a GOT load yields by its relocation. A section symbol's addend does not tell."""
        kind, symbol, addend = reference
        if not symbol or self.symbols.kind(symbol) == STT_SECTION:
            return None
        if kind != rela.LITERAL and not self.symbols.is_defined(symbol):
            return None
        if kind == rela.GOTTPREL:
            addend += max([16, *(it.alignment for it in self.elf.segments if it.kind == PT_TLS)])
        return (self.symbols.values[symbol] + addend) & WORD_MASK

    @lazy
    def code_symbols(self) -> List[int]:
        return self.symbols.inside(self.elf.slave_sections)

    @lazy
    def functions(self) -> Dict[int, int]:
        """Their ends, by their starts."""
        ends: Dict[int, int] = {}
        for index in self.code_symbols:
            start, size = self.symbols.values[index], self.symbols.sizes[index]
            if size and self.symbols.kind(index) == STT_FUNC and start in self.words:
                ends[start] = max(start + size, ends.get(start, 0))
        return ends

    @lazy
    def _starts(self) -> List[int]:
        return sorted(self.functions)

    def function(self, address: int) -> Optional[int]:
        position = bisect_right(self._starts, address) - 1
        start = self._starts[position] if position >= 0 else None
        return start if start is not None and address < self.functions[start] else None

    @lazy
    def names(self) -> Dict[int, Set[str]]:
        found: Dict[int, Set[str]] = {}
        for index in self.code_symbols:
            found.setdefault(self.symbols.values[index], set()).add(self.symbols.name(index))
        return found

    def place(self, address: int) -> str:
        names = self.names.get(self.function(address) or 0, set()) - {""}
        return f"{address:#x}" + (
            f" in {min(names, key=lambda it: (len(it), it))}" if names else ""
        )
