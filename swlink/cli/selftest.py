"""`swlink selftest`."""

import os
import shutil
from typing import Iterator, List, Optional, Sequence

from swlink.elf.record import read_record
from swlink.link.request import Request
from swlink.program.job import Job, as_options, to_remember
from swlink.rewrite.settings import Settings
from swlink.selftest.jobs import run_job
from swlink.selftest.machine import GAIN, PLAIN_ROWS, judge_mode, judge_plain, time_of_calls
from swlink.selftest.rows import FAILED, NOT_CHECKED, OK, Result, for_a_bug_report
from swlink.selftest.toolchain import MODES, PLAIN, Builder
from swlink.selftest.workshop import Drivers, Workshop
from swlink.system.console import counted, say, show
from swlink.system.errors import SwlinkError
from swlink.system.files import work_folder
from swlink.system.process import Runner, command_words, shown

_DRIVERS = ("sw5gcc", "swgcc", "sw9gcc")


def run(
    runner_line: Optional[str],
    seconds: int,
    host_cc: Optional[str],
    settings: Settings,
    job: Job,
    request: Request,
) -> int:
    command = None if runner_line is None else command_words("--run", runner_line)
    drivers = _drivers(request.slave_cc, host_cc)
    options = ["--slave-cc", shown(drivers.slave), *as_options(to_remember(job)).split()]
    if job.ldm_base is not None:
        options += ["--ldm-base", hex(job.ldm_base)]
    # Each link here has options of its own.
    os.environ.pop("SWLINK_FLAGS", None)
    rows: List[Result] = []
    with work_folder("swlink-selftest-") as folder, Runner(request.verbose) as runner:
        shop = Workshop(folder.path, drivers, options, runner)
        builder = Builder(shop)
        builder.build()
        show("\n".join(row.line for row in builder.rows))
        for row in _on_the_machine(shop, builder, command, seconds):
            rows.append(builder.settled.get(row.name, row))
            show(rows[-1].line)
        rows = builder.rows + rows
        failures = [row for row in rows if row.status == FAILED]
        folder.is_kept = bool(failures)
    show(f"\n{for_a_bug_report(builder.facts, rows)}")
    if failures:
        say(f"error: {counted(len(failures), 'check')} failed; the files are kept in {folder.path}")
    return 1 if failures else 0


def _drivers(slave_cc: Optional[str], host_cc: Optional[str]) -> Drivers:
    slave = command_words("--slave-cc", slave_cc) if slave_cc is not None else []
    host = command_words("--host-cc", host_cc) if host_cc is not None else []
    on_path = [[name] for name in _DRIVERS if shutil.which(name)]
    if not slave and not on_path and not host:
        raise SwlinkError(f"none of {', '.join(_DRIVERS)} is on PATH; pass --slave-cc")
    slave = slave or next(iter(on_path), host)
    return Drivers(slave, host or slave)


def _on_the_machine(
    shop: Workshop, builder: Builder, command: Optional[Sequence[str]], seconds: int
) -> Iterator[Result]:
    """A job for the unpatched program, and one for each mode: a crash in one hides no other."""
    later_rows = [*(mode.title for mode in MODES), GAIN]
    if not command or not builder.layout:
        cause = "the programs did not build" if command else "give --run"
        yield from (Result(name, NOT_CHECKED, cause) for name in [*PLAIN_ROWS, *later_rows])
        return
    modes = [mode for mode in MODES if mode.title not in builder.settled]
    say(f"job 1 of {1 + len(modes)}: the unpatched program")
    plain = run_job(shop, command, PLAIN, seconds)
    yield from judge_plain(plain, builder.layout)
    times = [time_of_calls("unpatched", plain)]
    if not plain.values("work") or not times[0]:
        yield from (
            Result(name, NOT_CHECKED, "there is nothing to compare with") for name in later_rows
        )
        return
    for mode in MODES:
        if mode not in modes:
            yield builder.settled[mode.title]
            continue
        say(f"job {2 + modes.index(mode)} of {1 + len(modes)}: {mode.title}")
        answer, record = (
            run_job(shop, command, mode.program, seconds),
            read_record(shop.open(mode.program)),
        )
        yield judge_mode(mode, answer, plain, set(record.made_by.values() if record else ()))
        times.append(time_of_calls(f"with {mode.title}", answer))
    yield Result(GAIN, OK, f"a loop of calls takes {', '.join(filter(None, times))}")
