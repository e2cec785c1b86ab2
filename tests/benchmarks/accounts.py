"""What one run of swlink, or of another command, costs."""

import json
import resource
import sys
import time
from typing import NamedTuple

from tests.support.workspace import ROOT, links_run

# Each form's Python, and where it finds swlink.
FORMS = {
    "installed": (sys.executable, ROOT),
    "zipapp on 3.6": (
        ROOT / "build/python-oldest/bin/python",
        f"{ROOT / 'dist/swlink.pyz'}/bytecode/cpython-36",
    ),
}
# swlink as its console script starts it. At its end it writes its own CPU time and peak memory.
_ACCOUNTED = """
import os
def account(status, leave=os._exit):
    peak = next(line for line in open("/proc/self/status") if line.startswith("VmHWM"))
    with open("account.json", "w") as file:
        print([sum(os.times()[:2]), int(peak.split()[1]) * 1024 / 1e6], file=file)
    leave(status)
os._exit = account
from swlink.entry import main
main()
"""


class Cost(NamedTuple):
    seconds: float
    # With that of the tools that it runs.
    cpu: float
    own_cpu: float = 0
    megabytes: float = 0
    links: int = 0


def _children_cpu():
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def _measured(space, command, variables):
    started, cpu = time.perf_counter(), _children_cpu()
    done = space.run(*command, env=variables)
    return Cost(time.perf_counter() - started, _children_cpu() - cpu), done


def cost_of(space, *command):
    return _measured(space, command, {})[0]


def cost_of_swlink(space, *arguments, form="installed"):
    python, path = FORMS[form]
    variables = {"PYTHONPATH": str(path), "SWLINK_FLAGS": "-v"}
    cost, done = _measured(space, [python, "-c", _ACCOUNTED, *arguments], variables)
    own_cpu, megabytes = json.loads(space.read("account.json"))
    return cost._replace(own_cpu=own_cpu, megabytes=megabytes, links=links_run(done))


def cost_of_first_link(space, *arguments, form="installed"):
    (space / "app").unlink(missing_ok=True)
    return cost_of_swlink(space, *arguments, "-o", "app", form=form)


def show(title, figure, bar=None, unit=""):
    beside = "" if bar is None else f"   bar {bar:g}{'' if figure <= bar else '   MISSED'}"
    print(f"  {title:58}{figure:8.1f} {unit:3}{beside}".rstrip(), flush=True)
