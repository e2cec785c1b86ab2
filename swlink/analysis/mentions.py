"""Every place in the file that holds or forms an address of some symbols: code of both sides, data.

Under -q a section symbol's addend stays relative to the input section, so the address has to be
read from the bytes. Where they do not tell for sure, a mention has every value that they allow.
"""

from typing import AbstractSet, Dict, Iterable, Iterator, List, NamedTuple, Optional, Set, Tuple

from swlink.analysis.gp import GpFinder
from swlink.elf import relocations as rela
from swlink.elf.image import SHF_EXECINSTR, Section
from swlink.elf.symbols import STT_SECTION
from swlink.opcodes.instruction import OFFSET, Instruction
from swlink.program.code import Listing, Relocation
from swlink.program.program import Program

# These say how an instruction is used, or give half an address.
_NO_ADDRESS = (0, rela.LITUSE, rela.GPDISP, rela.HINT, rela.GPRELHIGH)
_FARTHEST_HIGH_HALF = 64


class Mention(NamedTuple):
    address: int
    section: Section
    kind: int
    symbol: int
    addend: int
    # One of these is the address. None if it may be any in the symbol's section.
    values: Optional[List[int]]

    @property
    def is_in_host_code(self) -> bool:
        return bool(self.section.flags & SHF_EXECINSTR) and not self.section.is_slave_code

    @property
    def is_in_data(self) -> bool:
        return not self.section.flags & SHF_EXECINSTR


class Mentions:
    def __init__(self, program: Program, listing: Listing, gps: GpFinder) -> None:
        self._program, self._elf, self._listing, self._gps = program, program.elf, listing, gps

    def of(self, symbols: AbstractSet[int]) -> List[Mention]:
        """But for slave code's GOT loads that serve only calls."""
        code = self._program.code
        rows = [it for it in code.relocations() if it[2] in symbols]
        for (kind, symbol, addend, _), addresses in code.loads.items():
            if symbol in symbols and not code.call_loads.issuperset(addresses):
                rows += (
                    (at, kind, symbol, addend) for at in addresses if at not in code.call_loads
                )
        mentions = list(self._read(rows))
        for section, table, numbers in rela.relocations_naming(self._elf, symbols):
            if section.name != ".eh_frame":
                mentions += self._read([table.row(number) for number in numbers])
        return mentions

    def instruction(self, address: int) -> Instruction:
        if self._program.code.holds(address):
            return self._listing.at(address)
        return self._listing.machine.host_decoded[(self._elf.integer(address, 4) or 0) & 0xFFFFFFFF]

    def _read(self, rows: List[Relocation]) -> Iterator[Mention]:
        highs: Dict[Tuple[int, int], Dict[int, int]] = {}
        for address, kind, symbol, addend in rows:
            if kind == rela.GPRELHIGH:
                half = self._elf.integer(address, 2) or 0
                highs.setdefault((symbol, addend), {})[address] = half << 16
        for address, kind, symbol, addend in rows:
            section = self._elf.holding(address)
            if section and kind not in _NO_ADDRESS:
                values = self._values((address, kind, symbol, addend), highs)
                yield Mention(address, section, kind, symbol, addend, values)

    def _values(
        self, row: Relocation, highs: Dict[Tuple[int, int], Dict[int, int]]
    ) -> Optional[List[int]]:
        address, kind, symbol, addend = row
        symbols, integer = self._program.symbols, self._elf.integer
        if kind == rela.REFQUAD:
            return [integer(address, 8) or 0]
        home = symbols.section(symbol)
        if symbols.kind(symbol) != STT_SECTION or not home:
            return [symbols.values[symbol] + addend]
        distances: Iterable[int] = [integer(address, 4 if kind == rela.GPREL32 else 2) or 0]
        if kind == rela.GPRELLOW:
            halves = self._high_halves(address, highs.get((symbol, addend), {}))
            distances = [half + low for half in halves for low in distances]
        elif kind not in (rela.GPREL32, rela.GPREL16, rela.LITERAL):
            return None
        values = {gp + distance for gp in self._gps.possible(address) for distance in distances}
        if kind == rela.LITERAL:
            values = set(filter(None, map(self._program.got_entry, values)))
        return sorted(it for it in values if home.address <= it - addend <= home.end) or None

    def _high_halves(self, low: int, highs: Dict[int, int]) -> Set[int]:
        """The one that reaches the low half's register in a straight line, or else all of them.

        The nearest will not do: with -fdata-sections every object's symbol and addend are the same.
        """
        register = self.instruction(low).base
        for address in range(low - 4, low - 4 * _FARTHEST_HIGH_HALF, -4):
            instruction = self.instruction(address)
            if instruction.may_write(register) and instruction.kind == OFFSET and address in highs:
                return {highs[address]}
            if instruction.may_write(register) or not instruction.only_runs_on:
                break
        return set(highs.values())
