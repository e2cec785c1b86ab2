"""The user's slave compiler and its helpers: probing, generated objects, strip and c++filt."""

import os
import shutil
from contextlib import contextmanager
from typing import Dict, Iterator, List, NamedTuple, Optional, Sequence, Tuple

from swlink.elf.image import SHF_EXECINSTR, Elf
from swlink.link.generated import GeneratedFile, table_source
from swlink.link.request import Request
from swlink.opcodes.model import Model
from swlink.opcodes.probe import first_source, probe
from swlink.opcodes.store import load_model, recorded_models
from swlink.system.errors import SwlinkError
from swlink.system.files import explained, read_file, scratch_folder
from swlink.system.process import Child, Runner, command_words

Command = Tuple[str, ...]
_NO_COMPILER = "no slave compiler is on PATH"


class Compiled(NamedTuple):
    path: Optional[str]
    # Why there is no path.
    complaint: str = ""
    # All that the compiler said.
    messages: bytes = b""


def slave_compilers(slave_cc: Optional[str], driver: Sequence[str] = ()) -> List[Command]:
    if slave_cc is not None:
        return [tuple(command_words("--slave-cc", slave_cc))]
    names = ["sw5gcc", "swgcc"]
    if driver and os.path.basename(driver[-1]).startswith(("swg", "sw9")):
        names.reverse()
    compilers: List[Command] = [(name,) for name in names if shutil.which(name)]
    if driver and tuple(driver) not in compilers:
        compilers.append(tuple(driver))
    return compilers


def compile_command(compiler: Command, source: str, flags: Sequence[str] = ()) -> List[str]:
    return [*compiler, "-mslave", *flags, "-c", source, "-o", _object_of(source)]


def _object_of(source: str) -> str:
    return os.path.splitext(source)[0] + ".o"


class Toolchain:
    """Each source is compiled once."""

    def __init__(
        self,
        slave_cc: Optional[str],
        isa: Optional[str],
        runner: Runner,
        scratch: str,
        driver: Sequence[str] = (),
    ) -> None:
        self._compilers = slave_compilers(slave_cc, driver)
        self.slave_cc, self.isa = slave_cc, isa
        self.forced_model = load_model(isa) if isa else None
        self._driver = tuple(driver)
        self._runner = runner
        self._scratch = os.path.join(os.curdir, scratch)  # so that no path looks like an option
        self._started: Dict[Tuple[Command, GeneratedFile], Tuple[Child, str]] = {}
        self._objects: Dict[Tuple[Command, GeneratedFile], Compiled] = {}
        self._probed: Dict[Command, Optional[Model]] = {}

    def start(self, source: GeneratedFile) -> None:
        """So that the compiler runs while other work is done."""
        if self._compilers:
            self._start(self._compilers[0], source)

    def start_probe(self) -> None:
        if not self.forced_model:
            self.start(GeneratedFile("probe.s", first_source()))

    def probed_models(self) -> Iterator[Model]:
        for compiler in self._compilers:
            if compiler not in self._probed:
                self._probed[compiler] = self._probe(compiler)
            model = self._probed[compiler]
            if model:
                yield model

    def why_probing_fails(self) -> str:
        if not self._compilers:
            return _NO_COMPILER
        compiler = self._compilers[-1]
        tried = [done for (used, _), done in self._objects.items() if used == compiler]
        unknown = f"`{compiler[-1]} -mslave` assembles ldl, ldi or ldih in an unknown way"
        return tried[-1].complaint or unknown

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

    def compile(self, source: GeneratedFile) -> Compiled:
        """By the first compiler that takes it."""
        done = Compiled(None, _NO_COMPILER)
        for compiler in self._compilers:
            done = self._compile(compiler, source)
            if done.path:
                break
        return done

    def table_object(self, slots: int) -> Compiled:
        return self.compile(table_source(slots))

    def helper_programs(self, name: str) -> Iterator[str]:
        """The toolchain's own `strip` or `c++filt`. The login node's may not know these files."""
        for driver in filter(None, [self._driver, *self._compilers]):
            answer = self._runner.run([*driver, f"-print-prog-name={name}"])
            path = os.fsdecode(answer.stdout).strip()
            if not answer.status and shutil.which(path):
                yield path

    def _probe(self, compiler: Command) -> Optional[Model]:
        return probe(lambda text: self._assemble(compiler, text))

    def _assemble(self, compiler: Command, text: str) -> Optional[List[int]]:
        path = self._compile(compiler, GeneratedFile("probe.s", text)).path
        if not path:
            return None
        try:
            elf = Elf(path, memoryview(read_file(path)))
            code = [part for part in elf.sections if part.flags & SHF_EXECINSTR and part.size]
            return [word for part in code for word in elf.words(part)]
        except SwlinkError:
            return None

    def _start(self, compiler: Command, source: GeneratedFile) -> None:
        if (compiler, source) not in self._started:
            # The name stays the same, since the compiler records it in the object.
            path = os.path.join(self._scratch, f"compile-{len(self._started) + 1}", source.name)
            with explained(path, "write"):
                os.mkdir(os.path.dirname(path))
                with open(path, "w") as file:
                    file.write(source.text)
            child = self._runner.start(compile_command(compiler, path, source.flags))
            self._started[compiler, source] = child, _object_of(path)

    def _compile(self, compiler: Command, source: GeneratedFile) -> Compiled:
        if (compiler, source) not in self._objects:
            self._start(compiler, source)
            child, path = self._started[compiler, source]
            finished = child.wait()
            complaint = f"`{compiler[-1]} -mslave` failed: {finished.complaint}"
            failure = Compiled(None, complaint, finished.stderr)
            succeeded = not finished.status and os.path.exists(path)
            self._objects[compiler, source] = Compiled(path) if succeeded else failure
        return self._objects[compiler, source]


@contextmanager
def standalone_toolchain(request: Request) -> Iterator[Toolchain]:
    """For a command that runs no link."""
    with scratch_folder() as scratch, Runner(request.verbose) as runner:
        yield Toolchain(request.slave_cc, request.isa, runner, scratch)
