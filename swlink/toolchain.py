"""The user's slave compiler and its helpers: probing, the table object, strip and c++filt."""

import os
import shlex
import shutil
from typing import Dict, Iterator, List, Optional, Sequence, Tuple

from swlink.elf.image import SHF_EXECINSTR, Elf
from swlink.errors import SwlinkError, UsageError
from swlink.files import explained, read_file
from swlink.opcodes.model import Model
from swlink.opcodes.probe import first_source, probe
from swlink.opcodes.store import load_model, recorded_models
from swlink.options import Options
from swlink.process import Job, Runner
from swlink.table import table_source

Command = Tuple[str, ...]


def slave_compilers(slave_cc: Optional[str], driver: Sequence[str] = ()) -> List[Command]:
    if slave_cc is not None:
        try:
            words = [slave_cc] if shutil.which(slave_cc) else shlex.split(slave_cc)
        except ValueError as error:
            raise UsageError(f"--slave-cc {slave_cc}: {error}") from None
        if not words or not shutil.which(words[0]):
            raise SwlinkError(f"--slave-cc {slave_cc}: no such program; check its name and PATH")
        return [tuple(words)]
    names = ["sw5gcc", "swgcc"]
    if driver and os.path.basename(driver[-1]).startswith(("swg", "sw9")):
        names.reverse()
    found: List[Command] = [(name,) for name in names if shutil.which(name)]
    return [*found, tuple(driver)] if driver and tuple(driver) not in found else found


def compile_command(compiler: Command, source: str) -> List[str]:
    return [*compiler, "-mslave", "-c", source, "-o", _object_of(source)]


def _object_of(source: str) -> str:
    return os.path.splitext(source)[0] + ".o"


class Toolchain:
    def __init__(
        self, options: Options, runner: Runner, scratch: str, driver: Sequence[str] = ()
    ) -> None:
        self.compilers = slave_compilers(options.slave_cc, driver)
        self.forced_model = load_model(options.isa) if options.isa else None
        self.complaint = "no slave compiler is on PATH"
        self._driver = tuple(driver)
        self._for_relaxing = options.relax
        self._runner = runner
        self._scratch = os.path.join(os.curdir, scratch)  # so that no path looks like an option
        self._started: Dict[Tuple[Command, str], Tuple[Job, str]] = {}
        self._objects: Dict[Tuple[Command, str], Optional[str]] = {}
        self._probed: Dict[Command, Optional[Model]] = {}

    def start_probe(self) -> None:
        """So that the assembler runs while the linker does."""
        if self.compilers and not self.forced_model:
            self._start(self.compilers[0], "probe.s", first_source(self._for_relaxing))

    def probed_models(self) -> Iterator[Model]:
        for compiler in self.compilers:
            if compiler not in self._probed:
                self._probed[compiler] = self._probe(compiler)
            model = self._probed[compiler]
            if model:
                yield model

    def models(self, probe_first: bool) -> Iterator[Model]:
        """The models to try on a file, in order. Nothing is probed until its turn comes."""
        if self.forced_model:
            yield self.forced_model
            return
        if probe_first:
            yield from self.probed_models()
        yield from recorded_models()
        if not probe_first:
            yield from self.probed_models()

    def table_object(self, slots: int) -> Optional[str]:
        built = (
            self._compile(compiler, "got1.c", table_source(slots)) for compiler in self.compilers
        )
        return next(filter(None, built), None)

    def helper_programs(self, name: str) -> Iterator[str]:
        """The toolchain's own `strip` or `c++filt`. The login node's may not know these files."""
        for driver in filter(None, [self._driver, *self.compilers]):
            answer = self._runner.run([*driver, f"-print-prog-name={name}"])
            path = os.fsdecode(answer.stdout).strip()
            if not answer.status and shutil.which(path):
                yield path

    def _probe(self, compiler: Command) -> Optional[Model]:
        return probe(lambda source: self._assemble(compiler, source), self._for_relaxing)

    def _assemble(self, compiler: Command, source: str) -> Optional[List[int]]:
        path = self._compile(compiler, "probe.s", source)
        if not path:
            return None
        self.complaint = f"`{compiler[-1]} -mslave` assembles ldl, ldi or ldih in an unknown way"
        try:
            elf = Elf(path, memoryview(read_file(path)))
            code = [part for part in elf.sections if part.flags & SHF_EXECINSTR and part.size]
            return [word for part in code for word in elf.words(part)]
        except SwlinkError:
            return None

    def _start(self, compiler: Command, name: str, source: str) -> None:
        if (compiler, source) not in self._started:
            # The name stays the same, since the compiler records it in the object.
            path = os.path.join(self._scratch, f"compile-{len(self._started) + 1}", name)
            with explained(path, "write"):
                os.mkdir(os.path.dirname(path))
                with open(path, "w") as file:
                    file.write(source)
            job = self._runner.start(compile_command(compiler, path))
            self._started[compiler, source] = job, _object_of(path)

    def _compile(self, compiler: Command, name: str, source: str) -> Optional[str]:
        if (compiler, source) not in self._objects:
            self._start(compiler, name, source)
            job, path = self._started[compiler, source]
            finished = job.wait()
            succeeded = not finished.status and os.path.exists(path)
            self._objects[compiler, source] = path if succeeded else None
            if not succeeded:
                self.complaint = f"`{compiler[-1]} -mslave` failed: {finished.complaint}"
        return self._objects[compiler, source]
