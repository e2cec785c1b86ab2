"""The checker's own reading of a file's slave code."""

from bisect import bisect_right
from typing import Callable, Dict, Iterable, List, NamedTuple, Optional, Set, Tuple

from swlink.elf import relocations as rela
from swlink.elf.image import PT_TLS, Elf
from swlink.elf.symbols import STT_FUNC, STT_SECTION, Symbols
from swlink.opcodes.instruction import GP, LOAD, NOP, OFFSET, ZERO, Instruction
from swlink.opcodes.machine import Machine, machine_for
from swlink.opcodes.model import Model
from swlink.system.lazy import lazy

WORD_MASK = (1 << 64) - 1


class Reference(NamedTuple):
    kind: int
    symbol: int
    addend: int


def code_words(elf: Elf) -> Dict[int, int]:
    words: Dict[int, int] = {}
    for section in elf.slave_sections:
        words.update(zip(range(section.address, section.end, 4), elf.words(section)))
    return words


class Relocated:
    """The relocations of the slave code."""

    def __init__(self, elf: Elf) -> None:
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

    def __bool__(self) -> bool:
        return bool(self.loads or self.pairs or self.others)


def pick_machine(
    words: Dict[int, int], relocated: Relocated, models: Iterable[Model]
) -> Optional[Machine]:
    """The first under which most relocated words make sense. A corrupt one must not hide it."""
    highs = [words.get(address, 0) for address in relocated.pairs][:200]
    loads = [words.get(address, 0) for address in relocated.loads][:200]
    for machine in map(machine_for, models):
        found = [machine.decoded[word] for word in loads]
        fitting = sum(map(machine.model.ldih.matches, highs)) + sum(
            (it.kind, it.width) == (LOAD, 8) or (it.kind in (OFFSET, NOP) and it.base == ZERO)
            for it in found
        )
        ret = machine.model.formats.get("ret")
        returns = ret and not highs + loads and any(map(ret.matches, words.values()))
        if 2 * fitting > len(highs) + len(loads) or returns:
            return machine
    return None


class View:
    def __init__(self, elf: Elf, words: Dict[int, int], relocated: Relocated, machine: Machine):
        self.elf, self.words, self.machine = elf, words, machine
        self.loads, self.uses = relocated.loads, relocated.uses
        self.pairs, self.others = relocated.pairs, relocated.others
        self.symbols = Symbols(elf)
        self._decoded = machine.decoded
        self.got = elf.named(".got")
        named = (it.symbol for it in (*relocated.loads.values(), *relocated.others.values()))
        if max(named, default=-1) >= len(self.symbols):
            raise elf.damaged("a symbol index in its relocations is out of bounds")
        if not words.keys() >= {*relocated.loads, *relocated.pairs, *relocated.pairs.values()}:
            raise elf.damaged("a relocation lies outside the slave code")

    def at(self, address: int) -> Instruction:
        return self._decoded[self.words[address]]

    def anywhere(self, address: int) -> Instruction:
        """In the code of either side."""
        if address in self.words:
            return self.at(address)
        return self.machine.host_decoded[(self.elf.integer(address, 4) or 0) & 0xFFFFFFFF]

    def is_padding(self, address: int) -> bool:
        """After a call that does not return, GCC still restores gp."""
        found = self.at(address)
        return (
            found.kind == NOP
            or (found.kind, found.result) == (OFFSET, GP)
            or not self.words[address]
        )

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
        shapes = self.machine.shapes(list(self.words.values()))
        passing = {shape for shape in set(shapes) if test(self._decoded[shape])}
        return [address for address, shape in zip(self.words, shapes) if shape in passing]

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
