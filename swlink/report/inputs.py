"""A file of the command line, opened: an executable, an object, or an archive of objects."""

import re
from typing import Callable, Iterable, List, NamedTuple, Optional

from swlink.elf.archive import Archive, is_archive
from swlink.elf.image import ET_DYN, ET_EXEC, ET_REL, Elf
from swlink.elf.record import read_record, undo
from swlink.opcodes.model import Model
from swlink.program.job import Job
from swlink.program.program import Program
from swlink.system.errors import SwlinkError
from swlink.system.files import map_file

Models = Callable[[], Iterable[Model]]
OBJECT, ARCHIVE, EXECUTABLE = "object", "archive", "executable"
_KINDS = {ET_REL: OBJECT, ET_EXEC: EXECUTABLE, ET_DYN: "shared library"}
# How each toolchain signs the .comment section. sw5cc's own libraries come from a GCC 4.
_SIGNATURE = re.compile(rb"#SWCC|\(GNU\) (?![34]\.)[\d. ]+\((sw[59]?gcc)")


class Part(NamedTuple):
    """One ELF file. A patched one is taken as it was before the patch."""

    program: Program
    # Its name in its archive.
    member: Optional[str]

    @property
    def is_object(self) -> bool:
        return self.program.elf.kind == ET_REL

    @property
    def toolchains(self) -> List[str]:
        comment = self.program.elf.named(".comment")
        signed = bytes(self.program.elf.contents(comment)) if comment else b""
        return [name.decode() or "sw5cc" for name in _SIGNATURE.findall(signed)]


class Input(NamedTuple):
    path: str
    kind: str
    parts: List[Part]
    # Why some members of an archive could not be read.
    skipped: List[str]


def open_input(path: str, job: Job, isa: Optional[str], models: Models) -> Input:
    data = map_file(path)
    if not is_archive(data):
        program = _open_elf(Elf(path, data), job, isa, models)
        return Input(path, _KINDS[str(program.elf.kind)], [Part(program, None)], [])
    archive, opened = Archive(path, data), Input(path, ARCHIVE, [], [])
    for member in archive.members(damage=opened.skipped):
        try:
            name, contents = archive.open(member)
            program = _open_elf(Elf(f"{path}({name})", contents), job, isa, models)
            opened.parts.append(Part(program, name))
        except SwlinkError as error:
            opened.skipped.append(str(error))
    if opened.skipped and not opened.parts:
        raise SwlinkError(opened.skipped[0])
    return opened


def _open_elf(elf: Elf, job: Job, isa: Optional[str], models: Models) -> Program:
    if elf.kind not in _KINDS:
        raise SwlinkError(f"{elf.path}: not an executable, object or archive; pass one of those")
    if not elf.sections:
        raise SwlinkError(f"{elf.path}: stripped of its section table; pass the file as linked")
    elf.require_sunway()
    record = read_record(elf)
    program = Program(undo(elf, record).elf if record else elf, models(), job, record)
    if elf.kind != ET_REL or isa:
        program.require_model(isa)
    return program
