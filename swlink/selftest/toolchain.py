"""The programs that will run, and what building them shows of the toolchain."""

import os
from typing import Any, Callable, Dict, Iterator, List, NamedTuple, Optional, Sequence, Tuple

from swlink.elf import record as edits
from swlink.elf.symbols import Symbols
from swlink.elf.table import REACH, SLOT_BYTES, TABLE_SYMBOL
from swlink.opcodes.store import RECORDED
from swlink.selftest.rows import FAILED, NOT_CHECKED, OK, Result
from swlink.selftest.workshop import BuildFailure, Workshop, cpp_drivers
from swlink.system.errors import SwlinkError
from swlink.system.files import read_file
from swlink.system.process import shown

PLAIN, DEFAULT, TYPED = "plain", "default", "typed launches"
DO_NOT_PATCH = "link with --no-patch here"
_OTHER_DRIVERS = "if --slave-cc and --host-cc are right, do not use swlink here"
_SECTIONS = (".text", ".ldm", ".data", ".slave_tls", ".tdata", ".got")


class Mode(NamedTuple):
    title: str
    program: str
    options: Sequence[str]
    # The kinds of edit that it must show.
    kinds: Sequence[str]
    otherwise: str


MODES = [
    Mode("the default patch", DEFAULT, [], [edits.SLOT, edits.IMMEDIATE], DO_NOT_PATCH),
    Mode("--relax", "relax", ["--relax"], [edits.DIRECT], "do not use --relax here"),
    Mode(
        "--tables",
        "tables",
        ["--tables"],
        [edits.BLOCK, edits.CONSTANT],
        "do not use --tables here",
    ),
]


class PlainFacts(NamedTuple):
    """Of the plain program, as the report has it. The addresses are the LDM's."""

    marker: int
    table: int
    slots: Sequence[int]
    base: int
    capacity: int
    # Of the kernel that measures its stack. None if it has no bound.
    stack_bound: Optional[int]


_ANY_LAYOUT = PlainFacts(marker=8, table=8, slots=[0], base=0, capacity=0, stack_bound=None)


