"""The work folder, in which the shipped programs are compiled and linked."""

import json
import os
import re
import shutil
import sys
from typing import Any, List, NamedTuple, Optional, Sequence, Set

from swlink.elf.image import Elf
from swlink.elf.record import read_record
from swlink.system.files import read_file, shipped, write_file
from swlink.system.process import Finished, Runner

_SOURCES = "record.h host.c slave.c typed_host.cpp typed_slave.cpp".split()
MARKER = 0x5E1F7E57C0DE
# This very swlink, whether it is installed or a zipapp.
_SWLINK = "import sys; sys.path[:] = %r; from swlink.entry import main; main()"


class Drivers(NamedTuple):
    slave: Sequence[str]
    # It links too.
    host: Sequence[str]


class BuildFailure(Exception):
    pass


def cpp_drivers(drivers: Drivers) -> Optional[Drivers]:
    """`sw5g++` stands beside `sw5gcc`, and `mpicxx` beside `mpicc`."""
    both = []
    for program, *options in drivers:
        folder, name = os.path.split(program)
        cpp = name.replace("gcc", "g++") if "gcc" in name else name.replace("cc", "cxx")
        if cpp == name or not shutil.which(os.path.join(folder, cpp)):
            return None
        both.append([os.path.join(folder, cpp), *options])
    return Drivers(*both)


class Workshop:
    def __init__(self, folder: str, drivers: Drivers, options: List[str], runner: Runner) -> None:
        """`options` describe the toolchain and the LDM. `link` and `report` take them alike."""
        self._folder, self.drivers, self._options, self.runner = folder, drivers, options, runner
        # Output that does not have it is not this run's.
        self.token = os.path.basename(folder)
        for name in _SOURCES:
            write_file(self.path(name), memoryview(shipped(f"selftest/programs/{name}")))
        write_file(self.path("tuple_spawn.hpp"), memoryview(shipped("include/tuple_spawn.hpp")))

    def path(self, name: str) -> str:
        return os.path.join(self._folder, name)

    def run(self, *command: str) -> Finished:
        finished = self.runner.start(command, in_english=True).wait()
        if finished.status:
            complaint = finished.complaint.replace(self._folder + os.sep, "")
            # swlink's own advice is about options that `selftest` does not have.
            own = re.match(r"swlink: error: (.*?)(; pass .*)?$", complaint)
            raise BuildFailure(own.group(1) if own else complaint)
        return finished

    def swlink(self, *arguments: str) -> Finished:
        return self.run(sys.executable, "-c", _SWLINK % sys.path, *arguments)

    def compile(self, driver: Sequence[str], side: str, source: str, *defines: str) -> str:
        """Returns the object."""
        output = self.path(source.partition(".")[0] + ".o")
        flags = [f"-D{it}" for it in (f"MARKER={MARKER}L", f'TOKEN="{self.token}"', *defines)]
        self.run(*driver, side, "-O2", "-g", *flags, "-c", self.path(source), "-o", output)
        return output

    def link(self, name: str, options: Sequence[str], line: Sequence[str]) -> str:
        """`line` is the driver and the inputs. Returns what swlink said."""
        words = [*self._options, "--patch", *options, *line, "-mhybrid", "-o", self.path(name)]
        return os.fsdecode(self.swlink(*words).stderr)

    def report(self, name: str) -> Any:
        output = self.swlink("report", "--json", *self._options, self.path(name)).stdout
        return json.loads(output)["files"][0]

    def kinds_of_edit(self, name: str) -> Set[str]:
        record = read_record(self.open(name))
        return set(record.made_by.values() if record else ())

    def open(self, name: str) -> Elf:
        return Elf(name, memoryview(read_file(self.path(name))))
