"""The kernels of fixtures/programs/styles, each against its whole trace."""

from swlink.analysis.facts import facts_of
from tests.soundness.traffic import Traffic
from tests.soundness.trial import witness
from tests.support.cases import CASES
from tests.support.inprocess import open_program
from tests.support.workspace import FIXTURES

FOLDER = FIXTURES / "programs/styles"
KERNELS = ["gather.c", "fetched.c", "double_buffer.c", "heap.c", "classes.cpp"]


def build(space, name, level, text=None):
    flags = [level, "-g", f"-I{FOLDER}", f"-I{CASES}"]
    host = space.host((FOLDER / "host.c").read_text(), "host.c", ["-O2", *flags[1:]])
    return [host, space.slave(text or (FOLDER / name).read_text(), name, flags)]


def judge(space, name, level, text=None, is_whole_run=True):
    """Returns the counts, the false claims, and the study."""
    space.link(*build(space, name, level, text), options=["--no-patch"])
    facts = facts_of(open_program(space.read("app")))
    traffic = Traffic(facts)
    false = witness(space, facts, most_steps=None, observer=traffic.step).finish()
    counts = traffic.finish(is_whole_run)
    return {**counts, "heap": traffic.peak}, false + sorted(traffic.false), traffic.study
