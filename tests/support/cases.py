"""The small programs of fixtures/cases. The first comment of each states its result.

A line `Key: value` of that comment is for a test to read. These say how it is built:

    Flags:   more options for the compiler       Levels:  its levels, if not -O0 and -O2
    Link:    more options for the linker         Linker:  a driver to link with, without swlink

A file is slave code. If it mentions __sw_host__ it is compiled for the host too, and if it has no
`main`, nor that of drift.h, it gets that of host.c. A `.s` of the same name is more slave code.
"""

import re
from pathlib import Path
from typing import NamedTuple

import pytest

from tests.support.workspace import FIXTURES, ROOT

CASES = FIXTURES / "cases"
_INCLUDES = [f"-I{CASES}", f"-I{FIXTURES / 'programs/styles'}"]


class Case(NamedTuple):
    path: Path

    @property
    def comment(self):
        text = self.path.read_text()
        return text.partition("\n")[0] if text.startswith("!") else text.partition("*/")[0]

    def says(self, key):
        line = re.search(rf"(?m)^\W*{key}: (.*)", self.comment)
        return line[1].strip() if line else ""

    def compile(self, space, *flags):
        """Returns the objects, the host's first."""
        text, name = self.path.read_text(), self.path.name
        flags = ["-O2", "-g", "-w", *_INCLUDES, *self.says("Flags").split(), *flags]
        objects = [] if "main(" in text or '"drift.h"' in text else [default_host()]
        if "__sw_host__" in text:
            objects.append(space.host(text, f"host_of_{name}", flags))
        objects.append(space.slave(text, name, flags))
        assembly = self.path.with_suffix(".s")
        if assembly.exists():
            objects.append(space.slave(assembly.read_text(), "more.s", ["-Wa,--noexecstack"]))
        return [*objects, *self.says("Link").split()]

    def link(self, space, *flags, options=()):
        return space.link(*self.compile(space, *flags), options=options)

    def build(self, space, *flags):
        """For a test of the advice. Only C++ needs swlink to link, for its names."""
        if self.path.suffix == ".cpp":
            self.link(space, *flags)
        else:
            driver = self.says("Linker").split() or ["sw5gcc", "-Wl,-q"]
            space.run(*driver, *self.compile(space, *flags), "-o", "app")


def default_host():
    """`make setup` compiles it."""
    return ROOT / "build/cases/host.o"


def case(name):
    (path,) = (it for it in CASES.glob(f"{name}.*") if it.suffix != ".s")
    return Case(path)


def cases(folder="*", saying=None):
    """As parameters for a test. With `saying`, only those whose comment has that key."""
    every = (Case(it) for it in sorted(CASES.glob(f"{folder}/*")) if it.suffix != ".s")
    return [pytest.param(it, id=it.path.stem) for it in every if not saying or it.says(saying)]


def at_each_level(folder="*", saying=None):
    """As the parameters `case` and `level`."""
    return [
        pytest.param(*each.values, level, id=f"{each.id}{level}")
        for each in cases(folder, saying)
        for level in (each.values[0].says("Levels") or "-O0 -O2").split()
    ]


def kernel(space, *options, name="go"):
    """Its entry in the report."""
    kernels = space.report("app", *options)["kernels"]
    (entry,) = (it for it in kernels if name in it["function"])
    return entry
