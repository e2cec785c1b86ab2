"""Prove from the inputs that a clean build would ask for these aliases.

That a link with them still refers to them proves nothing: the `-u` of a stale alias can keep alive
the very code that refers to it. So follow references from what every link keeps, and take only the
steps that the linker certainly takes.
"""

import os
from collections import deque
from typing import Deque, Dict, Iterable, List, Optional, Set, Tuple

from swlink.elf.image import SHF_GROUP, Elf, Section
from swlink.elf.relocations import read_relocations, relocation_sections
from swlink.elf.symbols import STB_LOCAL, STB_WEAK, unversioned
from swlink.link.inputs import InputArchive, InputObject, Inputs

Symbol = Tuple[InputObject, int]
_KEPT_SECTIONS = (".init_array", ".fini_array", ".ctors", ".dtors")


class Reach:
    """With `whole_objects`, an object is kept whole. Without, as --gc-sections, by section.

    A reference to a `diverted` name may not go where the inputs say, so it is not followed.
    """

    def __init__(self, inputs: Inputs, whole_objects: bool, diverted: Set[str]) -> None:
        self._inputs, self._whole_objects = inputs, whole_objects
        self._diverted = diverted
        self._kept: Set[Tuple[InputObject, int]] = set()
        self._pending: Deque[Symbol] = deque()
        self._relocations: Dict[InputObject, Dict[int, List[Section]]] = {}
        self._members: Dict[Tuple[InputArchive, int], InputObject] = {}
        self._direct: Dict[bytes, Symbol] = {}
        self._indexed: Dict[bytes, List[Tuple[InputArchive, int]]] = {}
        self._unseen: Dict[str, str] = {}
        self._targets: List[str] = []

    def finds_all(self, aliases: Dict[str, str], entry_names: Iterable[str]) -> bool:
        self._unseen = dict(aliases)
        first = os.fsencode(next(iter(aliases), ""))
        roots = sorted(
            self._inputs.always_linked, key=lambda it: first not in it.symbols.strings.data
        )
        for root in roots:
            if not self._unseen:
                return True
            for section in root.elf.sections:
                if self._whole_objects or section.name.startswith(_KEPT_SECTIONS):
                    self._keep(root, section)
        if self._unseen:
            self._index_definitions()
            self._targets += entry_names
        while self._unseen and (self._pending or self._targets):
            if self._targets:
                # The entry point and a proved alias's -u come before every archive.
                name = self._targets.pop()
                definition = None if name in self._diverted else self._look_up(os.fsencode(name), 0)
            else:
                definition = self._definition(*self._pending.popleft())
            home = definition[0].symbols.section(definition[1]) if definition else None
            if definition and home:
                self._keep(definition[0], home)
        return not self._unseen

    def _keep(self, holder: InputObject, section: Section) -> None:
        key = (holder, 0 if self._whole_objects else section.number)
        if key in self._kept:
            return
        self._kept.add(key)
        symbols = holder.symbols
        for index in (
            symbols.undefined() if self._whole_objects else self._named_by(holder, section)
        ):
            name = symbols.name(index)
            if name in self._diverted:
                continue
            if name in self._unseen:
                self._targets.append(self._unseen.pop(name))
            else:
                self._pending.append((holder, index))

    def _named_by(self, holder: InputObject, section: Section) -> List[int]:
        if holder not in self._relocations:
            self._relocations[holder] = relocation_sections(holder.elf)
        tables = self._relocations[holder].get(section.number, ())
        named = {index for it in tables for index in read_relocations(holder.elf, it).symbols}
        return sorted(index for index in named if 0 < index < len(holder.symbols))

    def _index_definitions(self) -> None:
        for holder in sorted(self._inputs.always_linked, key=lambda it: it.position):
            for index in holder.symbols.defined_globals():
                name = unversioned(holder.symbols.raw_name(index))
                known = self._direct.setdefault(name, (holder, index))
                if _is_weak(known) and not _is_weak((holder, index)):
                    self._direct[name] = holder, index
        for each in self._inputs.archives:
            for name, offset in each.archive.definitions():
                self._indexed.setdefault(unversioned(name), []).append((each, offset))

    def _definition(self, holder: InputObject, index: int) -> Optional[Symbol]:
        symbols = holder.symbols
        is_weak = symbols.binding(index) == STB_WEAK
        if symbols.binding(index) == STB_LOCAL or (symbols.is_defined(index) and not is_weak):
            return holder, index
        name = symbols.raw_name(index)
        if name in self._direct or not is_weak:
            return self._look_up(name, holder.position)
        # A weak reference takes nothing from an archive.
        return (holder, index) if _is_comdat((holder, index)) else None

    def _look_up(self, name: bytes, referred_at: int) -> Optional[Symbol]:
        direct, members = self._direct.get(name), self._indexed.get(name, [])
        if direct:
            may_lose = members and _is_weak(direct) and not _is_comdat(direct)
            return None if may_lose else direct
        if len(members) != 1:
            return None
        (archive, positions), offset = members[0]
        position = next((at for at in positions if at >= referred_at), None)
        if position is None:
            return None
        if members[0] not in self._members:
            contents = archive.contents(archive.member_at(offset))
            self._members[members[0]] = InputObject(Elf(archive.path, contents), position)
        member = self._members[members[0]]
        if member.lto_tables:
            return None
        defined = member.symbols.defined_globals()
        return next(((member, at) for at in defined if member.symbols.raw_name(at) == name), None)


def _is_weak(symbol: Symbol) -> bool:
    return symbol[0].symbols.binding(symbol[1]) == STB_WEAK


def _is_comdat(symbol: Symbol) -> bool:
    """All copies of an inline function or a template are alike, so any one stands for them."""
    section = symbol[0].symbols.section(symbol[1])
    return section is not None and bool(section.flags & SHF_GROUP)
