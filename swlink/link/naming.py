"""The aliases of one build: what the links leave undefined, matched with what the inputs define."""

import os
import re
from typing import Dict, Iterable, List, Optional, Sequence, Set, Tuple

from swlink.elf.image import SHT_RELA, Elf
from swlink.elf.relocations import read_relocations, relocation_sections
from swlink.elf.symbols import STB_LOCAL, STB_WEAK, STT_FUNC, Symbols
from swlink.link.inputs import Inputs
from swlink.names.aliases import parse_aliases, resolve
from swlink.names.demangle import PREFIX, run_demangler
from swlink.options import Options
from swlink.table import TABLE_SYMBOL
from swlink.toolchain import Toolchain

Aliases = Tuple[Tuple[str, str], ...]
# A lenient link speaks English. Its messages also quote defined names: "in function `f'".
_UNDEFINED = re.compile(
    rb"undefined (?:reference to|symbol) `([^']+)'|symbol `([^']+)' (?:isn't|not) defined"
)


class Naming:
    def __init__(self, options: Options, toolchain: Toolchain) -> None:
        self._given = parse_aliases(options.alias)
        self._by_rule = not options.no_rename
        self._toolchain = toolchain
        self._demangler: Optional[str] = None
        self.defined: Set[str] = set()
        self.warnings: Set[str] = set()
        self._missing: Set[str] = set()
        # Host names whose aliases are never dropped.
        self.certain: Set[str] = set()

    def start_from(self, inputs: Inputs) -> None:
        given = [*self._given, *self._given.values()]
        self.defined = inputs.definitions([TABLE_SYMBOL, *given])
        self.warnings, self._missing, self.certain = set(), set(), set()

    def recognise(self, values: Dict[str, int]) -> Aliases:
        """The aliases in a finished program, given the values of its slave code's symbols."""
        slave_side = {name for name in values if name.startswith(PREFIX)} - set(self._given)
        slave_side |= values.keys() & set(self._given.values())
        found = resolve(values, slave_side, self._given, self._by_rule, self._demangle).aliases
        return tuple(sorted(pair for pair in found.items() if values[pair[0]] == values[pair[1]]))

    def extended(self, aliases: Aliases, undefined: Iterable[str]) -> Aliases:
        resolution = resolve(undefined, self.defined, self._given, self._by_rule, self._demangle)
        self.warnings.update(resolution.warnings)
        return tuple(sorted({**resolution.aliases, **dict(aliases)}.items()))

    def after_link(self, aliases: Aliases, elf: Elf, symbols: Symbols) -> Aliases:
        undefined = {symbols.name(index): index for index in symbols.undefined()}
        wanted = [name for name in undefined if PREFIX in name or name in self._given]
        self._missing = {name for name in wanted if symbols.binding(undefined[name]) != STB_WEAK}
        if self._missing:
            # Code from a source on the link line is in no input that can still be read.
            slave_symbols = symbols.inside(elf.slave_sections)
            exported = (at for at in slave_symbols if symbols.binding(at) != STB_LOCAL)
            self.defined.update(set(map(symbols.name, exported)) - dict(aliases).keys())
        return self.extended(self._still_used(aliases, elf, symbols), wanted)

    def after_failure(self, aliases: Aliases, stderr: bytes) -> Aliases:
        """An undefined hidden symbol fails even a lenient link, and only the message names it."""
        named = {
            os.fsdecode(b"".join(found)) for found in _UNDEFINED.findall(stderr)
        } - self.defined
        self._missing = {name for name in named if PREFIX in name or name in self._given}
        return self.extended(aliases, self._missing)

    def hints(self, aliases: Aliases, output: Optional[Elf]) -> List[str]:
        """Why symbols stayed undefined. `output` is that of the last lenient link."""
        from swlink.names.hints import explain_missing

        missing = sorted(self._missing - dict(aliases).keys() - self.defined)
        if not self._by_rule:
            could = resolve(missing, self.defined, {}, True, self._demangle).aliases
            missing = [name for name in missing if name not in could]
        kernels = {slave for _, slave in aliases}
        if output and missing:
            kernels |= _slave_functions_named_by_host(output) - dict(aliases).keys()
        return explain_missing(missing, self.defined, kernels, self._given, self._demangle)

    def _still_used(self, aliases: Aliases, elf: Elf, symbols: Symbols) -> Aliases:
        """A kernel can displace the archive member that named another in an earlier round."""
        unused = dict(aliases).keys() - self.certain
        unseen = set(symbols.named(unused))
        for table in elf.of_kind(SHT_RELA):
            if unseen:
                seen = unseen.intersection(read_relocations(elf, table).symbols)
                unseen -= seen
                unused -= set(map(symbols.name, seen))
        # One that is wanted without a relocation comes back in the next round, and then stays.
        self.certain |= unused
        return tuple(pair for pair in aliases if pair[0] not in unused)

    def _demangle(self, names: Iterable[str], options: Sequence[str]) -> Dict[str, str]:
        if self._demangler is None:
            # The toolchain's own knows its compiler's manglings; an old login node's may not.
            self._demangler = next(self._toolchain.helper_programs("c++filt"), "")
        return run_demangler(names, options, self._demangler)


def _slave_functions_named_by_host(elf: Elf) -> Set[str]:
    symbols = Symbols(elf)
    named: Set[int] = set()
    for number, tables in relocation_sections(elf).items():
        if elf.sections[number].takes_memory and not elf.sections[number].is_slave_code:
            named.update(*(read_relocations(elf, table).symbols for table in tables))
    functions = named.intersection(symbols.inside(elf.slave_sections))
    return {symbols.name(index) for index in functions if symbols.kind(index) == STT_FUNC}
