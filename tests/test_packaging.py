"""Each way of getting swlink, tried outside the checkout."""

import re
import shutil
import subprocess
import sys
import zipfile

import pytest

from tests.support.workspace import OUTPUT, ROOT


@pytest.fixture
def clone(space):
    """A repository of the working tree as it is, without what has been built in it."""
    ignored = shutil.ignore_patterns(".[!c]*", "build", "dist", "*.egg-info", "__pycache__")
    shutil.copytree(ROOT, space / "clone", symlinks=True, ignore=ignored)
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for command in (["init"], ["add", "."], ["commit", "--message", "Copy"]):
        space.run("git", "-C", "clone", *identity, *command)
    return space / "clone"


def check(space, objects, *swlink):
    space.run(*swlink, "--strict", "sw5g++", *objects, "-o", "app")
    assert space.execute() == OUTPUT
    assert "model: sw26010-pro" in space.run(*swlink, "probe", "--isa", "sw26010-pro").stdout
    folder = space.run(*swlink, "include-dir").stdout.strip()
    assert "--strict" in space.run(*swlink, "check", "-h").stdout
    space.run(*swlink, "check", "--stack", "kernel=1K", "app")
    for mistake in (["report"], ["report", "--jsno", "app"], ["check", "--heap", "1", "app"]):
        assert space.run(*swlink, *mistake, status=2).stderr.count("\n") == 1
    header = "tuple_spawn.hpp"
    assert (space / folder / header).read_bytes() == (ROOT / "swlink/include" / header).read_bytes()


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_pip(space, objects, clone, source):
    space.run(sys.executable, "-m", "venv", "venv")
    target = f"git+file://{clone}"
    if source == "wheel":
        space.run("venv/bin/pip", "wheel", "--wheel-dir", "wheels", clone)
        (target,) = space.path.glob("wheels/swlink-*-py3-none-any.whl")
    space.run("venv/bin/pip", "install", target)
    shutil.rmtree(clone)
    check(space, objects, "venv/bin/swlink")
    check(space, objects, "venv/bin/python", "-m", "swlink")


def test_the_zipapp(space, objects, clone):
    oldest = ROOT / "build/python-oldest/bin/python"
    if oldest.exists():
        (clone / "build").mkdir()
        (clone / "build/python-oldest").symlink_to(oldest.parents[1])
    space.script("shims/python3.6", "exit 127")
    space.script("shims/micromamba", "exit 1")
    path = f"{space / 'shims'}:{space.environment['PATH']}"
    space.run("make", "-C", clone, "dist/swlink.pyz", env={"PATH": path})
    zipapp = shutil.move(clone / "dist/swlink.pyz", space / "swlink-1.pyz")
    assert zipapp.stat().st_size < 4 << 20
    names = zipfile.ZipFile(zipapp).namelist()
    assert not [name for name in names if name.endswith(".so")]
    licensed = {name.split("/")[1] for name in names if name.startswith("licences/")}
    assert licensed >= {"typer", "click", "pyelftools", "typing_extensions"}
    check(space, objects, sys.executable, "-S", zipapp)

    for zone in ("Asia/Shanghai", "America/Los_Angeles") if oldest.exists() else ():
        environment = {"TZ": zone, "LC_ALL": "C"}
        log = space.run(oldest, "-v", "-S", zipapp, "probe", "--isa", "sw26010", env=environment)
        loaded = re.findall(r"loaded from Zip (.*)", log.stderr)
        assert len(loaded) > 30 and all(path.endswith(".pyc") for path in loaded)


def test_a_compile_imports_nothing_heavy():
    command = [sys.executable, "-S", "-X", "importtime", "-m", "swlink", "true", "-c", "a.cpp"]
    log = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=True).stderr
    imported = {line.rpartition("|")[2].strip() for line in log.splitlines()}
    assert "swlink.link.line" in imported
    assert not imported & {"typing", "typer", "elftools", "subprocess", "swlink.cli"}
