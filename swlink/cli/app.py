"""Every command and its options. A command imports its work only when it runs."""

from typing import Any, Callable, Dict, List, Optional, Sequence, Tuple

import typer

from swlink import __version__
from swlink.cli import options as shared
from swlink.cli.help import Command, Group
from swlink.link.request import Request
from swlink.program.job import Job
from swlink.rewrite.settings import Settings
from swlink.system.console import show
from swlink.system.errors import UsageError

_Run = Callable[..., int]
_EXAMPLE = "swlink sw5g++ -mhybrid host.o slave.o -o app"
_NO_COMMAND = f"no link command follows; try `{_EXAMPLE}`"

app = typer.Typer(
    cls=Group,
    epilog=_EXAMPLE,
    add_completion=False,
    options_metavar="[options]",
    subcommand_metavar="DRIVER ARGS... | COMMAND ...",
    context_settings={"help_option_names": ["-h", "--help"], "terminal_width": 80},
)


def _command(example: str, usage: str = "[options]", **settings: Any) -> Callable[[_Run], _Run]:
    return app.command(cls=Command, epilog=example, options_metavar=usage, **settings)


def _given(context: typer.Context, fields: Sequence[str]) -> Dict[str, Any]:
    return {name: value for name, value in context.params.items() if name in fields}


def _asked(context: typer.Context) -> Tuple[Settings, Job, Request]:
    """A command's options, sorted into the records that have fields of their names.

    So a new option needs a field there, a line in options.py, and a parameter of each command that
    takes it. One of the link's is listed in entry.py too.
    """
    settings = Settings(**_given(context, Settings._fields))
    return (
        settings,
        Job(**_given(context, Job._fields)),
        Request(**_given(context, Request._fields)),
    )


@app.callback(invoke_without_command=True)
def swlink(
    context: typer.Context, version: bool = shared.switch("--version", "print the version")
) -> int:
    """Put swlink in front of a Sunway link. Host C++ then finds slave C++, mistakes show before
    the job is queued, and slave code loads less from main memory."""
    if version:
        show(f"swlink {__version__}")
    elif not context.invoked_subcommand:
        raise UsageError(f"no command; try `{_EXAMPLE}`")
    return 0


@_command(_EXAMPLE.replace("swlink", "swlink --relax"), "[options] [--] DRIVER ARGS...")
def link(
    context: typer.Context,
    relax: bool = shared.RELAX,
    tables: bool = shared.TABLES,
    only: List[str] = shared.ONLY,
    skip: List[str] = shared.SKIP,
    strict: bool = shared.STRICT,
    patch: bool = shared.PATCH,
    no_patch: bool = shared.NO_PATCH,
    ldm_budget: Optional[int] = shared.LDM_BUDGET,
    prefer: List[str] = shared.PREFER,
    stack: List[str] = shared.STACK,
    heap: List[str] = shared.HEAP,
    no_ldm_stack: bool = shared.NO_LDM_STACK,
    ldm_stack: bool = shared.LDM_STACK,
    cache_size: Optional[int] = shared.CACHE_SIZE,
    ldm_share_size: Optional[int] = shared.LDM_SHARE_SIZE,
    ldm_size: Optional[int] = shared.LDM_SIZE,
    ldm_base: Optional[int] = shared.LDM_BASE,
    alias: List[str] = shared.ALIAS,
    no_rename: bool = shared.NO_RENAME,
    copy_pack: Optional[str] = shared.COPY_PACK,
    slave_cc: Optional[str] = shared.SLAVE_CC,
    isa: Optional[str] = shared.ISA,
    quiet: bool = shared.QUIET,
    verbose: bool = shared.VERBOSE,
    dry_run: bool = shared.DRY_RUN,
    keep_temps: bool = shared.KEEP_TEMPS,
) -> int:
    """Link, join the names and patch the result (the default)."""
    from swlink.cli.link import run

    if patch and no_patch:
        raise UsageError("--patch and --no-patch contradict each other; drop one")
    if not context.obj:
        raise UsageError(_NO_COMMAND)
    return run(context.obj, *_asked(context))


