"""Files, owners, environments and signals that are not swlink's to change."""

import os
import signal
import subprocess
import sys
import time

import pytest

from tests.support.workspace import HOST, OUTPUT, SLAVE, SWLINK

needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file away")


@pytest.mark.parametrize(
    ("line", "is_kept"),
    [
        ("sw5gcc nothere.c", True),
        ("sw5g++ --no-such-option host.o slave.o", True),
        ("sw5g++ broken.cpp slave.o", True),
        ("sw5g+ host.o slave.o", True),
        ("sw5g++ host.o", False),
        ("sw5g++ host.o slave.o slave.o", False),
    ],
)
def test_a_failure_treats_the_output_as_the_bare_command_does(space, objects, line, is_kept):
    space.write("broken.cpp", "int main( {")
    for wrapper in (["env"], SWLINK):
        space.write("keep.c", "my only copy")
        assert space.run(*wrapper, *line.split(), "-o", "keep.c", status=None).returncode
        assert (space / "keep.c").exists() == is_kept
        assert not is_kept or space.read("keep.c") == b"my only copy"


def test_a_strict_failure_leaves_no_old_program_and_a_bad_option_does(space, objects):
    space.link(*objects)
    space.link(*objects, options=["--isa", "absent"], status=1)
    assert space.execute() == OUTPUT
    space.link(*objects, options=["--strict", "--ldm-budget", "0"], status=1)
    assert not (space / "app").exists()


@needs_root
@pytest.mark.parametrize("may_chown", [True, False])
def test_patch_keeps_the_owner_or_drops_set_id(space, objects, may_chown):
    path = space / space.link_for_patch(*objects)
    os.chown(path, 1234, 4321)
    path.chmod(0o6750)
    try:
        os.setxattr(path, "user.origin", b"run 7")
    except OSError:
        pytest.skip("this file system has no extended attributes")
    restriction = [] if may_chown else ["setpriv", "--bounding-set=-chown", "--inh-caps=-chown"]
    if space.run(*restriction, "true", status=None).returncode:
        pytest.skip("capabilities cannot be dropped here")
    space.run(*restriction, *SWLINK, "patch", "app")
    found = path.stat()
    wanted = (0o6750, 1234, 4321) if may_chown else (0o750, 0, 0)
    assert (found.st_mode & 0o7777, found.st_uid, found.st_gid) == wanted
    assert os.getxattr(path, "user.origin") == b"run 7"


@pytest.mark.parametrize(
    "locale", [{"LANG": "C"}, {"LC_CTYPE": "POSIX"}, {"LC_CTYPE": "C.UTF-8"}], ids=str
)
@pytest.mark.parametrize("words", ["-c x.c", "x.o -o app"])
def test_the_driver_gets_the_users_environment(space, locale, words):
    space.host("int main(void) {}", "x.c")
    driver = space.script("fake-gcc", 'env >seen; exec sw5gcc "$@"')
    space.environment = {"PATH": space.environment["PATH"], **locale}
    space.run(driver, *words.split())
    bare = space.read("seen")
    (space / "seen").unlink()
    space.swlink(driver, *words.split())
    assert sorted(space.read("seen").splitlines()) == sorted(bare.splitlines())


def test_response_files_past_the_limits_are_refused(space):
    for number in range(30):
        space.write(f"r{number}", f"@r{number + 1} @r{number + 1}")
    with open(space / "huge", "wb") as file:
        file.truncate(3 << 30)
    for word in ("@r0", "-Wl,@r0", "@huge"):
        message = space.swlink("sw5gcc", word, status=1, timeout=60).stderr
        assert "2000 files and 16 MiB" in message


@pytest.mark.parametrize("module", ["swlink.link.line", "typer", "elftools"])
def test_ctrl_c_during_start_up(space, objects, module):
    interrupt_at_import = f"""
import os, signal, sys
signal.signal(signal.SIGINT, signal.default_int_handler)
sys.addaudithook(lambda event, it: event == "import" and it[0] == {module!r} and os.kill(os.getpid(), 2))
from swlink.entry import main
main()
"""  # noqa: E501
    before = space.files()
    command = [sys.executable, "-c", interrupt_at_import, "sw5g++", *objects]
    done = subprocess.run(command, cwd=space.path, env=space.environment, capture_output=True)
    assert (done.returncode, done.stderr, space.files()) == (-signal.SIGINT, b"", before)


