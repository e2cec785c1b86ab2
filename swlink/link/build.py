"""One user's link, and the means to run it with any recipe."""

import gc
from typing import Dict, Iterable, List, Optional, Sequence

from swlink.elf.image import ET_REL, MAGIC, Elf
from swlink.link.generated import proxy_source, table_source
from swlink.link.line import LinkLine
from swlink.link.linker import Attempt, Linker
from swlink.link.naming import Rules
from swlink.link.previous import previous_recipe
from swlink.link.recipe import Recipe
from swlink.link.request import Request
from swlink.link.toolchain import Compiled, Toolchain
from swlink.names.demangle import run_demangler
from swlink.names.launches import is_generated_proxy
from swlink.system.console import to_stderr
from swlink.system.errors import SwlinkError
from swlink.system.files import read_file
from swlink.system.lazy import lazy
from swlink.system.process import Runner

_ELF64_LITTLE_ENDIAN = MAGIC + b"\2\1"


class Build:
    def __init__(
        self,
        line: LinkLine,
        request: Request,
        given_aliases: Dict[str, str],
        linker: Linker,
        runner: Runner,
        scratch: str,
    ) -> None:
        self.line, self.request, self.linker = line, request, linker
        self.runner, self.scratch = runner, scratch
        self.toolchain = Toolchain(request.slave_cc, request.isa, runner, scratch, line.driver)
        self.rules = Rules(given_aliases, not request.no_rename, self._demangle)
        # On a rebuild, the link that will probably be the last runs beside round one.
        self.previous = previous_recipe(line, self.rules)
        if self.previous:
            objects = [compiled.path for compiled in self._generate(self.previous)]
            if all(objects):
                linker.start(self.previous, list(filter(None, objects)))
        self.toolchain.start_probe()

    def link(self, recipe: Recipe) -> Attempt:
        objects = []
        for path, complaint, messages in self._generate(recipe):
            if not path:
                to_stderr(messages)
                option = "--copy-pack" if self.request.copy_pack else "--slave-cc"
                raise SwlinkError(
                    f"cannot build the kernels' proxies: {complaint}; check {option}, "
                    "or put ATHREAD_VISIBLE after each kernel"
                )
            objects.append(path)
        if self.linker.start(recipe, objects):
            # The last round's analysis has cycles. It is freed while the linker runs.
            gc.collect()
        return self.linker.finish(recipe)

    def open(self, attempt: Attempt) -> Optional[Elf]:
        """None where the link made no 64-bit program, and so no slave code to work on."""
        data = read_file(attempt.output) if attempt.made_output else b""
        if not data.startswith(_ELF64_LITTLE_ENDIAN):
            return None
        elf = Elf(self.line.output, memoryview(data))
        return None if elf.kind == ET_REL else elf

    def _generate(self, recipe: Recipe) -> List[Compiled]:
        sources = [table_source(recipe.slots)] if recipe.slots else []
        proxies = sorted({slave for _, slave in recipe.aliases if is_generated_proxy(slave)})
        if proxies:
            sources.append(proxy_source(proxies, self.request.copy_pack, self.line))
        for source in sources:
            self.toolchain.start(source)
        return [self.toolchain.compile(source) for source in sources]

    def _demangle(self, names: Iterable[str], options: Sequence[str]) -> Dict[str, str]:
        return run_demangler(names, options, self._demangler_program)

    @lazy
    def _demangler_program(self) -> str:
        """The toolchain's own knows its compiler's manglings; an old login node's may not."""
        return next(self.toolchain.helper_programs("c++filt"), "")
