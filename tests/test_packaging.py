"""Each way of getting swlink, tried outside the checkout."""

import shutil
import subprocess
import sys
import zipfile

import pytest

from tests.support.workspace import OUTPUT, ROOT


@pytest.fixture
def clone(space):
    """A repository of the working tree as it is, without what has been built in it."""
    ignored = shutil.ignore_patterns(".*", "build", "dist", "*.egg-info", "__pycache__")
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
    space.run("make", "-C", clone, "dist/swlink.pyz")
    zipapp = shutil.move(clone / "dist/swlink.pyz", space / "swlink-1.pyz")
    assert zipapp.stat().st_size < 1 << 20
    assert not [
        name for name in zipfile.ZipFile(zipapp).namelist() if name.endswith((".so", ".pyc"))
    ]
    check(space, objects, sys.executable, "-S", zipapp)


def test_a_compile_imports_nothing_heavy():
    command = [sys.executable, "-S", "-X", "importtime", "-m", "swlink", "true", "-c", "a.cpp"]
    log = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=True).stderr
    imported = {line.rpartition("|")[2].strip() for line in log.splitlines()}
    assert "swlink.link.line" in imported
    assert not imported & {"typing", "argparse", "subprocess", "swlink.cli"}
