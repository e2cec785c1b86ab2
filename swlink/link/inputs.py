"""The files that a link read, and the names that they define.

A link leaves out what nothing refers to yet, so only its inputs can show that a kernel exists.
`ld -t` lists them, with the libraries that the driver adds. Before binutils 2.32 it lists an
archive only if a member was taken, so those on the link line are looked up too.
"""

import os
import re
from contextlib import suppress
from typing import Iterable, Iterator, List, Optional, Set

from swlink.elf.archive import Archive, is_archive
from swlink.elf.image import ET_DYN, MAGIC, SHT_DYNSYM, SHT_SYMTAB, Elf
from swlink.elf.symbols import Symbols, unversioned
from swlink.link.line import LinkLine
from swlink.link.linker import is_stream
from swlink.link.trace import traced_file
from swlink.names.aliases import RUNTIME_PREFIX
from swlink.names.demangle import PREFIX
from swlink.system.errors import SwlinkError
from swlink.system.files import map_file

# A name, its COMDAT group, and a kind, of which 2 and 3 are undefined.
_LTO_SYMBOL = re.compile(rb"([^\0]+)\0[^\0]*\0(.).{13}", re.DOTALL)
_LTO_UNDEFINED = (b"\2", b"\3")


class Definitions:
    """Of the inputs' global names, those that are among `names` or may be aliased by rule."""

    def __init__(self, line: LinkLine, names: Iterable[str]) -> None:
        self._line, self._exact = line, set(map(os.fsencode, names))
        # Those on the line are read at once, while round one runs.
        self._by_path = {path: self._read(path) for path in map(os.path.realpath, _files_on(line))}

    def in_link(self, trace: bytes, scratch: str) -> Set[str]:
        traced = filter(None, map(traced_file, set(os.fsdecode(trace).splitlines())))
        paths = [path for path in traced if os.path.basename(scratch) not in path]
        paths += filter(None, _archives_named_on(self._line))
        names: Set[str] = set()
        for path in set(map(os.path.realpath, paths)):
            names |= self._by_path[path] if path in self._by_path else self._read(path)
        return names

    def _read(self, path: str) -> Set[str]:
        slave, runtime, names = PREFIX.encode(), RUNTIME_PREFIX.encode(), set()
        with suppress(SwlinkError):
            for name in _defined_in(path, map_file(path), [slave, runtime, *self._exact]):
                if slave in name or runtime in name or unversioned(name) in self._exact:
                    names.add(os.fsdecode(unversioned(name)))
        return names


def _files_on(line: LinkLine) -> Iterator[str]:
    return (path for path in line.inputs if os.path.isfile(path) and not is_stream(path))


def _defined_in(path: str, data: memoryview, needles: List[bytes]) -> Iterator[bytes]:
    if is_archive(data):
        archive = Archive(path, data)
        yield from (name for name, _ in archive.definitions())
        # --whole-archive needs no index, and then only the members tell what they define.
        for member in () if archive.has_index else archive.members():
            _, contents = archive.open(member)
            yield from _defined_in_object(path, contents, needles)
    else:
        yield from _defined_in_object(path, data, needles)


def _defined_in_object(path: str, data: memoryview, needles: List[bytes]) -> Iterator[bytes]:
    # Most objects are the host's, and a search rules them out faster than their headers parse.
    if data[:4] != MAGIC or not any(re.search(re.escape(needle), data) for needle in needles):
        return
    elf = Elf(path, data)
    symbols = Symbols(elf, SHT_DYNSYM if elf.kind == ET_DYN else SHT_SYMTAB)
    yield from map(symbols.raw_name, symbols.defined_globals())
    for section in elf.sections:
        if section.name.startswith(".gnu.lto_.symtab"):
            rows = _LTO_SYMBOL.findall(bytes(elf.contents(section)))
            yield from (name for name, kind in rows if kind not in _LTO_UNDEFINED)


def _search(line: LinkLine, name: str) -> Optional[str]:
    folders = line.values("L", "library-path") + os.environ.get("LIBRARY_PATH", "").split(":")
    paths = [os.path.join(folder, name) for folder in folders if folder]
    return next(filter(os.path.isfile, paths), None)


def _archives_named_on(line: LinkLine) -> Iterator[Optional[str]]:
    yield from (path for path in line.inputs if path.endswith(".a") and os.path.isfile(path))
    for name in line.values("l", "library"):
        yield _search(line, name[1:] if name.startswith(":") else f"lib{name}.a")