class Builder:
    def __init__(self, workshop: Workshop) -> None:
        self._shop, self._drivers = workshop, workshop.drivers
        self._line: List[str] = []
        # For a bug report.
        self.facts: List[str] = []
        # None if the plain program could not be built.
        self.plain: Optional[PlainFacts] = None
        # For each row whose program is not worth a job, that row.
        self.settled: Dict[str, Result] = {}

    def build(self) -> Iterator[Result]:
        yield _checked("the probe", self._probe, DO_NOT_PATCH)
        linking = _checked("-q and --defsym", self._keep_and_define, _OTHER_DRIVERS)
        yield linking
        if linking.status != OK:
            return
        yield _checked("the table's place", self._place_table, DO_NOT_PATCH)
        yield _checked("a rebuild", self._rebuild, "delete the program before each link")
        yield _checked("-s", self._strip, "link without -s here")
        yield _checked("debug information", self._read_lines, "reports will lack lines and names")
        for mode in MODES:
            self._link_mode(mode)
        yield _checked("the unpatched program", self._link_plain, _OTHER_DRIVERS)

    def _probe(self) -> str:
        for driver in dict.fromkeys(map(tuple, self._drivers)):
            version = self._shop.runner.run([*driver, "--version"]).stdout
            self.facts += os.fsdecode(version).splitlines()[:1]
        output = self._shop.swlink("probe", "--slave-cc", shown(self._drivers.slave)).stdout
        name = os.fsdecode(output).split()[1]
        return (
            f"the assembler is that of {name}" if name in RECORDED else "it learnt a new encoding"
        )

    def _keep_and_define(self) -> str:
        shop, (slave, host) = self._shop, self._drivers
        objects = shop.compile(host, "-mhost", "host.c"), shop.compile(slave, "-mslave", "slave.c")
        self._line = [*host, *objects]
        options = "-Wl,-q,--defsym=selftest_alias=slave_selftest_work"
        shop.run(*self._line, "-mhybrid", options, "-o", shop.path("bare"))
        elf = shop.open("bare")
        if not elf.has_kept_relocations:
            raise BuildFailure("the linker keeps no relocations under -q")
        if Symbols(elf).find("selftest_alias") is None:
            raise BuildFailure("the linker ignores --defsym")
        return "the linker keeps relocations, and defines names"

    def _place_table(self) -> str:
        said = self._shop.link(DEFAULT, [], self._line).strip().splitlines()[-1]
        for section in self._shop.open(DEFAULT).sections:
            if section.name.startswith(_SECTIONS):
                self.facts.append(f"{section.name} at {section.address:#x}, {section.size} bytes")
        report = self._shop.report(DEFAULT)
        address, size = _ldm_symbol(report, TABLE_SYMBOL)
        if not size or not report["patched"][edits.SLOT] or address + size > REACH:
            raise BuildFailure(f"the link says: {said.split(': ', 2)[-1]}")
        return f"{size} bytes at LDM address {address:#x}"

    def _rebuild(self) -> str:
        links = []
        for _ in range(2):
            self._shop.link("rebuilt", [], self._line)
            links.append(read_file(self._shop.path("rebuilt")))
        if links[0] != links[1]:
            raise BuildFailure("it has other bytes than the first link")
        return "it has the bytes of the first link"

    def _strip(self) -> str:
        self._shop.link("stripped", [], [*self._line, "-s"])
        if Symbols(self._shop.open("stripped")):
            raise BuildFailure("the program still has its symbols")
        return "the program is stripped after the patch"

    def _read_lines(self) -> str:
        accesses = self._shop.report(DEFAULT)["pointer_accesses"]
        if not any("slave.c:" in (access["source"] or "") for access in accesses):
            raise BuildFailure("no access has its source line")
        if not any("->" in access["origin"] for access in accesses):
            raise BuildFailure("no access has its variable's name")
        return "lines and names can be read"

    def _link_mode(self, mode: Mode) -> None:
        try:
            self._shop.link(mode.program, mode.options, self._line)
            self._shop.swlink(
                "verify", "--slave-cc", shown(self._drivers.slave), self._shop.path(mode.program)
            )
        except BuildFailure as failure:
            self.settled[mode.title] = Result(mode.title, FAILED, f"{failure}; {mode.otherwise}")
            return
        if self._shop.kinds_of_edit(mode.program).isdisjoint(mode.kinds):
            cause = "it changes nothing here, so it gets no job"
            self.settled[mode.title] = Result(mode.title, NOT_CHECKED, cause)

    def _link_plain(self) -> str:
        """Its host is told addresses that only its link shows, so it is linked twice."""
        line, defines = self._line, []
        try:
            line = self._with_typed_launch()
            defines = ["TYPED"] if line != self._line else []
            guess = self._link_plain_once(line, defines, _ANY_LAYOUT)
        except BuildFailure as failure:
            self.settled[TYPED] = Result(
                TYPED, FAILED, f"{failure}; do not use tuple_spawn.hpp here"
            )
            line, defines = self._line, []
            guess = self._link_plain_once(line, defines, _ANY_LAYOUT)
        layout = self._link_plain_once(line, defines, guess)
        if (layout.marker, layout.table) != (guess.marker, guess.table):
            raise BuildFailure("two like links put the LDM's variables at different places")
        self.plain = layout
        self.facts.append(f"LDM base {layout.base:#x}, {layout.capacity} bytes")
        return "it links"

    def _with_typed_launch(self) -> List[str]:
        drivers = cpp_drivers(self._drivers)
        if not drivers:
            self.settled[TYPED] = Result(
                TYPED, NOT_CHECKED, "there is no C++ driver beside the C one"
            )
            return self._line
        return [
            *drivers.host,
            *self._line[len(self._drivers.host) :],
            self._shop.compile(drivers.host, "-mhost", "typed_host.cpp"),
            self._shop.compile(drivers.slave, "-mslave", "typed_slave.cpp"),
        ]

    def _link_plain_once(self, line: List[str], defines: List[str], told: PlainFacts) -> PlainFacts:
        shop = self._shop
        addresses = [f"MARKER_ADDRESS={told.marker}", f"TABLE_ADDRESS={told.table}"]
        addresses.append(f"TABLE_SLOTS={len(told.slots)}")
        shop.compile(self._drivers.host, "-mhost", "host.c", *addresses, *defines)
        # Nothing calls that function, so the program has a table, and runs no patched code.
        shop.link(PLAIN, ["--only", "selftest_idle"], line)
        return read_plain_facts(shop)


def _checked(name: str, check: Callable[[], str], otherwise: str) -> Result:
    try:
        return Result(name, OK, check())
    except (BuildFailure, SwlinkError) as failure:
        return Result(name, FAILED, f"{failure}; {otherwise}")


def read_plain_facts(shop: Workshop) -> PlainFacts:
    report, elf = shop.report(PLAIN), shop.open(PLAIN)
    marker, _ = _ldm_symbol(report, "selftest_marker")
    table, size = _ldm_symbol(report, TABLE_SYMBOL)
    symbols = Symbols(elf)
    base = symbols.values[symbols.find("selftest_marker") or 0] - marker
    starts = range(base + table, base + table + size, SLOT_BYTES)
    slots = [elf.integer(start, SLOT_BYTES) or 0 for start in starts]
    bounds = {kernel["demangled"]: kernel["stack_bytes"] for kernel in report["kernels"]}
    capacity = report["ldm"]["capacity"]
    return PlainFacts(marker, table, slots, base, capacity, bounds.get("selftest_stack"))


def _ldm_symbol(report: Any, name: str) -> Tuple[int, int]:
    """Its address and size. Both are 0 if it is not in the LDM."""
    symbols = (symbol for symbol in report["ldm"]["symbols"] if symbol["name"] == name)
    return next(((symbol["address"], symbol["size"]) for symbol in symbols), (0, 0))
