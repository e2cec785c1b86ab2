"""`swlink reserve`."""

from argparse import Namespace

from swlink.errors import SwlinkError, UsageError
from swlink.files import read_file, write_file
from swlink.options import Options
from swlink.table import MOST_SLOTS
from swlink.toolchain import Toolchain


def run(arguments: Namespace, _options: Options, toolchain: Toolchain) -> int:
    if not 1 <= arguments.slots <= MOST_SLOTS:
        raise UsageError(f"--slots {arguments.slots}: a load reaches 1 to {MOST_SLOTS} slots")
    table = toolchain.table_object(arguments.slots)
    if not table:
        raise SwlinkError(f"cannot build the table: {toolchain.complaint}; pass --slave-cc")
    write_file(arguments.output, memoryview(read_file(table)))
    return 0
