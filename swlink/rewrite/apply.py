"""Carry out a plan on a copy of the file's bytes."""

import hashlib
import struct

from swlink.rewrite.plan import Plan
from swlink.rewrite.program import Program


def apply_plan(program: Program, plan: Plan) -> bytearray:
    data = bytearray(program.elf.data)
    code = program.code
    words = code.words[:]
    for address, word in plan.edits.items():
        words[(address - code.start) >> 2] = word
    for section in code.sections:
        first = (section.address - code.start) >> 2
        contents = words[first : first + (section.size >> 2)].tobytes()
        data[section.offset : section.offset + len(contents)] = contents

    values = b""
    table = program.ldm.table
    if table:
        values = struct.pack(
            f"<{table.slots}Q", *(plan.table.get(n, 0) for n in range(table.slots))
        )
        data[slice(*table.file_range)] = values

    # Debuggers and core dumps match files by build-id, so other bytes need another one.
    build_id = program.elf.build_id()
    if build_id:
        start, end = build_id
        digest = hashlib.shake_128(data[start:end] + words.tobytes() + values)
        data[start:end] = digest.digest(end - start)
    return data
