"""Main-memory loads executed, table bytes and stack, for each kernel in each mode."""

import tempfile
from collections import Counter

from tests.support.trace import trace
from tests.support.workspace import Workspace

# Without inlining, the stencil has the many small functions of a large template library.
KERNELS = {"libm": ["-O2"], "pair_force": ["-O2"], "stencil": ["-O2", "-fno-inline"]}
MODES = ["--no-patch", "", "--relax", "--relax --tables --ldm-budget 16K", "--relax --tables"]
ROW = "{:<12}{:<35}" + "{:>10}" * 5


def measure(space, kernel):
    arguments, outputs = space.program(kernel, KERNELS[kernel]), set()
    for mode in MODES:
        space.link(*arguments, options=mode.split())
        space.swlink("verify", "app")
        outputs.add(space.execute())
        assert len(outputs) == 1, f"{kernel}: the outputs differ"
        ran, report = trace(space), space.report()
        listed = {access["address"] for access in report["accesses"]}
        covered = sum(count for address, count in ran.read_only.items() if address in listed)
        share = f"{covered / ran.read_only.total():.1%}" if ran.read_only else "-"
        counts = ran.got.total(), ran.read_only.total(), ran.main_memory_loads
        print(ROW.format(kernel, mode or "default", *counts, share, report["table_bytes"]))
    (stack,) = report["kernels"]
    bound = f"at least {stack['stack_at_least']} ({stack['unbounded']})"
    print(f"  stack: reached {ran.deepest_stack}; reported {stack['stack_bytes'] or bound}")
    readers = {it["address"]: it["function"] for it in report["accesses"]}
    reasons = {reader: it["reason"] for it in report["tables"] for reader in it["readers"]}
    left = Counter()
    for address, count in ran.read_only.items():
        left[readers.get(address)] += count
    for reader, count in left.most_common():
        why = reasons.get(reader) or "no room" if reader else "through pointers, as vtables are"
        print(f"  {count} left in {reader or 'unlisted places'}: {why}")


def main():
    print("Loads executed. `listed` is the share of the read-only ones that `report` lists.")
    print(ROW.format("kernel", "mode", "GOT", "read-only", "both", "listed", "LDM"))
    for kernel in KERNELS:
        with tempfile.TemporaryDirectory() as folder:
            measure(Workspace(folder), kernel)


if __name__ == "__main__":
    main()
