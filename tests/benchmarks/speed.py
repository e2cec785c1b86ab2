"""What swlink costs, each figure beside its bar. Arguments name the parts to run."""

import sys
import tempfile
from statistics import median

from tests.benchmarks import application, compiled, shapes
from tests.benchmarks.accounts import cost_of, cost_of_first_link, cost_of_swlink, show
from tests.support.workspace import ROOT, SWLINK, Workspace

ALIAS = "-Wl,--defsym=_Z12slave_kernelPv=slave__Z6kernelPv"
TURNS, MOST_MEGABYTES = 7, 120
# Times one -q link.
BARS = {
    "small kernel, first link": 3.6,
    "small kernel, rebuild": 2.5,
    "first link": 4.5,
    "rebuild": 3.5,
    "--relax --tables": 8,
    "report": 8,
}


def _turn(space, line, small_line):
    """Each cost, after that of a plain link: a shared machine's speed drifts."""

    def after_plain(measure, *arguments, **settings):
        plain = cost_of(space, *line, ALIAS, "-Wl,-q", "-o", "plain")
        return measure(space, *arguments, **settings), plain

    old = {"form": "zipapp on 3.6"}
    return {
        "small kernel, first link": after_plain(cost_of_first_link, *small_line),
        "small kernel, rebuild": after_plain(cost_of_swlink, *small_line, "-o", "app"),
        "--relax": after_plain(cost_of_first_link, "--relax", *line),
        "--relax --tables": after_plain(cost_of_first_link, "--relax", "--tables", *line),
        "zipapp on 3.6, first link": after_plain(cost_of_first_link, *line, **old),
        "zipapp on 3.6, rebuild": after_plain(cost_of_swlink, *line, "-o", "app", **old),
        "first link": after_plain(cost_of_first_link, *line),
        "rebuild": after_plain(cost_of_swlink, *line, "-o", "app"),
        "report": after_plain(cost_of_swlink, "report", "app"),
    }


def large(space):
    line = ["sw5g++", "-mhybrid", *application.build(space, 1)]
    small_line = [*line[:-1], application.small_entry(space)]
    turns = [_turn(space, line, small_line) for _ in range(TURNS)]
    assert space.execute() == space.execute("plain")
    plain = median(plain.seconds for turn in turns for _, plain in turn.values())
    size = (space / "app").stat().st_size / 1e6
    print(f"\nThe large application, {size:.0f} MB, in times one -q link of {plain:.2f} s")
    for title in turns[0]:
        pairs = [turn[title] for turn in turns]
        ratio = median(cost.seconds / plain.seconds for cost, plain in pairs)
        show(f"{title} ({pairs[0][0].links} links)", ratio, BARS.get(title))
    megabytes = median(turn["first link"][0].megabytes for turn in turns)
    show("peak memory of the first link", megabytes, MOST_MEGABYTES, "MB")


def tenfold(space):
    costs = []
    for scale in (1, 10):
        line = ["sw5g++", "-mhybrid", *application.build(space, scale)]
        costs.append(cost_of_first_link(space, "--relax", "--tables", *line))
    print("\n--relax --tables on ten times the large application, over that on one")
    show("swlink's own CPU", costs[1].own_cpu / costs[0].own_cpu)
    show("its peak memory", costs[1].megabytes / costs[0].megabytes)


def compiles(space):
    print("\nA compile that passes through, above Python's own start")
    bare = [sys.executable, "-c", "import os; os.execvp('true', ['true'])"]
    for form, swlink in (
        ("installed", SWLINK),
        ("zipapp", [sys.executable, ROOT / "dist/swlink.pyz"]),
    ):
        extra = [
            cost_of(space, *swlink, "true", "-c", "host.cpp").seconds
            - cost_of(space, *bare).seconds
            for _ in range(40)
        ]
        show(form, 1000 * median(extra), unit="ms")


PARTS = {
    "compiles": compiles,
    "compiled": compiled.measure,
    "large": large,
    "shapes": shapes.measure,
    "tenfold": tenfold,
}

if __name__ == "__main__":
    for part in sys.argv[1:] or PARTS:
        with tempfile.TemporaryDirectory() as folder:
            PARTS[part](Workspace(folder))
