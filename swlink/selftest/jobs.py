"""One job, and the program's own answer among all that a scheduler prints."""

import os
import re
from typing import Dict, List, NamedTuple, Optional, Sequence

from swlink.selftest.workshop import Workshop
from swlink.system.console import ascii_safe, say
from swlink.system.files import write_file

CORES = 64
# What each core answered.
Values = List[List[int]]


class Answer(NamedTuple):
    # The parts that were printed whole. A core that did not run has None.
    parts: Dict[str, List[Optional[List[int]]]]
    # Whether the program got to its end, and the job did.
    has_ended: bool
    # None after a timeout.
    status: Optional[int]
    log: str

    def values(self, part: str) -> Optional[Values]:
        cores = self.parts.get(part, [None])
        return None if None in cores else list(filter(None, cores))

    @property
    def ending(self) -> str:
        if self.status is None:
            return f"the job was stopped by --timeout (see {self.log})"
        how = f"by signal {-self.status}" if self.status < 0 else f"with status {self.status}"
        return f"the job ended {how} (see {self.log})"

    def why_not(self, part: str) -> str:
        if part not in self.parts:
            return f"no answer, and {self.ending}"
        return f"only {CORES - self.parts[part].count(None)} of {CORES} cores ran"


def run_job(shop: Workshop, command: Sequence[str], program: str, seconds: float) -> Answer:
    """A scheduler may exit 0 for a job that died, so a good status proves nothing."""
    child = shop.runner.start([*command, os.path.abspath(shop.path(program))])
    finished = child.wait(timeout=seconds)
    write_file(shop.path(f"{program}.log"), memoryview(finished.stdout + finished.stderr))
    output = os.fsdecode(finished.stdout + finished.stderr)
    lines: Dict[str, Dict[int, Optional[List[int]]]] = {}
    pattern = re.escape(shop.token) + r" ([a-z]+) (\d+) ([01])((?: -?\d+){4});"
    for part, core, has_run, values in re.findall(pattern, output):
        numbers = list(map(int, values.split()))
        lines.setdefault(part, {})[int(core)] = numbers if has_run == "1" else None
    if not lines and output.strip():
        say(f"the job said: {ascii_safe(output.strip().splitlines()[-1])}")
    whole = {part: cores for part, cores in lines.items() if cores.keys() == set(range(CORES))}
    return Answer(
        parts={part: [cores[core] for core in range(CORES)] for part, cores in whole.items()},
        has_ended=f"{shop.token} end;" in output and not child.has_timed_out,
        status=None if child.has_timed_out else finished.status,
        log=f"{program}.log",
    )
