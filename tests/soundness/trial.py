"""One program on trial: the analysis against its trace, and its patched runs against its own."""

import subprocess
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

from swlink.analysis.facts import facts_of
from swlink.rewrite.pipeline import rewrite
from swlink.rewrite.room import room_in_table
from swlink.rewrite.settings import Settings
from swlink.rewrite.survey import make_survey
from tests.soundness.traffic import Traffic
from tests.soundness.witness import Witness
from tests.support.cases import default_host
from tests.support.inprocess import open_program
from tests.support.trace import steps
from tests.support.workspace import QEMU

MOST_STEPS = 15_000


class Outcome(NamedTuple):
    # Empty where the program does not build or run as slave code, even unpatched.
    counts: dict
    faults: list


def prepare(space):
    """The objects that every program is linked with."""
    space.swlink("reserve", "--slots", 4000, "-o", "got1.o")
    return [space / "got1.o", default_host()]


def run(space, name):
    with suppress(subprocess.TimeoutExpired):
        done = subprocess.run([*QEMU, space / name], capture_output=True, timeout=10)
        return None if done.returncode else done.stdout


def witness(space, facts, name="app", most_steps=MOST_STEPS, observer=None):
    watching = Witness(facts)
    with suppress(StopIteration):
        for address, registers in islice(steps(space, name), most_steps):
            watching.step(address, registers)
            if observer:
                observer(address, registers)
    return watching


def try_program(space, common, source, flags):
    """`source` is the name of a file that defines the kernel `go`."""
    driver = "sw5g++" if source.endswith(".cpp") else "sw5gcc"
    commands = (
        [driver, "-mslave", "-w", *flags, "-c", source, "-o", "slave.o"],
        [driver, *common, "slave.o", "-lm_slave", "-Wl,-q", "-o", "app"],
    )
    if any(space.run(*command, status=None).returncode for command in commands):
        return Outcome({}, [])
    expected = run(space, "app")
    return try_linked(space, expected) if expected else Outcome({}, [])


def try_linked(space, expected):
    program = open_program(space.read("app"))
    facts, settings = facts_of(program), Settings(relax=True, tables=True)
    done = rewrite(
        make_survey(program, facts, settings), settings, room_in_table(program.ldm, None)
    )
    faults = []
    if done.data:
        (space / space.write("patched", bytes(done.data))).chmod(0o755)
        if run(space, "patched") != expected:
            faults.append("the patched program differs")
    traffic = Traffic(facts)
    watching = witness(space, facts, observer=traffic.step)
    accesses = traffic.finish(is_whole_run=False)
    faults += watching.finish() + sorted(traffic.false)
    doubts = {it.doubt.reason.cause for stack in facts.kernel_stacks for it in stack.doubts[:1]}
    counts = {
        "programs": 1,
        "with a table moved": bool(done.plan.blocks),
        "with an edit dropped": any("dropped" in it for it in done.warnings),
        **{f"no bound: {cause}": 1 for cause in doubts},
        **watching.checked,
        **accesses,
    }
    return Outcome(counts, faults)
