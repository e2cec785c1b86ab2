"""`make corpus`: what swlink can say of the vendor-compiled files in corpus.tsv.

The argument is a folder with a clone of each repository, in or under OWNER+NAME. What it lacks is
cloned there.
"""

import csv
import json
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

from swlink.advice.run.data import exact_place
from swlink.opcodes.store import recorded_models
from swlink.program.job import Job
from swlink.report.inputs import open_input
from swlink.report.subjects import find_subjects
from tests.benchmarks.accounts import cost_of
from tests.support.workspace import SWLINK, Workspace

AT_LEAST = {
    "executables: kernels with a stack bound": 14,
    "transfers": 1040,
    "transfers with both ends known": 990,
}
AT_MOST = {
    "executables: unknown accesses": 50,
    "objects: unknown accesses": 1600,
    "kernels with an unknown word": 0,
}
NAMELESS = ("through a ", "through an ", "through the kernel's", "through what ")
# One file of each chip, and the no-op that takes the place of a wait's loads.
SPOILT = {
    "sunway/EX2/slave_arrAdd.o": 0x43FF15DF,
    "swSgemm_9a/obj/slave.o": 0x47DF4E1F,
}


def read_blob(clones, row):
    home = clones / row["repo"].replace("/", "+")
    if not home.exists():
        url = f"https://github.com/{row['repo']}"
        subprocess.run(["git", "clone", "--quiet", "--bare", url, home], check=True)
    head = next(head for pattern in ("", "*/", "*/.git/") for head in home.glob(f"{pattern}HEAD"))
    command = ["git", f"--git-dir={head.parent}", "cat-file", "blob", row["blob"]]
    return subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout


def counts_of(report):
    kind = "executables" if report["kind"] == "executable" else "objects"
    kernels, transfers = report["kernels"], report["transfers"]
    reached = [access for access in report["pointer_accesses"] if access["kernels"]]
    named = [it for it in reached if not it["origin"].startswith(NAMELESS)]
    return {
        kind: 1,
        f"{kind}: kernels": len(kernels),
        f"{kind}: kernels with a stack bound": sum(not it["unbounded"] for it in kernels),
        f"{kind}: accesses through pointers": len(reached),
        f"{kind}: those with a variable's name": len(named),
        f"{kind}: unknown accesses": sum(it["memory"] == "unknown" for it in reached),
        "kernels with an unknown word": sum(it["question"] == "words" for it in report["doubts"]),
        "files with a finding": int(bool(report["findings"])),
        "transfers": len(transfers),
        "transfers with a direction": sum(bool(it["direction"]) for it in transfers),
        "transfers with both ends known": sum("ends" not in it["unchecked"] for it in transfers),
        "transfers whose wait is checked": sum("wait" not in it["unchecked"] for it in transfers),
    }


def waits_of(study):
    """For each loop that reads a reply word, the loads that do."""
    for activation in study.reach.usage:
        replies = {exact_place(it.operands.get("reply")) for it in activation.transfers.values()}
        loads = {}
        for address, (touch, *_) in sorted(activation.touches.items()):
            loops = activation.routine.loops_around(address)
            if loops and not touch.is_store and exact_place(touch.target) in replies - {None}:
                loads.setdefault(min(loops[-1]), []).append(address)
        yield from loads.values()


def without_a_wait(path, no_op):
    """The object's bytes, with no-ops for the first wait whose loads no relocation changes."""
    file = open_input(str(path), Job(), None, recorded_models)
    (subject,) = find_subjects([file], Job(), None)
    relocated = subject.study.facts.symbol_at.keys()
    data = bytearray(path.read_bytes())
    for address in next(filter(relocated.isdisjoint, waits_of(subject.study))):
        provider = subject.joined.provider(address)
        section = file.parts[0].program.elf.named(provider.section)
        offset = section.offset + address - provider.address
        data[offset : offset + 4] = no_op.to_bytes(4, "little")
    return bytes(data)


def main(clones):
    total = Counter()
    with tempfile.TemporaryDirectory() as folder, open(Path(__file__).with_suffix(".tsv")) as rows:
        space = Workspace(folder)
        for row in csv.DictReader(rows, delimiter="\t"):
            space.write("file", read_blob(Path(clones), row))
            total["CPU seconds"] += cost_of(space, *SWLINK, "report", "--json", "file").cpu
            report = json.loads(space.swlink("report", "--json", "file").stdout)["files"][0]
            total.update(counts_of(report))
            for finding in report["findings"]:
                print(f"{row['repo']}, {row['path']}: {finding['cause']}")
            if row["path"] in SPOILT:
                space.write("spoilt", without_a_wait(space / "file", SPOILT[row["path"]]))
                said = space.swlink("check", "spoilt", status=1).stdout.splitlines()[0]
                print(f"{row['path']}, with no load in one wait: {said.partition(': error: ')[2]}")
    missed = [name for name, least in AT_LEAST.items() if total[name] < least]
    missed += (name for name, most in AT_MOST.items() if total[name] > most)
    bars = {**AT_LEAST, **AT_MOST}
    for name, count in sorted(total.items()):
        print(f"{count:8.0f}  {name}" + (f"   bar {bars[name]}" if name in bars else ""))
    return f"missed: {', '.join(missed)}" if missed else 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
