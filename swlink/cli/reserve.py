"""`swlink reserve`."""

from swlink.elf.table import MOST_SLOTS
from swlink.link.request import Request
from swlink.link.toolchain import standalone_toolchain
from swlink.program.job import Job
from swlink.rewrite.settings import Settings
from swlink.system.errors import SwlinkError, UsageError
from swlink.system.files import read_file, write_file


def run(slots: int, output: str, settings: Settings, job: Job, request: Request) -> int:
    if not 1 <= slots <= MOST_SLOTS:
        raise UsageError(f"--slots {slots}: a load reaches 1 to {MOST_SLOTS} slots")
    with standalone_toolchain(request) as toolchain:
        table, complaint, _ = toolchain.table_object(slots)
        if not table:
            raise SwlinkError(f"cannot build the table: {complaint}; pass --slave-cc")
        write_file(output, memoryview(read_file(table)))
    return 0
