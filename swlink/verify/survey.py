"""Every way into the slave code, and every relocation that may name an address."""

from bisect import bisect_right
from functools import lru_cache
from typing import AbstractSet, Dict, Iterable, Iterator, List, NamedTuple, Optional, Set, Tuple

from swlink.elf import relocations as rela
from swlink.elf.symbols import STB_LOCAL, STT_FUNC, STT_OBJECT, STT_SECTION
from swlink.elf.unwind import landing_pads
from swlink.opcodes import instruction as kinds
from swlink.opcodes.instruction import CALLEE_ADDRESS, GP
from swlink.opcodes.runtime import DIVIDE, runtime_function
from swlink.opcodes.saves import WHOLE_CONTEXT, unsaved_registers
from swlink.system.lazy import lazy
from swlink.verify.gp import PAIR_BYTES, Gp
from swlink.verify.view import Reference, View

_NO_ADDRESS = (0, rela.LITUSE, rela.GPDISP, rela.HINT, rela.GPRELHIGH)


class Naming(NamedTuple):
    address: int
    reference: Reference
    # All that the bytes allow it to be. None for anywhere in its symbol's section.
    values: Optional[List[int]]


class Survey:
    def __init__(self, view: View, gp: Gp) -> None:
        self._view, self._gp = view, gp
        self.unsaved = lru_cache(maxsize=None)(self._unsaved)
        # Where each call goes, as far as its word or its relocation says.
        self.callees: Dict[int, Optional[int]] = {}
        self.sources: Dict[int, List[int]] = {}
        for load, uses in view.uses.items():
            calls = [at for at, how in uses if how in rela.LITUSE_CALLS and at in view.words]
            self.callees.update(dict.fromkeys(calls, gp.loaded_by(load)))
        for address in view.where(lambda it: it.kind in (kinds.BRANCH, kinds.CONDITIONAL)):
            self.callees[address] = view.at(address).target(address)
        for source, target in self.callees.items():
            self.sources.setdefault(target or 0, []).append(source)
        symbols = view.symbols
        self.named = {
            symbols.values[index]
            for index in view.code_symbols
            if symbols.binding(index) != STB_LOCAL and symbols.kind(index) != STT_OBJECT
        }
        ends = [end for it in view.elf.slave_sections for end in (it.address, it.end)]
        pads = landing_pads(view.elf, range(min(ends), max(ends)))
        self.has_unread_pads = pads is None
        self.pads = {call: pad.address for pad in pads or () for call in pad.calls[::4]}

    def is_division(self, call: int) -> bool:
        view, callee = self._view, self.callees.get(call) or 0
        if view.at(call).result != kinds.DIVISION_RETURN:
            return False
        known = map(runtime_function, view.names.get(view.function(callee) or callee, ()))
        return call in view.divisions or any(it and it.does == DIVIDE for it in known)

    def part(self, address: int) -> range:
        """A function, or the code between two places where one starts."""
        start = self._view.function(address)
        if start is not None:
            return range(start, self._view.functions[start], 4)
        position = bisect_right(self._edges, address)
        return range(self._edges[position - 1], self._edges[position], 4)

    def _unsaved(self, part: range) -> List[int]:
        return unsaved_registers(map(self._view.at, part), self._view.machine.convention.kept)

    @lazy
    def global_registers(self) -> Set[int]:
        """Those that some function uses unsaved."""
        each = (
            self.unsaved(self.part(it)) for it in filter(self._view.is_proper, self._view.functions)
        )
        return {register for found in each if len(found) < WHOLE_CONTEXT for register in found}

    @lazy
    def _edges(self) -> List[int]:
        view = self._view
        starts = {it for it in view.pairs if view.at(it).base == CALLEE_ADDRESS} | self.named
        starts.update(it or 0 for at, it in self.callees.items() if view.at(at).is_call)
        starts.update(it or 0 for at, it in self.callees.items() if view.at(at).kind == kinds.JUMP)
        starts -= {it + PAIR_BYTES for it in starts if it in view.pairs}
        starts = {it for it in starts if it in view.words and view.function(it) is None}
        sections = ((it.address, it.end) for it in view.elf.slave_sections)
        return sorted(starts.union(view.functions, view.functions.values(), *sections))

    @lazy
    def held(self) -> Set[int]:
        """The code addresses that some code or data holds, other than in a jump table."""
        found = (
            it for it in self._in_code if it.reference.kind not in (rela.GPREL32, *rela.BRANCHES)
        )
        return {value for naming in found for value in self._targets(naming)}

    @lazy
    def cases(self) -> Dict[int, List[List[int]]]:
        """For each label of a jump table, the runs of entries that it stands in."""
        entries = {it.address: it for it in self._in_code if it.reference.kind == rela.GPREL32}
        found: Dict[int, List[List[int]]] = {}
        run: List[int] = []
        for address in sorted(entries):
            run = run if address - 4 in entries else []
            distance = self._view.elf.integer(address, 4) or 0
            for label in self._targets(entries[address]):
                if self._gp.at(label) in (None, label - distance):
                    run.append(label)
                    found.setdefault(label, []).append(run)
        return found

    def _targets(self, naming: Naming) -> Iterable[int]:
        view, values = self._view, naming.values
        if values is None or len(values) == 1:
            return view.functions if values is None else values
        # No input section starts inside a function.
        origins = ((it, it - naming.reference.addend) for it in values)
        return [it for it, origin in origins if view.function(origin) in (None, origin)]

    @lazy
    def _in_code(self) -> List[Naming]:
        words = self._view.words
        inside = {n for n, value in enumerate(self._view.symbols.values) if value in words}
        return list(self.namings(inside.union(self._view.code_symbols)))

    def namings(self, symbols: AbstractSet[int]) -> Iterator[Naming]:
        view = self._view
        in_slave_code = {**view.loads, **view.others}
        only_called = {
            load
            for load, uses in view.uses.items()
            if uses and all(it[1] in rela.LITUSE_CALLS for it in uses)
        }
        tables = [
            {
                at: it
                for at, it in in_slave_code.items()
                if it.symbol in symbols and at not in only_called
            }
        ]
        for section, table, rows in rela.relocations_naming(view.elf, symbols):
            named = (table.row(row) for row in rows if table.kinds[row] not in _NO_ADDRESS[:-1])
            tables += [{it[0]: Reference(*it[1:]) for it in named}] * (section.name != ".eh_frame")
        for references in tables:
            highs: Dict[Reference, Set[int]] = {}
            for address, reference in references.items():
                if reference.kind == rela.GPRELHIGH:
                    highs.setdefault(reference._replace(kind=rela.GPRELLOW), set()).add(address)
            for address, reference in references.items():
                if reference.kind not in _NO_ADDRESS:
                    values = self._values(address, reference, highs.get(reference, set()))
                    yield Naming(address, reference, values)

    def _values(self, address: int, reference: Reference, highs: Set[int]) -> Optional[List[int]]:
        view, (kind, symbol, addend) = self._view, reference
        home, integer = view.symbols.section(symbol), view.elf.integer
        if kind == rela.REFQUAD:
            return [integer(address, 8) or 0]
        if view.symbols.kind(symbol) != STT_SECTION or not home:
            return [view.symbols.values[symbol] + addend]
        if kind not in (rela.GPREL32, rela.GPREL16, rela.GPRELLOW, rela.LITERAL):
            return None
        # A high half that reaches this one's register on one path is the one on every path.
        register, before = view.anywhere(address).base, address - 4
        while address - before < 256 and not view.anywhere(before).may_write(register):
            before -= 4 if view.anywhere(before).only_runs_on else 256
        highs = {before} if before in highs and address - before < 256 else highs
        uppers = {(integer(it, 2) or 0) << 16 for it in highs} if kind == rela.GPRELLOW else {0}
        lower = integer(address, 4 if kind == rela.GPREL32 else 2) or 0
        values = {gp + upper + lower for gp in self._gps(address) for upper in uppers}
        values = set(filter(None, map(view.got_entry, values))) if kind == rela.LITERAL else values
        return [it for it in values if home.address <= it - addend <= home.end] or None

    def _gps(self, address: int) -> Set[int]:
        """That of the function, on either side, or else every one that a function sets."""
        gp = self._gp.at(address)
        if not gp:
            start, end, gp = self._host[bisect_right(self._host, (address + 1,)) - 1]
            gp = gp if start <= address < end else None
        return {gp} if gp else self._every_gp

    @lazy
    def _host(self) -> List[Tuple[int, int, int]]:
        view, found = self._view, [(0, 0, 0)]
        for index, start in enumerate(view.symbols.values):
            if view.symbols.kind(index) == STT_FUNC and start not in view.words:
                high, low = view.anywhere(start), view.anywhere(start + 4)
                shape = [(it.kind, it.result, it.base) for it in (high, low)]
                if shape == [(kinds.OFFSET, GP, CALLEE_ADDRESS), (kinds.OFFSET, GP, GP)]:
                    gp = start + high.displacement + low.displacement
                    found.append((start, start + view.symbols.sizes[index], gp))
        return sorted(found)

    @lazy
    def _every_gp(self) -> Set[int]:
        return self._gp.known.union(gp for _, _, gp in self._host[1:])
