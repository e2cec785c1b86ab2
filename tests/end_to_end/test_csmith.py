"""Random C programs as slave code."""

import os
import random
import subprocess

import pytest

from tests.support.trace import trace
from tests.support.workspace import QEMU

LEVELS = ["-O0", "-O1", "-O2", "-O3", "-Os"]
# Its checksum comes back through a variable, since the slave side has no stdio.
HEAD = """#include <stdio.h>
static unsigned long checksum;
static int record(const char *format, unsigned value, ...) { return checksum = value + 1UL; }
#define printf record
#define main generated_main
"""
KERNEL = """
#undef main
void entry(unsigned long *out) __asm__("_Z6kernelPv");
void entry(unsigned long *out) { generated_main(); *out = checksum; }
"""
SEEDS = int(os.environ.get("SWLINK_TEST_SEEDS", "5"))


@pytest.mark.parametrize("seed", range(SEEDS))
def test_every_mode_gives_the_unpatched_checksum(space, objects, seed, record_property):
    source = space.run(
        "csmith", "--seed", seed, *"--no-argc --max-funcs 4 --max-block-depth 4".split()
    ).stdout
    flags = [LEVELS[seed % 5], "-w", "-I/usr/include/csmith", "-U_FORTIFY_SOURCE", "-DNDEBUG"]
    if seed % 3 == 0:
        flags.append("-fdata-sections")
    line = ["host.o", space.slave(HEAD + source + KERNEL, "slave.c", flags)]
    space.link(*line, options=["--no-patch"])
    try:
        expected = space.run(*QEMU, "./app", timeout=2).stdout
    except subprocess.TimeoutExpired:
        pytest.skip("csmith does not promise that a program ends")
    assert not expected.startswith("0 ")

    budget = f"--ldm-budget={random.Random(seed).randrange(1500)}"
    for options in ([], ["--relax"], ["--tables", budget], ["--relax", "--tables"]):
        summary = space.link(*line, options=options).stderr
        assert space.execute() == expected
    record_property("moved", "moved" in summary)
    (kernel,) = space.report()["kernels"]
    ran = trace(space, most_steps=30_000)
    assert kernel["unbounded"] or kernel["stack_bytes"] >= ran.deepest_stack
