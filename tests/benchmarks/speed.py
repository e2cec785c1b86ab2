"""The wrapper's cost on a large link, as ratios to one `-q` link made in turn with it."""

import json
import sys
import tempfile
import time
from statistics import median
from typing import NamedTuple

from tests.benchmarks import interpreter
from tests.benchmarks.application import build, small_entry
from tests.support.oracle import Binary
from tests.support.workspace import ROOT, SWLINK, Workspace, links_run

ALIAS = "-Wl,--defsym=_Z12slave_kernelPv=slave__Z6kernelPv"
OLDEST = ROOT / "build/python-oldest/bin/python"
ZIPAPP = ROOT / "dist/swlink.pyz"
# Each form's Python, and where it finds swlink.
FORMS = {
    "installed": (sys.executable, ROOT),
    "zipapp on 3.6": (OLDEST, f"{ZIPAPP}/bytecode/cpython-36"),
}
# The most that each may take: times one link, and MB.
BARS = {
    "first link, installed": "4.5, 160 MB",
    "rebuild, installed": "3.0",
    "first link, small kernel": "4.5",
    "rebuild, small kernel": "3.0",
    "--relax --tables": "8",
}
MODES = ["--relax", "--relax --tables"]
# swlink as its console script starts it, and then its own accounts.
ACCOUNTED = """
import os
def account(status, leave=os._exit):
    peak = next(line for line in open("/proc/self/status") if line.startswith("VmHWM"))
    spent = os.times()
    print([spent[0] + spent[1], spent[2] + spent[3], int(peak.split()[1]) * 1024 / 1e6], flush=True)
    leave(status)
os._exit = account
from swlink.entry import main
main()
"""


class Trial(NamedTuple):
    name: str
    line: list
    form: str = "installed"
    options: str = ""


def timed(space, *command, **variables):
    # An installed package has its bytecode cached.
    cached = {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": str(ROOT / "build/bytecode")}
    started = time.perf_counter()
    done = space.run(*command, env={**cached, **variables})
    return time.perf_counter() - started, done


def accounted_link(space, line, form, options=""):
    python, path = FORMS[form]
    command = [python, "-c", ACCOUNTED, *options.split(), *line, "-o", "app"]
    return timed(space, *command, PYTHONPATH=str(path), SWLINK_FLAGS="-v")


def measure_links(space, scale, turns, forms):
    """Returns the link line."""
    line = ["sw5g++", "-mhybrid", *build(space, scale)]
    trials = [
        Trial("small kernel", [*line[:-1], small_entry(space)]),
        *(Trial(form, line, form) for form in forms),
        *(Trial(options, line, options=options) for options in MODES),
    ]
    plain, runs = [], {}
    for _ in range(turns):
        for name, own_line, form, options in trials:
            plain.append(timed(space, *own_line, ALIAS, "-Wl,-q", "-o", "plain")[0])
            (space / "app").unlink(missing_ok=True)
            for title in [name] if options else (f"first link, {name}", f"rebuild, {name}"):
                seconds, done = accounted_link(space, own_line, form, options)
                row = [seconds / plain[-1], links_run(done), *json.loads(done.stdout)]
                runs.setdefault(title, []).append(row)
    assert space.execute() == space.execute("plain")

    tables = Binary(space / "plain").elf.iter_sections("SHT_RELA")
    relocations = sum(table.num_relocations() for table in tables)
    size = (space / "app").stat().st_size / 1e6
    print(f"\nscale {scale}: {56_000 * scale} functions, {relocations} relocations, {size:.0f} MB")
    print(f"one -q link: {median(plain):.2f} s; median of {turns} turns")
    print(done.stderr.splitlines()[-1])
    print(
        f"{'':27}{'ratio':>7}{'links':>7}{'swlink CPU s':>14}{'tools CPU s':>13}{'peak MB':>9}  bar"
    )
    figures = {title: [median(column) for column in zip(*rows)] for title, rows in runs.items()}
    for title, (ratio, links, own, tools, peak) in figures.items():
        print(
            f"{title:27}{ratio:7.2f}{links:7.0f}{own:14.2f}{tools:13.2f}{peak:9.0f}",
            "",
            BARS.get(title, ""),
        )
    space.link(*line[2:])
    seconds = timed(space, *SWLINK, "report", "app")[0]
    print(f"{'swlink report':27}{seconds / median(plain):7.2f}{'':45}8")
    return line


def measure_growth(small, large, turns):
    """Each is a workspace and its line. In turn, since a shared machine's speed drifts."""

    def first_link(space, line):
        (space / "app").unlink()
        own, _, peak = json.loads(accounted_link(space, line, "installed", MODES[-1])[1].stdout)
        return own, peak

    pairs = [(first_link(*small), first_link(*large)) for _ in range(turns)]
    print(f"\n{MODES[-1]} on ten times the input, median of {turns} turns:")
    for column, title in enumerate(("swlink's time", "its memory")):
        ratios = [tenfold[column] / once[column] for once, tenfold in pairs]
        print(f"{median(ratios):.1f} times {title} ({min(ratios):.1f} to {max(ratios):.1f})")


def measure_pass_through(space):
    print()
    for form, swlink in (("installed", SWLINK), ("zipapp", [sys.executable, ZIPAPP])):
        extra = []
        for _ in range(40):
            start = timed(space, sys.executable, "-c", "import os; os.execvp('true', ['true'])")[0]
            extra.append(timed(space, *swlink, "true", "-c", "host.cpp")[0] - start)
        print(f"pass-through, {form}: {1000 * median(extra):.0f} ms above Python's own start")


def main():
    with tempfile.TemporaryDirectory() as small, tempfile.TemporaryDirectory() as large:
        small, large = Workspace(small), Workspace(large)
        measure_pass_through(small)
        interpreter.measure(small)
        once = measure_links(small, 1, turns=7, forms=FORMS)
        tenfold = measure_links(large, 10, turns=1, forms=["installed"])
        measure_growth((small, once), (large, tenfold), turns=3)


if __name__ == "__main__":
    main()
