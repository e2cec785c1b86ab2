"""`make real-code`: link the two real slave libms through swlink, and run them in the interpreter.

The argument is a copy of the repository that holds them. Without one, it is cloned.
"""

import subprocess
import sys
import tempfile
from collections import Counter

from swlink.analysis.facts import facts_of
from tests.real_code.cases import CASES, run_cases, run_edges
from tests.real_code.core import DONE, POISON, Core
from tests.soundness.witness import Witness
from tests.support.inprocess import open_program
from tests.support.workspace import ROOT, Workspace

REPOSITORY = "https://github.com/run-towards-the-future/LAMMPS-LMFF"
LIBRARIES = {
    "A": "7d2bc3fd181e5a995f4a3c59bfd9ee5e9c8f5a2a",
    "B": "27583fe63f238e5ea4c2a739152f35fafc91047d",
}
MODES = {
    "plain": ["--no-patch"],
    "default": [],
    "--relax": ["--relax"],
    "--relax --tables": ["--relax", "--tables"],
}
GROUPS = [
    *("exp log pow", "sin cos", "sinh cosh tanh", "tan atan atan2", "asin acos"),
    *("exp2 expm1 log2", "log10 log1p cbrt", "asinh acosh atanh", "erf erfc lgamma"),
    "sqrt hypot fmod remainder floor ceil trunc fabs copysign",
]
KINDS = ["GOT", "constant", "table", "writable"]
ROW = "{:<26}{:<18}" + "{:>9}" * 8


def hold_analysis(path):
    """The analysis of an unpatched library, against the interpreter's run of it."""
    witness, core = Witness(facts_of(open_program(path.read_bytes()))), Core(path)

    def observe(address, registers):
        if not witness.stack or (registers[26], registers[27], registers[0]) == (
            DONE,
            address,
            POISON,
        ):
            witness.stack.clear()
        witness.step(address, registers)
        first = witness.stack[0]
        depths[first.routine.entry] = max(
            depths[first.routine.entry], first.at_entry[30] - registers[30]
        )

    depths, core.observer = Counter(), observe
    run_cases(core, count=4)
    bounds = [it for it in map(witness.facts.stacks.of, depths) if not it.doubts]
    assert not witness.finish() and all(it.size >= depths[it.kernel] for it in bounds), (
        witness.false
    )
    edges, values = witness.checked["edges"], witness.checked["values"]
    print(f"  the analysis held for {edges} edges, {values} values and {len(bounds)} bounds")


def measure(space, driver, title, line, modes, names=CASES):
    """Returns the main-memory loads executed, by mode."""
    totals, plain = {}, None
    for mode in modes:
        space.swlink(*MODES[mode], "--slave-cc", driver, driver, *line, "-o", "app")
        space.swlink("verify", "app")
        core, report = Core(space / "app"), space.report()
        results = run_cases(core, names)
        if mode == "plain" and names is CASES:
            hold_analysis(space / "app")
        loads = {kind: count for kind, (count, _) in core.traffic().items()}
        found = results, run_edges(core) if names is CASES else {}
        plain = plain or found
        assert found == plain, f"{title}, {mode}: the results differ"
        assert mode == "plain" or not loads.get("GOT"), f"{title}, {mode}: a GOT load ran"
        counts = [loads.get(kind, 0) for kind in KINDS]
        totals[mode] = sum(counts)
        sizes = report["table_bytes"], report["patched"]["direct"], report["got_loads"]
        print(ROW.format(title[:25], mode, *counts, totals[mode], *sizes), flush=True)
    if plain[1]:
        ran = sum(isinstance(result, int) for result in plain[1].values())
        print(
            f"  {len(plain[0])} functions, 20 calls each; {ran} of {len(plain[1])} edge cases ran"
        )
    return totals


def main(copy=None):
    with tempfile.TemporaryDirectory() as folder:
        space = Workspace(folder)
        if not copy:
            copy = space / "clone"
            subprocess.run(["git", "clone", "--quiet", "--bare", REPOSITORY, copy], check=True)
        for name, blob in LIBRARIES.items():
            read = ["git", "-C", copy, "cat-file", "blob", blob]
            space.write(
                f"{name}.a", subprocess.run(read, check=True, stdout=subprocess.PIPE).stdout
            )
        module = f"PYTHONPATH='{ROOT}' exec '{sys.executable}' -m tests.real_code.driver"
        driver = space.script("sunway-gcc", f'{module} "$@"')

        print("Main-memory loads executed. Every mode's results are bit-identical to plain's.")
        print(ROW.format("library", "mode", *KINDS, "all", "LDM", "direct", "GOT left"))
        for name in LIBRARIES:
            line = ["-Wl,--whole-archive", f"{name}.a", "-Wl,--no-whole-archive"]
            measure(space, driver, f"{name}, whole", line, MODES)
        sums = Counter()
        for group in GROUPS:
            wanted = [f"-Wl,-u,slave_{name}{f}" for name in group.split() for f in ("", "f")]
            modes = ["plain", "--relax --tables"]
            sums.update(
                measure(space, driver, f"B, {group}", [*wanted, "B.a"], modes, group.split())
            )
        print("B, a few functions at a time, in sum: {} -> {}".format(*sums.values()))


if __name__ == "__main__":
    main(*sys.argv[1:])
