"""Opening a linked program, or saying why a file is none."""

from swlink.elf.archive import is_archive
from swlink.elf.image import ET_DYN, ET_EXEC, ET_REL, Elf
from swlink.system.errors import SwlinkError
from swlink.system.files import map_file


def open_executable(path: str) -> Elf:
    data = map_file(path)
    if is_archive(data):
        raise SwlinkError(f"{path}: an archive, not an executable; link it first, with -Wl,-q")
    elf = Elf(path, data)
    elf.require_sunway()
    if elf.kind == ET_REL:
        raise SwlinkError(f"{path}: an object, not an executable; link it first, with -Wl,-q")
    if elf.kind not in (ET_EXEC, ET_DYN):
        raise SwlinkError(f"{path}: not an executable; pass the linked program")
    if not elf.sections:
        raise SwlinkError(f"{path}: stripped of its section table; pass the file as linked")
    return elf
