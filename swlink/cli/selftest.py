"""`swlink selftest`."""

import os
import shutil
from itertools import chain
from typing import List, Optional

from swlink.link.request import Request
from swlink.program.job import Job, as_options, to_remember
from swlink.rewrite.settings import Settings
from swlink.selftest.machine import try_on_the_machine
from swlink.selftest.rows import FAILED, Result, for_a_bug_report
from swlink.selftest.toolchain import Builder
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
        for result in chain(builder.build(), try_on_the_machine(shop, builder, command, seconds)):
            show(result.line)
            rows.append(result)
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
