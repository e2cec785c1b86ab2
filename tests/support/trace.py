"""What the slave code of an Alpha program did, from QEMU's register trace."""

import subprocess
from collections import Counter
from itertools import islice
from typing import NamedTuple

from tests.support.oracle import Binary
from tests.support.workspace import QEMU

LOADS = (0x0A, 0x0B, 0x0C, 0x22, 0x23, 0x28, 0x29)
SHF_WRITE, SHF_ALLOC = 1, 2


class Trace(NamedTuple):
    # How often each instruction read the GOT, and read-only data.
    got: Counter
    read_only: Counter
    # Below that of the first slave instruction.
    deepest_stack: int

    @property
    def main_memory_loads(self):
        return self.got.total() + self.read_only.total()


def steps(space, name):
    """Each slave instruction's address, and the registers before it."""
    for address, dump in _dumps(space, name):
        yield address, [*(int(digits, 16) for digits in dump), 0]


def _dumps(space, name):
    code = Binary(space / name).section(".text1")
    span = f"{code['sh_addr']:#x}+{code['sh_size']:#x}"
    command = [*QEMU, "-singlestep", "-d", "cpu,nochain", "-dfilter", span, space / name]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as qemu:
        try:
            for line in qemu.stderr:
                if line.startswith(b"PC "):
                    dump = b"".join(islice(qemu.stderr, 11)).split()[1:62:2]
                    yield int(line.split()[1], 16), dump
        finally:
            qemu.kill()


def trace(space, name="app", most_steps=None):
    binary = Binary(space / name)
    places = [
        (range(it["sh_addr"], it["sh_addr"] + it["sh_size"]), it.name == ".got")
        for it in binary.elf.iter_sections()
        if it.name == ".got" or it["sh_flags"] & (SHF_WRITE | SHF_ALLOC) == SHF_ALLOC
    ]
    code = binary.section(".text1")
    got, read_only, stacks = Counter(), Counter(), {}
    for address, dump in islice(_dumps(space, name), most_steps):
        stacks[int(dump[30], 16)] = None
        word = binary.get("I", address - code["sh_addr"] + code["sh_offset"])
        result, base = word >> 21 & 31, word >> 16 & 31
        if word >> 26 in LOADS and 31 not in (result, base):
            target = int(dump[base], 16) + (word & 0x7FFF) - (word & 0x8000)
            for is_got in (is_got for span, is_got in places if target in span):
                (got if is_got else read_only)[address] += 1
    assert stacks, "QEMU traced nothing"
    return Trace(got, read_only, next(iter(stacks)) - min(stacks))
