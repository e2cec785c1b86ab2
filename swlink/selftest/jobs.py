"""One job, and the program's own answer among all that a scheduler prints."""

import os
import re
from typing import Dict, List, NamedTuple, Optional, Sequence

from swlink.selftest.workshop import Workshop
from swlink.system.files import write_file

CORES = 64
# What each core answered.
Values = List[List[int]]


class Answer(NamedTuple):
    # The parts that were printed whole. A core that did not run has None.
    parts: Dict[str, List[Optional[List[int]]]]
    # How the job ended, in words.
    ending: str

    def values(self, part: str) -> Optional[Values]:
        cores = self.parts.get(part, [None])
        return None if None in cores else list(filter(None, cores))

    def why_not(self, part: str) -> str:
        if part not in self.parts:
            return f"no answer, and the job {self.ending}"
        return f"only {CORES - self.parts[part].count(None)} of {CORES} cores ran"


def run_job(shop: Workshop, command: Sequence[str], program: str, seconds: float) -> Answer:
    """A scheduler may exit 0 for a job that died, so the status decides nothing."""
    child = shop.runner.start([*command, os.path.abspath(shop.path(program))])
    finished = child.wait(timeout=seconds)
    output = finished.stdout + finished.stderr
    write_file(shop.path(f"{program}.log"), memoryview(output))
    ending = f"ended with status {finished.status}"
    if child.has_timed_out:
        ending = f"was stopped after {seconds:g} s (--timeout)"
    lines: Dict[str, Dict[int, Optional[List[int]]]] = {}
    pattern = re.escape(shop.token) + r" ([a-z]+) (\d+) ([01])((?: -?\d+){4});"
    for part, core, has_run, values in re.findall(pattern, os.fsdecode(output)):
        numbers = list(map(int, values.split()))
        lines.setdefault(part, {})[int(core)] = numbers if has_run == "1" else None
    whole = {part: cores for part, cores in lines.items() if cores.keys() == set(range(CORES))}
    parts = {part: [cores[core] for core in range(CORES)] for part, cores in whole.items()}
    return Answer(parts, f"{ending}; see {program}.log")