def test_a_kernel_that_only_dead_code_names_stays_out(space, objects):
    sections = ("-O2", "-ffunction-sections")
    host = HOST + "void slave_dead(void *); void *unused() { return (void *)slave_dead; }"
    slave = SLAVE + "void absent(); void dead(void *) { absent(); }"
    line = [space.host(host, flags=sections), space.slave(slave, flags=sections)]
    assert "1 alias," in space.link(*line, "-Wl,--gc-sections").stderr
    assert space.execute() == OUTPUT


def test_the_output_holds_no_temporary_path(space, objects):
    """sw5gcc 7.1 writes no file symbol; this compiler drops the one that names the source."""
    compiler = space.script(
        "old-gcc",
        'case $3 in *.s) exec sw5gcc "$@";; esac\n'
        'sw5gcc -S -o - "$3" | sed 0,/.file/{/.file/d} | alpha-linux-gnu-as -o "$5"',
    )
    space.link(*objects, options=["--strict", "--slave-cc", compiler])
    assert b".swlink-" not in space.read("app")


def test_report_reads_a_thin_archive_that_holds_an_archive(space, objects):
    space.archive("inner.a", *objects)
    again = space.write("again.o", space.read("slave.o"))
    report = space.report(space.archive("thin.a", "inner.a", again, mode="qcsT"))
    assert (report["got_loads"], report["skipped"]) == (10, [])
    assert {load["member"] for load in report["loads"]} == {"inner.a(slave.o)", again}
    space.link("thin.a")
    assert space.execute() == OUTPUT


def test_a_nul_in_a_members_name(space, objects):
    archive = space.read(space.archive("thin.a", "slave.o", mode="rcsT"))
    space.write("thin.a", archive.replace(b"slave.o/", b"sla\0e.o/"))
    assert "holds a NUL" in space.swlink("report", "thin.a", status=1).stderr


def test_a_file_of_debug_information_is_named(space, objects):
    space.link(*objects)
    space.run("alpha-linux-gnu-objcopy", "--only-keep-debug", "app", "app.debug")
    for command in ("report", "patch", "verify"):
        assert "debug information only" in space.swlink(command, "app.debug", status=1).stderr


BROKEN_ADVICE = """
from swlink.advice import study
def fail(*_): raise ZeroDivisionError("injected")
study.Study.%s = property(fail)
from swlink.entry import main
main()
"""


@pytest.mark.parametrize("part", ["heaps", "transfers"])
def test_advice_that_fails_costs_no_program(space, objects, part):
    swlink, line = [sys.executable, "-c", BROKEN_ADVICE % part], ["sw5g++", *objects, "-o", "app"]
    warning, summary = space.run(*swlink, "--tables", *line, status=0).stderr.splitlines()[-2:]
    assert "the program is complete, but" in warning and "injected" in warning
    assert "0 left" in summary and space.execute() == OUTPUT
    assert "--strict: swlink's checks" in space.run(*swlink, "--strict", *line, status=1).stderr


def test_ctrl_c_twice_at_any_moment_of_the_start(space, objects):
    """The delays span the imports. Python's own start, which no program can guard, comes before."""
    ready = "import sys; from swlink.entry import main; print(flush=True); main()"
    slow_driver = space.script("slow-g++", "sleep 60")
    for delay in range(2, 120, 8):
        command = [sys.executable, "-c", ready, slow_driver, *objects, "-o", "app"]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        # A shell starts a background job with Ctrl-C ignored.
        heeding = {"preexec_fn": lambda: signal.signal(signal.SIGINT, signal.SIG_DFL), **pipes}
        with subprocess.Popen(command, cwd=space.path, env=space.environment, **heeding) as swlink:
            swlink.stdout.readline()
            time.sleep(delay / 1000)
            swlink.send_signal(signal.SIGINT)
            swlink.send_signal(signal.SIGINT)
            assert (swlink.wait(), swlink.stderr.read()) == (-signal.SIGINT, b"")
    assert not list(space.path.glob(".swlink-*"))
