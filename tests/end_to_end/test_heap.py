"""The LDM heap."""

import pytest

from tests.support.cases import at_each_level, case, kernel


@pytest.mark.parametrize(("case", "level"), at_each_level(saying="Heap"))
def test_the_heaps_peak(space, case, level):
    case.build(space, level)
    entry = kernel(space)
    assert str(entry["heap_bytes"] or "no bound") in case.says("Heap").split(" or ")
    assert entry["heap_bytes"] or entry["verdict"] != "fits"
    assert case.says("Verdict") in ("", entry["verdict"])


def test_a_heap_with_no_bound_can_be_declared(space):
    case("single/a_table_beside_an_unknown_heap").build(space)
    assert "--heap go=BYTES" in space.swlink("check", "--strict", "app", status=1).stderr
    space.swlink("check", "--strict", "--heap", "go=32K", "app", status=0)
    space.swlink("check", "--heap", "go=64K", "app", status=1)


def test_tables_use_what_a_declared_heap_leaves(space):
    objects = case("single/a_table_beside_an_unknown_heap").compile(space)
    assert "--heap" in space.link(*objects, options=["--tables"]).stderr
    assert "1 table" in space.check(*objects, options=["--tables", "--heap", "go=1K"]).stderr
    assert "1 table" not in space.link(*objects, options=["--tables", "--heap", "go=64K"]).stderr


def test_a_declared_heap_is_never_less_than_the_proved_one(space):
    case("heap/more_than_the_ldm").build(space)
    assert kernel(space, "--heap", "go=0")["verdict"] == "does not fit"


def test_blocks_that_an_array_holds_are_local(space):
    case("single/heap_blocks_in_an_array").build(space)
    accesses = space.report()["pointer_accesses"]
    assert accesses and all(it["origin"].startswith("job->") for it in accesses)
    assert {it["memory"] for it in accesses} == {"main"}
