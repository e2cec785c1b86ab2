"""Kinds of legal code that tempt an analysis to take what it did not see as absent."""

import re

import pytest

from tests.soundness.idioms import LEVELS
from tests.soundness.trial import prepare, try_program
from tests.support.cases import CASES, at_each_level, case, cases, kernel
from tests.support.reencode import to_sunway
from tests.support.trace import trace
from tests.support.workspace import Workspace


@pytest.fixture(scope="module")
def common(tmp_path_factory):
    return prepare(Workspace(tmp_path_factory.mktemp("common")))


@pytest.mark.parametrize("level", LEVELS)
@pytest.mark.parametrize("case", cases("tempting"))
def test_the_run_agrees_with_every_claim_and_with_the_patched_run(space, common, case, level):
    flags = [level, f"-I{CASES}", *case.says("Flags").split()]
    counts, faults = try_program(space, common, str(case.path), flags)
    assert faults == [] and counts["edges"] and not counts["with an edit dropped"]


@pytest.mark.parametrize("level", ["-O1", "-O2"])
@pytest.mark.parametrize("register", ["$9", "$15"])
@pytest.mark.parametrize("case", cases("registers"))
def test_a_global_register_variable(space, case, register, level):
    objects = case.compile(space, level, f'-DREGISTER="{register}"')
    assert "dropped" not in space.check(*objects, options=["--tables"]).stderr


@pytest.mark.parametrize(("case", "level"), at_each_level("rewrites"))
def test_every_rewrite_keeps_the_result(space, case, level):
    done = space.check(*case.compile(space, level), options=["--relax", "--tables"])
    assert "dropped" not in done.stderr
    assert f"0x{space.execute().split()[8]} in o[8]" == case.says("Result")
    if case.says("Tables moved"):
        moved = [table for table in space.report()["tables"] if table["moved"]]
        assert len(moved) == int(case.says("Tables moved"))


@pytest.mark.parametrize(("case", "level"), at_each_level("stacks"))
def test_no_bound_is_below_the_run(space, case, level):
    case.build(space, level)
    expected, entry, deepest = case.says("Stack"), kernel(space), trace(space).deepest_stack
    least = re.search(r"at least (\d+)", expected)
    if entry["stack_bytes"] is None:
        assert "no bound" in expected and entry["verdict"] != "fits"
    else:
        assert least and entry["stack_bytes"] >= deepest
    assert not least or deepest >= int(least[1])


@pytest.mark.parametrize(("case", "level"), at_each_level("kernels", saying="Kernels"))
def test_which_functions_are_kernels(space, case, level):
    case.build(space, level)
    names = {entry["demangled"] for entry in space.report()["kernels"]}
    assert names == set(case.says("Kernels").split())


@pytest.mark.parametrize("case", cases("kernels", saying="Fails"))
def test_no_table_and_no_name_hides_a_kernel(space, case):
    case.build(space)
    assert case.says("Fails") in space.swlink("check", "app", status=1).stdout


@pytest.mark.parametrize("level", ["-O0", "-O2"])
@pytest.mark.parametrize("form", ["-DAS_FUNCTION", "-DAS_TEMPLATE"], ids=["function", "template"])
def test_a_proxy_and_its_kernel_add_up_without_a_demangler(space, level, form):
    case("single/a_template_kernel_and_a_light_one").link(space, level, form)
    deepest = trace(space).deepest_stack
    space.environment["PATH"] = ""
    assert 0 <= kernel(space, name="smooth")["stack_bytes"] - deepest <= 64
    assert kernel(space, name="light")["stack_bytes"] < 200


@pytest.mark.parametrize("name", ["the_users_own_puts", "the_users_own_overloaded_puts"])
def test_the_allowance_for_stdio_is_not_for_the_users_functions(space, name):
    case(f"single/{name}").link(space, "-fno-builtin", options=["--no-patch"])
    space.write("app", bytes(to_sunway(space / "app", "sw26010").data))
    assert kernel(space)["stack_bytes"] is None
