"""GCC's gcc.c-torture/execute as slave code. It comes from Debian's gcc-12-source."""

import random
import re
import subprocess
from pathlib import Path

from tests.soundness.idioms import builds, padding
from tests.support.workspace import ROOT

FOLDER = ROOT / "build/torture"
# `exit` cannot be had on a slave core, so it jumps out by a system call of its own.
WRAPPER = """#define main torture_main
#include "{path}"
#undef main
{padding}
void go(void *p) {{ ((long *)p)[8] = ((int (*)(int, char **))torture_main)(1, 0) == 12345; }}
"""
EXIT = """void exit(int status) {
  if (status) __builtin_trap();
  __asm__ volatile("lda $16, 1; mov $30, $17; stq $31, 0($17); lda $18, 1; lda $0, 4; callsys;"
                   "lda $16, 0; lda $0, 405; callsys");
  __builtin_trap();
}
"""


def sources():
    if not FOLDER.exists():
        subprocess.run([ROOT / ".ci/install-packages", "gcc-12-source", "xz-utils"], check=True)
        (archive,) = Path("/usr/src/gcc-12").glob("gcc-12*.tar.xz")
        partial = FOLDER.with_suffix(".partial")
        partial.mkdir(parents=True, exist_ok=True)
        wanted = ["--strip-components=5", "--wildcards", "*/gcc.c-torture/execute/*"]
        subprocess.run(["tar", "xf", archive, "-C", partial, *wanted], check=True)
        partial.rename(FOLDER)
    # A slave core has no signals.
    return sorted(it for it in FOLDER.glob("*.c") if b"<signal.h>" not in it.read_bytes())


def program(path, level):
    """At the level "varied", it gets the generated programs' flags and padding."""
    rng = random.Random(path.name)
    asked = re.findall(r'dg-(?:additional-)?options "([^"]*)" }', path.read_text("latin-1"))
    flags = builds(rng) if level == "varied" else [level]
    pad = padding(rng, "pad") if level == "varied" else ""
    return "slave.c", WRAPPER.format(path=path, padding=pad), flags + " ".join(asked).split()
