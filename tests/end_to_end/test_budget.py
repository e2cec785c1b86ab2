import pytest

from tests.support.oracle import executed_got_loads

COLD = [f"cold{number}" for number in range(30)]
CALLEES = "".join(
    f"long {name}(long x) {{ return x + {number}; }}\n"
    for number, name in enumerate([*COLD, "hot_a", "hot_b", "warm"])
)
DECLARED = "long " + ", ".join(f"{name}(long)" for name in [*COLD, "hot_a", "hot_b", "warm"]) + ";"
# The unlikely calls are moved out of line, and return by a backward branch that is no loop.
RARELY = "".join(
    f"x = {name}({name}(x)); if (__builtin_expect(x < 0, 0)) x = {name}(x);\n" for name in COLD
)
KERNEL = f"""{DECLARED}
void kernel(void *out) {{
  long x = *(long *)out;
  {RARELY}
  for (long i = 0; i < 10 + (x < 0); ++i) {{
    x = warm(warm(warm(x)));
    for (long j = 0; j < 100 + (x < 0); ++j) x = hot_b(hot_a(x));
  }}
  *(long *)out = x;
}}
"""
COLD_CALLS, WARM_CALLS, CALLS_OF_ONE_HOT = 60, 30, 1000


@pytest.fixture
def line(space, objects):
    return ["host.o", space.slave(KERNEL), space.slave(CALLEES, "callees.cpp")]


@pytest.mark.parametrize("level", ["-O0", "-O2"])
def test_the_deepest_loop_gets_the_slots(space, line, level):
    space.slave(KERNEL, flags=[level])
    done = space.check(*line, options=["--ldm-budget", "23"])
    assert "2 GOT loads patched, 93 left (over --ldm-budget), 16 LDM bytes" in done.stderr
    assert executed_got_loads(space, "app") == COLD_CALLS + WARM_CALLS


@pytest.mark.parametrize("name", ["cold7", "cold7(long)", "slave__Z5cold7l", "slave_cold7"])
def test_prefer_overrides_the_estimate(space, line, name):
    space.check(*line, options=["--ldm-budget=16", "--prefer", name])
    assert "slave__Z5cold7l" not in {load["symbol"] for load in space.report()["loads"]}
    assert executed_got_loads(space, "app") == COLD_CALLS - 2 + WARM_CALLS + CALLS_OF_ONE_HOT


def test_an_unknown_preference_is_pointed_out(space, objects):
    assert "--prefer typo: no slave code" in space.link(*objects, options=["--prefer=typo"]).stderr


def test_without_loops_the_most_sites_win(space, line):
    space.slave(DECLARED + "void kernel(void *p) { *(long *)p = cold1(warm(warm(cold2(1)))); }")
    space.check(*line, options=["--ldm-budget", "8"])
    assert executed_got_loads(space, "app") == 2


def test_a_budget_of_nothing(space, line):
    done = space.check(*line, options=["--ldm-budget", "0"])
    assert "95 left (over --ldm-budget), 0 LDM bytes" in done.stderr
    done = space.check(*line, options=["--ldm-budget", "0", "--relax"])
    assert "0 left, 0 LDM bytes" in done.stderr


def test_the_free_ldm_is_a_budget_too(space, line):
    tile = space.slave('char tile[3056] __attribute__((section(".ldm"))) = {1};', "tile.c")
    done = space.check(*line, tile, options=["--ldm-size", "4K", "--no-ldm-stack"])
    assert "(the LDM is full), 32 LDM bytes" in done.stderr
    assert "warning" not in done.stderr


def test_the_cases_of_a_switch_are_in_its_loop(space, line):
    cases = "".join(f"case {n}: x = hot_a(x) * {n + 2}; break;" for n in range(8))
    loop = f"for (long i = 0; i < 800; ++i) switch ((i + (x < 0 && !i)) & 7) {{ {cases} }}"
    before = RARELY + "x = cold1(x);" * 12
    body = f"long x = *(long *)out; {before} {loop} *(long *)out = x;"
    space.slave(f"{DECLARED} void kernel(void *out) {{ {body} }}", flags=["-O2", "-fwrapv"])
    space.check(*line, options=["--ldm-budget", "8"])
    assert executed_got_loads(space, "app") == COLD_CALLS + 12


@pytest.mark.parametrize("name", ["scale", "ns::scale", "ns::scale<long>"])
def test_prefer_takes_a_templates_name(space, line, name):
    template = (
        "namespace ns { template <class T> __attribute__((noipa)) T scale(T x) { return x; } }"
    )
    body = "*(long *)p = warm(warm(ns::scale(1L)));"
    space.slave(f"{DECLARED}{template} void kernel(void *p) {{ {body} }}")
    space.check(*line, options=["--ldm-budget=8", "--prefer", name])
    assert executed_got_loads(space, "app") == 2
