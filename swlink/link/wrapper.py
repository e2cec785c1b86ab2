"""The `link` command: check the line, start round one, and hand over to the rounds."""

import os
from stat import S_ISFIFO
from typing import TYPE_CHECKING, Callable, List

from swlink.link.line import LinkLine
from swlink.link.linker import STANDARD_INPUTS, Linker
from swlink.link.recipe import ROUND_ONE, Recipe, link_command
from swlink.link.request import Request
from swlink.names.aliases import parse_aliases
from swlink.program.job import Job
from swlink.rewrite.settings import Settings
from swlink.system.console import say, show
from swlink.system.errors import SwlinkError
from swlink.system.files import read_file, scratch_folder
from swlink.system.process import Runner, shown

if TYPE_CHECKING:
    from swlink.rewrite.room import HeapFinder
    from swlink.rewrite.survey import Survey


def link(
    line: LinkLine,
    settings: Settings,
    job: Job,
    request: Request,
    find_heaps: "HeapFinder",
    advise: "Callable[[Survey], List[str]]",
) -> int:
    if request.dry_run:
        show("\n".join(_planned_commands(line, settings, request)))
        return 0
    _check_line(line)
    given = parse_aliases(request.alias)
    if request.copy_pack:
        read_file(request.copy_pack)
    with scratch_folder(line.output, request.keep_temps) as scratch:
        if request.keep_temps:
            say(f"keeping the rounds' files in {scratch}")
        runner = Runner(request.verbose)
        linker = Linker(line, runner, scratch)
        try:
            with runner:
                linker.start(ROUND_ONE)
                # The rest of swlink loads, and the probe runs, while the linker does.
                from swlink.link.toolchain import Toolchain

                toolchain = Toolchain(request.slave_cc, request.isa, runner, scratch, line.driver)
                toolchain.start_probe()
                from swlink.link.deliver import deliver
                from swlink.link.rounds import Build, settle

                build = Build(line, settings, job, request, find_heaps, toolchain, linker, scratch)
                return deliver(build, settle(build, given), runner, advise)
        finally:
            linker.withdraw_reports()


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


def _planned_commands(line: LinkLine, settings: Settings, request: Request) -> List[str]:
    from swlink.link.toolchain import compile_command, slave_compilers

    compiler = slave_compilers(request.slave_cc, line.driver)[0]
    output = os.path.join("TMP", os.path.basename(line.output))
    by_rule = [] if request.no_rename else [("HOST", "SLAVE")]
    aliases = (*parse_aliases(request.alias).items(), *by_rule)
    table = [] if settings.no_patch else ["TMP/got1.o"]
    steps = [
        ("find the aliases and the table's size", link_command(line, ROUND_ONE, output, [])),
        ("probe the opcodes", [] if request.isa else compile_command(compiler, "TMP/probe.s")),
        ("build the table", compile_command(compiler, "TMP/got1.c") if table else []),
        (
            "link; HOST and SLAVE stand for each alias found",
            link_command(line, Recipe(aliases, slots=len(table)), output, table),
        ),
    ]
    lines = [f"# {purpose}\n{shown(command)}" for purpose, command in steps if command]
    last = ("patch, verify, " if table else "") + ("strip, " if line.strip_option else "")
    return [*lines, f"# then {last}rename {output} to {line.output}"]
