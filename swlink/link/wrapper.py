"""The start of a link: check the line, and get the linker running before the rest has loaded."""

import os
from contextlib import contextmanager
from stat import S_ISFIFO
from typing import TYPE_CHECKING, Iterator, List

from swlink.link.line import LinkLine
from swlink.link.linker import STANDARD_INPUTS, Linker
from swlink.link.recipe import ROUND_ONE, Recipe, link_command
from swlink.link.request import Request
from swlink.names.aliases import parse_aliases
from swlink.system.console import say
from swlink.system.errors import SwlinkError
from swlink.system.files import read_file, scratch_folder
from swlink.system.process import Runner, shown
from swlink.system.signals import cleaning_up

if TYPE_CHECKING:
    from swlink.link.build import Build


@contextmanager
def started(line: LinkLine, request: Request) -> "Iterator[Build]":
    """Round one runs when the block begins. No child and no temporary file outlasts it."""
    _check_line(line)
    given = parse_aliases(request.alias)
    if request.copy_pack:
        read_file(request.copy_pack)
    with scratch_folder(line.output, request.keep_temps) as scratch:
        if request.keep_temps:
            say(f"keeping the rounds' files in {scratch}")
        runner = Runner(request.verbose)
        linker = Linker(line, runner, scratch)
        with cleaning_up(linker.withdraw_reports), runner:
            linker.start(ROUND_ONE)
            from swlink.link.build import Build

            yield Build(line, request, given, linker, runner, scratch)


def planned_commands(line: LinkLine, request: Request, patches: bool) -> List[str]:
    """For --dry-run."""
    from swlink.link.toolchain import compile_command, slave_compilers

    compiler = slave_compilers(request.slave_cc, line.driver)[0]
    output = os.path.join("TMP", os.path.basename(line.output))
    aliases = list(parse_aliases(request.alias).items())
    if not request.no_rename:
        aliases.append(("HOST", "SLAVE"))
    steps = [("find the aliases and the table's size", link_command(line, ROUND_ONE, output, []))]
    objects, last_steps = [], []
    if not request.isa:
        steps.append(("probe the opcodes", compile_command(compiler, "TMP/probe.s")))
    if patches:
        steps.append(("build the table", compile_command(compiler, "TMP/got1.c")))
        objects, last_steps = ["TMP/got1.o"], ["patch", "verify"]
    final = link_command(line, Recipe(tuple(aliases), slots=len(objects)), output, objects)
    steps.append(("link; HOST and SLAVE stand for each alias found", final))
    if line.strip_option:
        last_steps.append("strip")
    last_steps.append(f"rename {output} to {line.output}")
    lines = [f"# {purpose}\n{shown(command)}" for purpose, command in steps]
    return [*lines, f"# then {', '.join(last_steps)}"]


def _check_line(line: LinkLine) -> None:
    if any(word.startswith(("-C", "--chdir")) for word in line.driver):
        raise SwlinkError("the driver would run in another folder; change to it before swlink")
    for path in line.may_read:
        if path not in STANDARD_INPUTS and os.path.exists(path) and S_ISFIFO(os.stat(path).st_mode):
            raise SwlinkError(f"{path}: a pipe cannot be read in each round; save it to a file")
    if os.path.isdir(line.output) or not os.path.basename(line.output):
        raise SwlinkError(f"{line.output}: the output is a folder; give -o a file name")
    if os.path.isfile(line.output):
        for path in filter(os.path.exists, line.inputs):
            if os.path.samefile(path, line.output):
                raise SwlinkError(f"{path}: the output is also an input; give -o another name")
