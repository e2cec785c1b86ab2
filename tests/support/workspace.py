"""A folder in which to compile, link and run with the stand-in toolchain."""

import json
import os
import re
import subprocess
import sys
from functools import cache
from pathlib import Path
from threading import current_thread, main_thread

import pytest

from tests.support.preloaded import Preloaded, start_up_variables

ROOT = Path(__file__).resolve().parents[2]
FIXTURES = ROOT / "fixtures"
TOOLCHAIN = ROOT / "build/toolchain/bin"
INCLUDE = f"-I{ROOT / 'swlink/include'}"
QEMU = ["qemu-alpha", "-B", "0x100000000000"]
# The LDM address after the stand-in runtime's fixed data.
TABLE_START = 0x3F0

# With SWLINK_TEST_PYTHON, the tests go through the zipapp on that Python, with nothing installed.
ZIPAPP_PYTHON = os.environ.get("SWLINK_TEST_PYTHON")
if ZIPAPP_PYTHON:
    SWLINK = [str(ROOT / ZIPAPP_PYTHON), "-S", str(ROOT / "dist/swlink.pyz")]
else:
    SWLINK = [str(Path(sys.executable).with_name("swlink"))]

# With SWLINK_TEST_LD, the stand-in links with that ld.
OTHER_LD = os.environ.get("SWLINK_TEST_LD", "")
needs_new_ld = pytest.mark.skipif(bool(OTHER_LD), reason="ld 2.25 lacks this option")

HOST = """
extern "C" {
#include <athread.h>
}
#include <cstdio>
void slave_kernel(void *);
long shared = 7;
int main() {
  static long results[8];
  athread_init();
  __real_athread_spawn((void *)slave_kernel, results);
  athread_join();
  for (long result : results) std::printf("%ld ", result);
}
"""
SLAVE = """
extern long shared;
__thread long counter = 3;
__attribute__((noinline, weak)) long twice(long x) { return 2 * x + shared; }
__attribute__((noinline, weak)) long leaf(long x) { return x + 1; }
void kernel(void *out) {
  long *results = (long *)out;
  results[0] = twice(leaf(counter));
  results[1] = 1000 / shared;
}
"""
OUTPUT = "15 142 0 0 0 0 0 0 "


class Workspace:
    def __init__(self, path):
        self.path = Path(path)
        self.environment = {**os.environ, "PATH": f"{TOOLCHAIN}:{os.environ['PATH']}"}
        self.environment["XDG_CACHE_HOME"] = str(self.path / ".cache")
        self.environment["STAND_IN_LD"] = OTHER_LD
        # As on a login node: the bytecode is cached, and there is no lief, which starts slowly.
        self.environment.pop("PYTHONDONTWRITEBYTECODE", None)
        self.environment["PYTHONPYCACHEPREFIX"] = str(ROOT / "build/bytecode")
        self.environment["PYTHONPATH"] = str(FIXTURES / "without_lief")
        for name in ("SWLINK_FLAGS", "MAKEFLAGS", "MAKELEVEL"):
            self.environment.pop(name, None)

    def __truediv__(self, name):
        return self.path / name

    def write(self, name, content):
        path = self / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return name

    def script(self, name, body):
        self.write(name, f"#!/bin/sh\n{body}\n")
        (self / name).chmod(0o755)
        return str(self / name)

    def read(self, name):
        return (self / name).read_bytes()

    def files(self):
        return sorted(str(path.relative_to(self.path)) for path in self.path.rglob("*"))

    def run(self, *command, status=0, env=None, **settings):
        done = subprocess.run(
            list(map(str, command)),
            cwd=self.path,
            env={**self.environment, **(env or {})},
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            **settings,
        )
        return _checked(done, status)

    def host(self, source=HOST, name="host.cpp", flags=("-O2",)):
        return self._compile("-mhost", source, name, flags)

    def slave(self, source=SLAVE, name="slave.cpp", flags=("-O2",)):
        return self._compile("-mslave", source, name, flags)

    def program(self, name, flags=("-O2",)):
        """The link arguments of a program in fixtures/programs."""
        folder = FIXTURES / "programs" / name
        flags = (*flags, f"-I{folder}")
        host = self.host((folder / "host.cpp").read_text(), flags=flags)
        return [host, self.slave((folder / "slave.cpp").read_text(), flags=flags), "-lm_slave"]

    def archive(self, name, *members, mode="rcs"):
        self.run("alpha-linux-gnu-ar", mode, name, *members)
        return name

    def swlink(self, *arguments, status=0, env=None, input="", **settings):
        environment = {**self.environment, **(env or {})}
        is_usual = not (ZIPAPP_PYTHON or settings) and current_thread() is main_thread()
        if is_usual and start_up_variables(environment) == _preloaded().start_up:
            done = _preloaded().run(list(map(str, arguments)), self.path, environment, input)
            return _checked(done, status)
        return self.run(
            *SWLINK, *arguments, status=status, env=env, input=input or None, **settings
        )

    def link(self, *arguments, options=(), output="app", driver="sw5g++", **settings):
        return self.swlink(*options, driver, "-mhybrid", *arguments, "-o", output, **settings)

    def link_for_patch(self, *arguments, slots=128, output="app"):
        """As a user of `swlink patch` links: with a reserved table, and unpatched."""
        self.swlink("reserve", "--slots", slots, "-o", "got1.o")
        self.link("got1.o", *arguments, options=["--no-patch"], output=output)
        return output

    def execute(self, name="app"):
        return self.run(*QEMU, self / name, timeout=60).stdout

    def report(self, name="app", *options):
        return json.loads(self.swlink("report", "--json", *options, name).stdout)["files"][0]

    def check(self, *arguments, options=(), **settings):
        """Link with and without the patch, verify, and require the same output of both."""
        self.link(*arguments, options=["--no-patch"], output="unpatched", **settings)
        done = self.link(*arguments, options=options, **settings)
        self.swlink("verify", "app")
        assert self.execute() == self.execute("unpatched") != ""
        return done

    def _compile(self, side, source, name, flags):
        output = str(Path(self.write(name, source)).with_suffix(".o"))
        driver = {".cpp": "sw5g++", ".f90": "sw5gfortran"}.get(Path(name).suffix, "sw5gcc")
        self.run(driver, side, *flags, INCLUDE, "-c", name, "-o", output)
        return output


@cache
def _preloaded():
    return Preloaded(Workspace(ROOT).environment)


def _checked(done, status):
    assert "Traceback" not in done.stderr, done.stderr
    assert status is None or done.returncode == status, (done.returncode, done.stderr)
    return done


def links_run(done):
    """From the output of -v."""
    return len(re.findall(r"(?m)^swlink: run: .*/round-\d+/", done.stderr))
