"""`swlink unpatch`."""

from swlink.cli.opening import open_executable
from swlink.elf.record import digest, read_record, undo
from swlink.system.console import counted, say
from swlink.system.errors import SwlinkError
from swlink.system.files import write_file


def run(path: str, output: str, quiet: bool) -> int:
    elf = open_executable(path)
    record = read_record(elf)
    if record and not record.made_by:
        raise SwlinkError(f"{path}: it is not patched; use it as it is")
    if not record:
        raise SwlinkError(
            f"{path}: it has no record of a patch: it is unpatched, or an earlier swlink patched "
            "it; in that case, link it again with --no-patch"
        )
    restored, is_exact = undo(elf, record)
    if digest(restored, record.table, len(record.old_table)) != record.digest_before:
        raise SwlinkError(f"{path}: its slave code has changed since the patch; link it again")
    write_file(output, restored.data, like=path)
    if not quiet:
        changed = "" if is_exact else "; later changes to the file, such as a strip, remain"
        say(f"{output}: {counted(len(record.made_by), 'instruction')} restored{changed}")
    return 0
