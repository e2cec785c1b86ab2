"""The files that a link read, and the names that they define.

A link leaves out what nothing refers to yet, so only its inputs can show that a kernel exists.
`ld -t` lists them, with the libraries that the driver adds. Before binutils 2.32 it lists an
archive only if a member was taken, so those on the link line are looked up too.
"""

import os
import re
from contextlib import suppress
from typing import Dict, Iterable, Iterator, List, NamedTuple, Optional, Set, Tuple

from swlink.elf.archive import Archive, is_archive
from swlink.elf.image import ET_DYN, ET_REL, MAGIC, SHT_DYNSYM, SHT_SYMTAB, Elf
from swlink.elf.symbols import Symbols, unversioned
from swlink.errors import SwlinkError
from swlink.files import map_file
from swlink.link.line import LinkLine
from swlink.link.scripts import assigned_in
from swlink.names.demangle import PREFIX

# A path; `(archive)member`; or `-lname (path)`.
_TRACED = re.compile(r"\((?P<archive>.+)\)[^()/]+|-l\S+ \((?P<library>.+)\)")
_MODE_TRACE = re.compile(r"\S*ld: mode \w+")
# What the driver compiled for this link, and has deleted.
_TEMPORARY_OBJECT = re.compile(r"(/.+|\S+)\.o")
# A name, its COMDAT group, and a kind, of which 2 and 3 are undefined.
_LTO_SYMBOL = re.compile(rb"([^\0]+)\0[^\0]*\0(.).{13}", re.DOTALL)
_PREFIXED_COMPONENT = re.compile(rb"slave_(?<=\dslave_)")
_SCRIPT_OPTIONS = ("T", "script", "dT", "default-script")
_LTO_UNDEFINED = (b"\2", b"\3")


class InputObject:
    """`position` is its place in the link."""

    def __init__(self, elf: Elf, position: int) -> None:
        self.elf, self.position = elf, position
        self.symbols = Symbols(elf, SHT_DYNSYM if elf.kind == ET_DYN else SHT_SYMTAB)
        self.lto_tables = [
            bytes(elf.contents(part))
            for part in elf.sections
            if part.name.startswith(".gnu.lto_.symtab")
        ]


class InputArchive(NamedTuple):
    archive: Archive
    # Each place at which the linker searched it.
    positions: Tuple[int, ...]


def traced_file(line: str) -> Optional[str]:
    match = _TRACED.fullmatch(line)
    paths = [line, *filter(None, match.groups())] if match else [line]
    return next(filter(os.path.isfile, paths), None)


def without_trace(stdout: bytes) -> bytes:
    def is_trace(line: str) -> bool:
        return bool(
            traced_file(line) or _MODE_TRACE.fullmatch(line) or _TEMPORARY_OBJECT.fullmatch(line)
        )

    lines = stdout.splitlines(keepends=True)
    return b"".join(line for line in lines if not is_trace(os.fsdecode(line).rstrip("\n")))


class Inputs:
    def __init__(self, line: LinkLine, trace: bytes, scratch: str) -> None:
        self.objects: List[InputObject] = []
        self.archives: List[InputArchive] = []
        # Mapped, not read: a file that is no object may also be large data under `-b binary`.
        self._scripts = [memoryview(os.fsencode(text)) for text in line.values("defsym")]
        scripts = [_search(line, name) for name in line.values(*_SCRIPT_OPTIONS)]
        # Whether every input can be read as the linker read it.
        self.is_transparent = all(scripts) and not (line.has_sources or line.values("specs"))
        named = filter(None, [*scripts, *_archives_named_on(line)])
        places: Dict[str, List[int]] = {os.path.realpath(path): [] for path in named}
        for position, text in enumerate(os.fsdecode(trace).splitlines()):
            path = traced_file(text)
            if path and os.path.basename(scratch) not in path:
                places.setdefault(os.path.realpath(path), []).append(position)
            elif not path and _TEMPORARY_OBJECT.fullmatch(text):
                self.is_transparent = False
        for path, positions in places.items():
            try:
                self._add(path, tuple(positions))
            except SwlinkError:
                self.is_transparent = False
        # The trace lists a thin archive's members like objects on the line.
        thin_members: Set[str] = set()
        for archive, _ in self.archives:
            with suppress(SwlinkError):
                members = archive.members() if archive.is_thin else ()
                thin_members.update(os.path.realpath(archive.outside_path(it)) for it in members)
        self.always_linked = [
            found
            for found in self.objects
            if found.elf.kind == ET_REL
            and found.position >= 0
            and found.elf.path not in thin_members
        ]
        self.is_transparent &= not any(found.lto_tables for found in self.objects)

    def definitions(self, names: Iterable[str]) -> Set[str]:
        """Of the global names, those that are among `names` or contain the slave prefix."""
        prefix, exact = PREFIX.encode(), set(map(os.fsencode, names))
        found: List[bytes] = []
        for each in self.objects:
            strings = each.symbols.strings.data
            if prefix in strings or any(name in strings for name in exact):
                with suppress(SwlinkError):
                    found += map(each.symbols.raw_name, each.symbols.defined_globals())
            for table in each.lto_tables:
                rows = _LTO_SYMBOL.findall(table)
                found += [name for name, kind in rows if kind not in _LTO_UNDEFINED]
        for archive, _ in self.archives:
            with suppress(SwlinkError):
                found += [name for name, _ in archive.definitions()]
        found = list(map(unversioned, found))
        return {os.fsdecode(name) for name in found if name in exact or name.find(prefix) >= 0}

    def mention_a_kernel(self) -> bool:
        """Whether the host's name for a kernel stands anywhere in them."""
        texts = [memoryview(each.symbols.strings.data) for each in self.objects]
        texts += [each.archive.data for each in self.archives]
        return any(map(_PREFIXED_COMPONENT.search, texts))

    def assigned_names(self) -> Optional[Set[str]]:
        """What linker scripts and --defsym may define. None if a script includes another."""
        if any(re.search(b"INCLUDE", script) for script in self._scripts):
            return None
        return {name for script in self._scripts for name in assigned_in(script)}

    def _add(self, path: str, positions: Tuple[int, ...]) -> None:
        data = map_file(path)
        if is_archive(data):
            archive = Archive(path, data)
            self.archives.append(InputArchive(archive, positions))
            # --whole-archive needs no index, and then only the members tell what they define.
            for member in () if archive.has_index else archive.members():
                self.objects.append(InputObject(Elf(path, archive.contents(member)), -1))
        elif data[:4] == MAGIC:
            self.objects.append(InputObject(Elf(path, data), min(positions, default=-1)))
        else:
            self._scripts.append(data)


def _search(line: LinkLine, name: str, here_too: bool = True) -> Optional[str]:
    folders = line.values("L", "library-path") + os.environ.get("LIBRARY_PATH", "").split(":")
    paths = [os.path.join(folder, name) for folder in folders if folder]
    return next(filter(os.path.isfile, [name, *paths] if here_too else paths), None)


def _archives_named_on(line: LinkLine) -> Iterator[Optional[str]]:
    yield from (path for path in line.inputs if path.endswith(".a") and os.path.isfile(path))
    for name in line.values("l", "library"):
        yield _search(line, name[1:] if name.startswith(":") else f"lib{name}.a", here_too=False)
