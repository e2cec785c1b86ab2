"""Make a plan's edits in a copy of the file's bytes, and record the way back."""

import hashlib
import zlib
from typing import Optional

from swlink import __version__
from swlink.elf.image import HEADER_BYTES, Elf
from swlink.elf.record import Record, add_record, digest, with_words
from swlink.program.job import to_remember
from swlink.program.program import Program
from swlink.rewrite.plan import Plan


def apply_plan(program: Program, plan: Plan, budget: Optional[int]) -> Optional[bytearray]:
    """None where nothing changes, and there is no option to remember."""
    options = to_remember(program.job)
    if not plan.edits and not options:
        return None
    elf, ldm = program.elf, program.ldm
    data = bytearray(elf.data)
    for offset, code in with_words(elf, plan.edits):
        data[offset : offset + len(code)] = code
    table, old_table = 0, b""
    if ldm.table:
        start, end = ldm.table.file_range
        table, old_table = ldm.table.address, bytes(data[start:end])
        data[start : start + len(plan.table)] = plan.table
    digest_after = digest(Elf(elf.path, memoryview(data)), table, len(old_table))

    # Debuggers and core dumps match files by build-id, so other bytes need another one.
    start, end = elf.build_id() or (0, 0)
    old_build_id = bytes(data[start:end])
    if old_build_id and plan.edits:
        data[start:end] = hashlib.shake_128(old_build_id + digest_after.encode()).digest(
            end - start
        )
    record = Record(
        old_words=dict(zip(plan.edits, map(program.code.word, plan.edits))),
        made_by=plan.made_by,
        blocks=plan.blocks,
        ldm_base=ldm.base,
        table=table,
        old_table=old_table,
        digest_before=digest(elf, table, len(old_table)),
        digest_after=digest_after,
        old_build_id=old_build_id,
        old_header=bytes(elf.data[:HEADER_BYTES]),
        old_size=len(elf.data),
        old_checksum=zlib.crc32(elf.data),
        ldm_budget=budget,
        options=options,
        version=__version__,
    )
    add_record(data, elf, record)
    return data
