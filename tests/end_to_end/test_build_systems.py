import re
import shlex
import shutil

import pytest

from tests.support.oracle import Binary
from tests.support.workspace import FIXTURES, OUTPUT, ROOT, SWLINK, links_run


@pytest.fixture
def examples(space):
    """The examples, and `swlink` on PATH."""
    shutil.copytree(FIXTURES / "examples", space.path, dirs_exist_ok=True)
    space.script("bin/swlink", f'exec {shlex.join(SWLINK)} "$@"')
    space.environment["PATH"] = f"{space / 'bin'}:{space.environment['PATH']}"


def test_make(space, examples):
    space.run("make", "-j4", "-C", "make")
    assert space.execute("make/app") == "5\n"
    assert Binary(space / "make/app").got_loads() == []


def test_the_double_buffer_and_the_finding_of_the_readme(space, examples):
    def link(name):
        source, flags = space.read(f"tuning/{name}").decode(), ["-O2", "-g", "-Ituning"]
        host = space.host(space.read("tuning/host.cpp").decode(), flags=flags)
        return space.link(host, space.slave(source, name, flags), "-lm_slave")

    link("fast.cpp")
    expected = space.execute()
    assert "warning" not in link("overlap.cpp").stderr and space.execute() == expected
    warning = link("hasty.cpp").stderr.splitlines()[0]
    assert "with no wait" in warning and warning in (ROOT / "README.md").read_text()


def test_the_tuning_page(space, examples):
    """Its commands run as printed, and every line that it shows is in their output."""
    page = (ROOT / "docs/tuning.md").read_text()
    for name in ("field.hpp", "host.cpp", "slave.cpp", "fast.cpp"):
        space.write(name, space.read(f"tuning/{name}"))
    for command, shown in re.findall(r"(?m)^    \$ (.*)\n((?:    [^$].*\n)*)", page):
        done = space.run("sh", "-c", command)
        # Addresses depend on the linker, and columns on the rows that are left out.
        output, lines = (
            re.sub(r"0x4ff\w+|\b[0-9a-f]{8}\b|-\d+| ", "", it)
            for it in (done.stdout + done.stderr, shown)
        )
        if "explain" not in command:
            assert [it for it in lines.split() if it.removesuffix("...") not in output] == []
    # A table that the link sized for its contents keeps them.
    space.swlink("patch", "app", "-o", "again")
    assert space.read("again") == space.read("app")


def test_cmake(space, examples):
    space.run("cmake", "-S", "cmake", "-B", "build", "-DCMAKE_CXX_COMPILER=sw5g++")
    space.run("cmake", "--build", "build")
    assert space.execute("build/app") == "5\n"
    assert Binary(space / "build/app").got_loads() == []


def test_fortran(space, examples):
    space.run("make", "-C", "fortran")
    assert space.execute("fortran/app") == "36.788\n"
    line = ["fortran/host.o", "fortran/slave.o", "-lm_slave"]
    message = space.link(*line, driver="sw5gfortran", status=1).stderr
    assert "pass --alias slave_decay_=slave___physics_MOD_decay\n" in message


def test_a_symlink_names_the_driver_and_the_environment_the_options(space, objects):
    (space / "swlink-sw5g++").symlink_to(SWLINK[-1])
    one_word = [*SWLINK[:-1], space / "swlink-sw5g++"]
    done = space.run(*one_word, *objects, "-o", "app", env={"SWLINK_FLAGS": "--ldm-budget '16' -v"})
    assert " 16 LDM bytes" in done.stderr and links_run(done) == 2
    assert " s, exit status 0" in done.stderr
    assert space.execute() == OUTPUT
    assert "alpha-linux-gnu-g++" in space.run(*one_word, "--version").stdout


def test_the_line_overrides_the_environment(space, objects):
    flags = {"SWLINK_FLAGS": "--ldm-budget=8 --keep-temps"}
    done = space.link(*objects, options=["--ldm-budget=24"], env=flags)
    assert " 24 LDM bytes" in done.stderr
    assert len(list(space.path.glob(".swlink-*/round-*/app"))) == 2
    space.swlink("verify", "app", env=flags)
    assert "SWLINK_FLAGS" in space.link(*objects, env={"SWLINK_FLAGS": "-x"}, status=2).stderr


def test_a_dry_run_runs_nothing(space, objects):
    driver = space.script("fake-g++", "touch ran")
    before = space.files()
    plan = space.link(*objects, driver=driver, options=["--dry-run", f"--slave-cc={driver}"]).stdout
    assert plan.count("host.o slave.o") == 2 and "--defsym" in plan
    assert space.swlink("--dry-run", driver, "-c", "a b.c").stdout == f"{driver} -c 'a b.c'\n"
    assert space.files() == before
