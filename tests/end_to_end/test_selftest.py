"""`swlink selftest`, on the stand-in and on stand-ins that are spoilt in one way each."""

import getpass
import re
import shlex
import socket

import pytest

from swlink.selftest.jobs import run_job
from swlink.selftest.machine import judge_plain
from swlink.selftest.toolchain import PLAIN, read_plain_facts
from swlink.selftest.workshop import Drivers, Workshop
from swlink.system.process import Runner
from tests.support.workspace import QEMU, TOOLCHAIN, Workspace

RUN = shlex.join(QEMU)
ADDRESS = "a variable's LDM address"
MODES = {"the default patch", "--relax", "--tables"}


def rows_of(done):
    """The status of each row, by its name."""
    rows = re.findall(r"(?m)^(ok|FAILED|not checked) +(.+?): ", done.stdout.partition("-----")[0])
    return {name: status for status, name in rows}


def named(done, status):
    return {name for name, said in rows_of(done).items() if said == status}


def work_folders(space):
    return list(space.path.glob("swlink-selftest-*"))


def test_it_passes_under_a_scheduler_that_adds_lines(space):
    script = f'echo "Job <7> is submitted"; {RUN} "$1" | sed "s/^/node 3: /"; echo "Job 7 is done"'
    done = space.swlink("selftest", "--run", shlex.quote(space.script("my bsub", script)), status=0)
    assert set(rows_of(done).values()) == {"ok"} and rows_of(done).keys() > MODES
    assert "job 4 of 4" in done.stderr and not work_folders(space)
    block = done.stdout.partition("-----")[2]
    assert ".ldm at 0x5000004040" in block and "swlink 0." in block
    for private in (str(space.path), socket.gethostname(), getpass.getuser()):
        assert not re.search(rf"\b{re.escape(private)}\b", block)


def test_without_a_runner_or_a_cpp_driver_the_toolchain_is_checked(space):
    driver = space.script("only-c", f'exec {TOOLCHAIN}/sw5gcc "$@"')
    done = space.swlink("selftest", "--slave-cc", driver, status=0)
    assert {"the probe", "a rebuild", "-s", "the table's place"} < named(done, "ok")
    assert named(done, "not checked") > MODES and "no C++ driver" in done.stdout


@pytest.fixture(scope="module")
def kept(tmp_path_factory):
    """The work folder of a run that failed, and its rows."""
    space = Workspace(tmp_path_factory.mktemp("selftest"))
    done = space.swlink("selftest", "--run", RUN, env={"STAND_IN_FAULT": "no table"}, status=1)
    return space, done


def test_a_loader_that_drops_the_table(kept):
    space, done = kept
    assert named(done, "FAILED") == {"the table on every core", *MODES}
    assert work_folders(space)[0].name in done.stderr


@pytest.mark.parametrize(
    ("fault", "failing"),
    [
        pytest.param("another base", {ADDRESS, "the table on every core"}, id="another LDM base"),
        pytest.param("table on core 0", {"the table on every core"}, id="a table on core 0 only"),
        pytest.param("deep stack", {"the runtime's stack"}, id="a runtime with a deep stack"),
    ],
)
def test_a_spoilt_machine_fails_the_right_rows(kept, monkeypatch, fault, failing):
    """The programs are those of the kept folder, so that they are built once."""
    monkeypatch.setenv("STAND_IN_FAULT", fault)
    monkeypatch.setenv("PATH", kept[0].environment["PATH"])
    with Runner() as runner:
        shop = Workshop(str(work_folders(kept[0])[0]), Drivers(["sw5gcc"], ["sw5gcc"]), [], runner)
        results = judge_plain(run_job(shop, QEMU, PLAIN, 60), read_plain_facts(shop))
        assert {result.name for result in results if result.status != "ok"} == failing


def test_a_runner_that_prints_nothing(space):
    done = space.swlink("selftest", "--run", "true", status=1)
    assert named(done, "FAILED") == {"a job"} and "no answer" in done.stdout
    assert named(done, "not checked") > MODES


def test_a_hang_in_one_mode_hides_no_other(space):
    runner = space.script("bsub", f'case $1 in */relax) sleep 600;; esac; exec {RUN} "$1"')
    done = space.swlink("selftest", "--run", runner, "--timeout", "3", status=1)
    assert named(done, "FAILED") == {"--relax"} and "do not use --relax here" in done.stdout
    assert "stopped by --timeout" in done.stdout and rows_of(done)["--tables"] == "ok"


def test_a_patched_job_that_dies_after_its_results(space):
    runner = space.script("bsub", f'{RUN} "$1"; case $1 in */tables) exit 139;; esac')
    assert named(space.swlink("selftest", "--run", runner, status=1), "FAILED") == {"--tables"}


def test_a_runner_that_is_missing_is_refused_before_any_work(space):
    assert "no such program" in space.swlink("selftest", "--run", "no-bsub -I", status=1).stderr
    assert not work_folders(space)