@_command("swlink selftest --run 'bsub -I -b -q q_sw_expr -n 1 -cgsp 64'")
def selftest(
    context: typer.Context,
    runner: Optional[str] = shared.value(
        "--run", "COMMAND", "runs a job; it gets the program's path"
    ),
    timeout: int = shared.value(
        "--timeout", "SECONDS", "for each job (default: 1800)", default="1800"
    ),
    host_cc: Optional[str] = shared.value("--host-cc", "CC", "compiles host code, and links"),
    slave_cc: Optional[str] = shared.SLAVE_CC,
    cache_size: Optional[int] = shared.CACHE_SIZE,
    ldm_share_size: Optional[int] = shared.LDM_SHARE_SIZE,
    ldm_size: Optional[int] = shared.LDM_SIZE,
    ldm_base: Optional[int] = shared.LDM_BASE,
    verbose: bool = shared.VERBOSE,
) -> int:
    """Show whether swlink works with this toolchain and machine."""
    from swlink.cli.selftest import run

    return run(runner, timeout, host_cc, *_asked(context))


@_command("swlink report --kernel force app")
def report(
    context: typer.Context,
    files: List[str] = typer.Argument(..., metavar="FILE..."),
    kernel: Optional[str] = shared.value("--kernel", "NAME", "show only this kernel"),
    lists_all: bool = shared.switch("--all", "show every row, libraries and unknown ones too"),
    as_json: bool = shared.switch("--json", "list everything, as JSON"),
    relax: bool = shared.switch("--relax", "size the table as for a link with --relax"),
    tables: bool = shared.switch("--tables", "list the read-only tables, and which could move"),
    ldm_budget: Optional[int] = shared.LDM_BUDGET,
    prefer: List[str] = shared.PREFER,
    stack: List[str] = shared.STACK,
    heap: List[str] = shared.HEAP,
    no_ldm_stack: bool = shared.NO_LDM_STACK,
    ldm_stack: bool = shared.LDM_STACK,
    cache_size: Optional[int] = shared.CACHE_SIZE,
    ldm_share_size: Optional[int] = shared.LDM_SHARE_SIZE,
    ldm_size: Optional[int] = shared.LDM_SIZE,
    ldm_base: Optional[int] = shared.LDM_BASE,
    slave_cc: Optional[str] = shared.SLAVE_CC,
    isa: Optional[str] = shared.ISA,
    verbose: bool = shared.VERBOSE,
) -> int:
    """Show whether each kernel fits, and its main-memory accesses."""
    from swlink.cli.report import run

    return run(files, kernel, lists_all, as_json, *_asked(context))


@_command("swlink check app --strict --baseline report.json")
def check(
    context: typer.Context,
    files: List[str] = typer.Argument(..., metavar="FILE..."),
    baseline: Optional[str] = shared.value("--baseline", "FILE", "an earlier `report --json`"),
    fails_on_doubts: bool = shared.switch("--strict", "fail too if something cannot be decided"),
    kernel: Optional[str] = shared.value("--kernel", "NAME", "check only this kernel"),
    stack: List[str] = shared.STACK,
    heap: List[str] = shared.HEAP,
    no_ldm_stack: bool = shared.NO_LDM_STACK,
    ldm_stack: bool = shared.LDM_STACK,
    cache_size: Optional[int] = shared.CACHE_SIZE,
    ldm_share_size: Optional[int] = shared.LDM_SHARE_SIZE,
    ldm_size: Optional[int] = shared.LDM_SIZE,
    ldm_base: Optional[int] = shared.LDM_BASE,
    slave_cc: Optional[str] = shared.SLAVE_CC,
    isa: Optional[str] = shared.ISA,
    quiet: bool = shared.QUIET,
    verbose: bool = shared.VERBOSE,
) -> int:
    """For CI: fail on overflow, DMA mistakes, drifted structs or regressions."""
    from swlink.cli.check import run

    return run(files, baseline, fails_on_doubts, kernel, *_asked(context))


