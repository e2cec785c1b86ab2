"""The quick part of `make soundness`, and programs that have made swlink wrong."""

from unittest.mock import Mock

import pytest

from swlink.analysis import calls, exits, routines, values
from swlink.analysis.facts import facts_of
from tests.soundness import idioms
from tests.soundness.trial import prepare, try_program
from tests.support.inprocess import open_program
from tests.support.workspace import Workspace


@pytest.fixture(scope="module")
def common(tmp_path_factory):
    return prepare(Workspace(tmp_path_factory.mktemp("common")))


@pytest.mark.parametrize("seed", range(24))
def test_a_generated_program(space, common, seed):
    name, text, flags = idioms.program(seed)
    counts, faults = try_program(space, common, space.write(name, text), flags)
    assert faults == [] and counts["edges"] and not counts["with an edit dropped"]


def test_plain_routines_get_the_answers_of_the_value_analysis(space, monkeypatch):
    space.link(*space.program("libm"), options=["--no-patch"])

    def told(call):
        return call.address, call.callees and list(call.callees), call.depth, call.is_tail

    def answers():
        facts = facts_of(open_program(space.read("app")))
        found = [facts.routines.at(it.start) for it in facts.program.code.functions]
        return sum(it.is_plain for it in found), [
            (it.frame, it.doubts, set(it.returns), sorted(map(told, it.calls))) for it in found
        ]

    count, quick = answers()
    monkeypatch.setattr(routines, "Outline", Mock(side_effect=routines.NotPlain))
    assert count > 20 and answers() == (0, quick)


CHOSEN = """#define APART __attribute__((noipa))
APART void big(long *o) { volatile char b[9000]; b[0] = 1; o[9] = b[0]; }
APART void small(long *o) { o[10] = 1; }
APART void choose(void (**f)(long *), long n) { if (n) *f = big; }
void go(long *o) { void (*f)(long *) = small; choose(&f, o[0]); f(o); o[11] = 1; }"""


@pytest.mark.parametrize(
    ("owner", "name", "broken", "finding"),
    [
        (calls, "_taken", lambda *_: set(), "the call at"),
        (exits.Exits, "_depth", lambda *_: 0, "a bound of"),
        (values.Values, "_gp", lambda *_: values.NOTHING, "is not number"),
    ],
)
def test_the_witness_sees_a_false_claim(space, common, monkeypatch, owner, name, broken, finding):
    monkeypatch.setattr(owner, name, broken)
    _, faults = try_program(space, common, space.write("slave.c", CHOSEN), ["-O2"])
    assert any(finding in fault for fault in faults)
