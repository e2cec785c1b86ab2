"""`make soundness`: thousands of programs on trial. It fails if any shows a fault."""

import argparse
import sys
import tempfile
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import product

from swlink.analysis.doubts import UNKNOWN_CHANGE
from tests.soundness import idioms, styles, torture
from tests.soundness.trial import prepare, try_program
from tests.support.workspace import Workspace


def attempt(common, case):
    name, text, flags = idioms.program(case) if isinstance(case, int) else torture.program(*case)
    with tempfile.TemporaryDirectory() as folder:
        space = Workspace(folder)
        return try_program(space, common, space.write(name, text), flags)


def hold(title, common, cases, jobs):
    totals, has_failed = Counter(), False
    with ProcessPoolExecutor(jobs) as pool:
        for case, (counts, faults) in zip(cases, pool.map(partial(attempt, common), cases)):
            totals.update(counts or ["that do not run unpatched as slave code"])
            has_failed |= bool(faults)
            if any(UNKNOWN_CHANGE.cause in what for what in counts) and not isinstance(case, int):
                print(f"{case[0].name} {case[1]}: {UNKNOWN_CHANGE.cause}", flush=True)
            if faults:
                print(f"FAULT in {case}: {'; '.join(faults[:3])}", flush=True)
    print(
        f"{title}:", *(f"\n{count:12} {what}" for what, count in totals.most_common()), flush=True
    )
    return not has_failed and totals["programs"] > 0


def hold_styles(space):
    print("kernels in real styles: main-memory accesses named; all accesses called unknown")
    faults = []
    for name, level in product(styles.KERNELS, ("-O0", "-O2")):
        counts, false, _ = styles.judge(space, name, level)
        named = counts["of those named as main"] / counts["accesses to main memory"]
        unknown = counts["accesses called unknown"] / counts["accesses"]
        print(f"  {name:16}{level}{named:8.1%}{unknown:8.1%}", *false)
        faults += false
    return not faults


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=2000, help="generated programs")
    parser.add_argument("--levels", default="-O0 -O2 varied", help="builds of the torture suite")
    parser.add_argument("--every", type=int, default=1, help="take only each n-th of that suite")
    parser.add_argument("--jobs", type=int)
    asked = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        space = Workspace(folder)
        common = [*prepare(space), space / space.slave(torture.EXIT, "exit.c", ["-O2", "-w"])]
        batches = {"generated programs": list(range(asked.seeds))}
        for level in asked.levels.split():
            paths = torture.sources()[:: asked.every]
            batches[f"torture suite, {level}"] = [(path, level) for path in paths]
        held = [hold(title, common, cases, asked.jobs) for title, cases in batches.items() if cases]
        held.append(hold_styles(Workspace(space / "styles")))
    return 0 if all(held) else 1


if __name__ == "__main__":
    sys.exit(main())
