"""The aliases of one build: what the links leave undefined, matched with what the inputs define."""

import os
import re
from typing import Dict, FrozenSet, Iterable, List, NamedTuple, Optional, Set

from swlink.elf.image import SHT_RELA, Elf
from swlink.elf.relocations import read_relocations, relocation_sections
from swlink.elf.symbols import STB_LOCAL, STB_WEAK, STT_FUNC, Symbols
from swlink.link.recipe import Aliases
from swlink.names.aliases import RUNTIME_PREFIX, resolve
from swlink.names.demangle import PREFIX
from swlink.names.hints import explain_missing
from swlink.names.remangle import Demangler

# A lenient link speaks English. Its messages also quote defined names: "in function `f'".
_UNDEFINED = re.compile(
    rb"undefined (?:reference to|symbol) `([^']+)'|symbol `([^']+)' (?:isn't|not) defined"
)


class Rules(NamedTuple):
    given: Dict[str, str]
    by_rule: bool
    demangler: Demangler


class Names(NamedTuple):
    """What the rounds so far have shown."""

    defined: FrozenSet[str]
    aliases: Aliases = ()
    # Host names whose aliases were dropped once. If they come back, they stay.
    dropped: FrozenSet[str] = frozenset()
    # What the last link left undefined, though it needs it.
    missing: FrozenSet[str] = frozenset()
    warnings: FrozenSet[str] = frozenset()


def after_link(names: Names, rules: Rules, elf: Elf, symbols: Symbols) -> Names:
    # An old ld lists, as local, what only the code that --gc-sections removed refers to.
    undefined = {
        symbols.name(index): symbols.binding(index)
        for index in symbols.undefined()
        if symbols.binding(index) != STB_LOCAL
    }
    wanted = [name for name in undefined if _concerns_us(name, rules)]
    missing = frozenset(name for name in wanted if undefined[name] != STB_WEAK)
    defined = names.defined
    if missing:
        # Code from a source on the link line is in no input that can still be read.
        slave_symbols = symbols.inside(elf.slave_sections)
        exported = (at for at in slave_symbols if symbols.binding(at) != STB_LOCAL)
        defined |= set(map(symbols.name, exported)) - dict(names.aliases).keys()
    # A kernel can displace the archive member that named another in an earlier round.
    unused = _unreferenced(dict(names.aliases).keys() - names.dropped, elf, symbols)
    kept = tuple(pair for pair in names.aliases if pair[0] not in unused)
    return _extended(
        Names(defined, kept, names.dropped | unused, missing, names.warnings), rules, wanted
    )


def after_failure(names: Names, rules: Rules, stderr: bytes) -> Names:
    """An undefined hidden symbol fails even a lenient link, and only the message names it."""
    named = {os.fsdecode(b"".join(groups)) for groups in _UNDEFINED.findall(stderr)} - names.defined
    missing = frozenset(name for name in named if _concerns_us(name, rules))
    return _extended(names._replace(missing=missing), rules, missing)


def hints(names: Names, rules: Rules, output: Optional[Elf]) -> List[str]:
    """Why symbols stayed undefined. `output` is that of the last lenient link."""
    hosts = dict(names.aliases).keys()
    missing = sorted(names.missing - hosts - names.defined)
    if not rules.by_rule:
        could = resolve(missing, names.defined, {}, True, rules.demangler).aliases
        missing = [name for name in missing if name not in could]
    kernels = {slave for _, slave in names.aliases}
    if output and missing:
        kernels |= _slave_functions_named_by_host(output) - hosts
    return explain_missing(missing, names.defined, kernels, rules.given, rules.demangler)


def _concerns_us(name: str, rules: Rules) -> bool:
    is_mangled_runtime = name.startswith("_Z") and RUNTIME_PREFIX in name
    return PREFIX in name or name in rules.given or is_mangled_runtime


def _extended(names: Names, rules: Rules, undefined: Iterable[str]) -> Names:
    resolved = resolve(undefined, names.defined, *rules)
    aliases = tuple(sorted({**resolved.aliases, **dict(names.aliases)}.items()))
    return names._replace(aliases=aliases, warnings=names.warnings.union(resolved.warnings))


def _unreferenced(hosts: Set[str], elf: Elf, symbols: Symbols) -> Set[str]:
    unseen = set(symbols.named(hosts))
    used: Set[str] = set()
    for table in elf.of_kind(SHT_RELA):
        if unseen:
            seen = unseen.intersection(read_relocations(elf, table).symbols)
            unseen -= seen
            used.update(map(symbols.name, seen))
    return hosts - used


def _slave_functions_named_by_host(elf: Elf) -> Set[str]:
    symbols = Symbols(elf)
    named: Set[int] = set()
    for number, tables in relocation_sections(elf).items():
        if elf.sections[number].takes_memory and not elf.sections[number].is_slave_code:
            named.update(*(read_relocations(elf, table).symbols for table in tables))
    functions = named.intersection(symbols.inside(elf.slave_sections))
    return {symbols.name(index) for index in functions if symbols.kind(index) == STT_FUNC}
