"""Opening a file that `patch` or `verify` can work on, or saying why it is none."""

from swlink.elf.archive import is_archive
from swlink.elf.image import ET_DYN, ET_EXEC, ET_REL, SHT_SYMTAB, Elf
from swlink.link.toolchain import Toolchain
from swlink.rewrite.loads import NO_RELOCATIONS
from swlink.rewrite.pipeline import require_model
from swlink.rewrite.program import Program
from swlink.rewrite.settings import Settings
from swlink.system.errors import SwlinkError
from swlink.system.files import map_file


def open_executable(
    path: str, options: Settings, toolchain: Toolchain, tolerant: bool = False
) -> Program:
    data = map_file(path)
    if is_archive(data):
        raise SwlinkError(f"{path}: an archive, not an executable; link it first, with -Wl,-q")
    elf = Elf(path, data)
    elf.require_sunway()
    if elf.kind == ET_REL:
        raise SwlinkError(f"{path}: an object, not an executable; link it first, with -Wl,-q")
    if elf.kind not in (ET_EXEC, ET_DYN):
        raise SwlinkError(f"{path}: not an executable; pass the linked program")
    if not elf.of_kind(SHT_SYMTAB):
        raise SwlinkError(f"{path}: stripped; link it with -Wl,-q and without -s, and strip last")
    if elf.slave_sections and not elf.has_kept_relocations:
        raise SwlinkError(f"{path}: {NO_RELOCATIONS}, so it has no relocations; link with it")
    program = Program(elf, options, toolchain.models(probe_first=True), tolerant)
    require_model(program, options)
    return program