@_command("swlink explain app 0x4ff0410128")
def explain(
    context: typer.Context,
    file: str = typer.Argument(..., metavar="FILE"),
    addresses: List[str] = typer.Argument(None, metavar="[ADDRESS|FUNCTION[+HEX]...]"),
    ldm_base: Optional[int] = shared.LDM_BASE,
    slave_cc: Optional[str] = shared.SLAVE_CC,
    isa: Optional[str] = shared.ISA,
    verbose: bool = shared.VERBOSE,
) -> int:
    """Say what is at a crash address, or at each in a log on standard input."""
    from swlink.cli.explain import run

    return run(file, list(addresses or ()), *_asked(context))


@_command("swlink verify app")
def verify(
    context: typer.Context,
    file: str = shared.ELF,
    original: Optional[str] = shared.value("--original", "FILE", "the file before the patch"),
    ldm_size: Optional[int] = shared.LDM_SIZE,
    ldm_base: Optional[int] = shared.LDM_BASE,
    slave_cc: Optional[str] = shared.SLAVE_CC,
    isa: Optional[str] = shared.ISA,
    quiet: bool = shared.QUIET,
    verbose: bool = shared.VERBOSE,
) -> int:
    """Check that the patched code does what the old code did."""
    from swlink.cli.verify import run

    return run(file, original, *_asked(context))


@_command("swlink patch app -o app.patched")
def patch(
    context: typer.Context,
    file: str = shared.ELF,
    output: Optional[str] = shared.OUTPUT,
    relax: bool = shared.RELAX,
    tables: bool = shared.TABLES,
    only: List[str] = shared.ONLY,
    skip: List[str] = shared.SKIP,
    strict: bool = shared.STRICT,
    patch: bool = shared.PATCH,
    ldm_budget: Optional[int] = shared.LDM_BUDGET,
    prefer: List[str] = shared.PREFER,
    stack: List[str] = shared.STACK,
    heap: List[str] = shared.HEAP,
    no_ldm_stack: bool = shared.NO_LDM_STACK,
    ldm_stack: bool = shared.LDM_STACK,
    cache_size: Optional[int] = shared.CACHE_SIZE,
    ldm_share_size: Optional[int] = shared.LDM_SHARE_SIZE,
    ldm_size: Optional[int] = shared.LDM_SIZE,
    ldm_base: Optional[int] = shared.LDM_BASE,
    slave_cc: Optional[str] = shared.SLAVE_CC,
    isa: Optional[str] = shared.ISA,
    quiet: bool = shared.QUIET,
    verbose: bool = shared.VERBOSE,
    dry_run: bool = shared.DRY_RUN,
) -> int:
    """Patch a program that was linked with -Wl,-q and a table."""
    from swlink.cli.patch import run

    return run(file, output or file, *_asked(context))


@_command("swlink unpatch app -o app.plain")
def unpatch(
    file: str = shared.ELF, output: Optional[str] = shared.OUTPUT, quiet: bool = shared.QUIET
) -> int:
    """Give back the bytes from before the patch."""
    from swlink.cli.unpatch import run

    return run(file, output or file, quiet)


@_command("swlink reserve --slots 256 -o got1.o")
def reserve(
    context: typer.Context,
    slots: int = shared.value("--slots", "N", "the table's size, in 8-byte slots", default=...),
    output: str = shared.value("-o --output", "FILE", "default: got1.o", default="got1.o"),
    slave_cc: Optional[str] = shared.SLAVE_CC,
    verbose: bool = shared.VERBOSE,
) -> int:
    """Make the table object for a link that `patch` will get."""
    from swlink.cli.reserve import run

    return run(slots, output, *_asked(context))


@_command("swlink probe -o model.json")
def probe(
    context: typer.Context,
    output: Optional[str] = shared.value("-o --output", "FILE", "save the model, for --isa"),
    slave_cc: Optional[str] = shared.SLAVE_CC,
    isa: Optional[str] = shared.ISA,
    verbose: bool = shared.VERBOSE,
) -> int:
    """Show the opcode model of the slave assembler."""
    from swlink.cli.probe import run

    return run(output, *_asked(context))


@_command('sw5g++ -I"$(swlink include-dir)" -c host.cpp', "", name="include-dir")
def include_dir() -> int:
    """Print the folder of tuple_spawn.hpp."""
    from swlink.cli.include_dir import run

    return run()
