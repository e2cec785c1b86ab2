"""The slave code as it was before the patch: its instructions, functions and GOT."""

from bisect import bisect_right
from itertools import compress, count
from typing import Callable, Dict, List, Optional, Set

from swlink.elf import relocations as rela
from swlink.elf.image import PT_TLS, Elf
from swlink.elf.symbols import STT_FUNC, STT_SECTION, Symbols
from swlink.opcodes.instruction import GP, NOP, OFFSET, Instruction
from swlink.opcodes.machine import Machine
from swlink.system.lazy import lazy
from swlink.verify.words import Reference, Words

WORD_MASK = (1 << 64) - 1
_THREAD_CONTROL_BYTES = 16


class OldCode:
    def __init__(self, elf: Elf, words: Words, machine: Machine) -> None:
        self.elf, self.words, self.machine = elf, words, machine
        self.addresses, self.loads = words.addresses, words.loads
        self.pairs, self.others = words.pairs, words.others
        self.symbols = Symbols(elf)
        self.got = elf.named(".got")
        named = [reference.symbol for reference in (*self.loads.values(), *self.others.values())]
        if max(named, default=-1) >= len(self.symbols):
            raise elf.damaged("a symbol index in its relocations is out of bounds")

    def at(self, address: int) -> Instruction:
        return self.machine.decoded[self.words.at(address)]

    def anywhere(self, address: int) -> Instruction:
        """In the code of either side."""
        if address in self.addresses:
            return self.at(address)
        return self.machine.host_decoded[(self.elf.integer(address, 4) or 0) & 0xFFFFFFFF]

    def where(self, test: Callable[[Instruction], object]) -> List[int]:
        """The test sees no displacements."""
        passing = {shape for shape in set(self._shapes) if test(self.machine.decoded[shape])}
        chosen = compress(count(self.words.start, 4), map(passing.__contains__, self._shapes))
        return [address for address in chosen if address in self.addresses]

    def is_padding(self, address: int) -> bool:
        """After a call that does not return, GCC still restores gp."""
        instruction = self.at(address)
        sets_gp = instruction.kind == OFFSET and instruction.result == GP
        return instruction.kind == NOP or sets_gp or not self.words.at(address)

    def runs_into(self, address: int) -> bool:
        """Whether the code before an address may go on to it with no branch."""
        address -= 4
        while address in self.addresses and self.is_padding(address):
            address -= 4
        return address in self.addresses and self.at(address).only_runs_on

    def got_entry(self, address: int) -> Optional[int]:
        if not self.got or not self.got.address <= address < self.got.end or address % 8:
            return None
        value = self.elf.integer(address, 8)
        return None if value is None else value & WORD_MASK

    def named_value(self, reference: Reference) -> Optional[int]:
        """What a GOT load yields by its relocation. A section symbol's addend does not tell."""
        kind, symbol, addend = reference
        if not symbol or self.symbols.kind(symbol) == STT_SECTION:
            return None
        if kind != rela.LITERAL and not self.symbols.is_defined(symbol):
            return None
        if kind == rela.GOTTPREL:
            alignments = [it.alignment for it in self.elf.segments if it.kind == PT_TLS]
            addend += max([_THREAD_CONTROL_BYTES, *alignments])
        return (self.symbols.values[symbol] + addend) & WORD_MASK

    def function(self, address: int) -> Optional[int]:
        """The start of the function that holds an address."""
        position = bisect_right(self._starts, address) - 1
        if position >= 0 and address < self.functions[self._starts[position]]:
            return self._starts[position]
        return None

    def is_in_whole_function(self, address: int) -> bool:
        """Whether it lies in a function that has a symbol, and is no `.cold` part of another."""
        start = self.function(address)
        return start is not None and not any(".cold" in name for name in self._names[start])

    def place(self, address: int) -> str:
        names = self._names.get(self.function(address) or 0, set()) - {""}
        if not names:
            return f"{address:#x}"
        return f"{address:#x} in {min(sorted(names), key=len)}"

    @lazy
    def gp_setters(self) -> Set[int]:
        return set(self.pairs.values())

    @lazy
    def code_symbols(self) -> List[int]:
        return self.symbols.inside(self.elf.slave_sections)

    @lazy
    def functions(self) -> Dict[int, int]:
        """Their ends, by their starts."""
        ends: Dict[int, int] = {}
        for index in self.code_symbols:
            start, size = self.symbols.values[index], self.symbols.sizes[index]
            if size and self.symbols.kind(index) == STT_FUNC and start in self.addresses:
                ends[start] = max(start + size, ends.get(start, 0))
        return ends

    @lazy
    def _starts(self) -> List[int]:
        return sorted(self.functions)

    @lazy
    def _names(self) -> Dict[int, Set[str]]:
        names: Dict[int, Set[str]] = {}
        for index in self.code_symbols:
            names.setdefault(self.symbols.values[index], set()).add(self.symbols.name(index))
        return names

    @lazy
    def _shapes(self) -> List[int]:
        return list(self.machine.shapes(self.words.all))
