"""Mistakes in transfers, waits and frees; and correct programs that might be taken for them."""

import re

import pytest

from tests.support.cases import at_each_level, case

WAYS = pytest.mark.parametrize("way", ["-DDIRECT", "-DHELPERS"], ids=["direct", "helpers"])


@WAYS
@pytest.mark.parametrize(("case", "level"), at_each_level("dma_mistakes"))
def test_a_mistake_fails_with_its_line_and_its_twin_passes(space, case, level, way):
    case.build(space, level, way)
    (error,) = re.findall(
        r"(?m)^\S+:\d+: error: (.*)", space.swlink("check", "app", status=1).stdout
    )
    assert case.says("Fails") in error
    case.build(space, level, way, "-DMENDED")
    assert "ok: no findings" in space.swlink("check", "--strict", "app").stdout


@WAYS
@pytest.mark.parametrize(("case", "level"), at_each_level("dma_patterns"))
def test_a_common_pattern_runs_and_passes(space, case, level, way):
    case.build(space, level, way)
    assert space.execute()
    space.swlink(*case.says("Passes").split(), "app", status=0)


@pytest.mark.parametrize(("case", "level"), at_each_level("dma_right", saying="Passes"))
def test_values_that_are_hard_to_follow_raise_no_alarm(space, case, level):
    case.build(space, level)
    space.swlink(*case.says("Passes").split(), "app", status=0)


@pytest.mark.parametrize(("case", "level"), at_each_level("dma_wrong", saying="Fails"))
def test_a_mistake_that_is_hard_to_follow_fails(space, case, level):
    case.build(space, level)
    assert case.says("Fails") in space.swlink("check", "app", status=1).stdout


@pytest.mark.parametrize(("case", "level"), at_each_level(saying="Never right"))
def test_what_is_not_proved_is_not_called_right(space, case, level):
    case.build(space, level)
    not_right = [it for it in space.report()["transfers"] if it["unchecked"] or it["mistakes"]]
    assert len(not_right) >= int(case.says("Never right"))


def test_a_mistake_in_a_helper_names_the_call(space):
    case("dma_mistakes/swapped_ends").build(space, "-DHELPERS")
    assert "called from go at swapped_ends.c:" in space.swlink("check", "app", status=1).stdout


def test_the_link_and_the_report_warn_and_objects_are_enough(space):
    objects = case("dma_mistakes/swapped_ends").compile(space)
    assert "swapped" in space.swlink("check", *objects, status=1).stdout
    assert re.search(r"(?m)^\S+:\d+: warning: .* swapped", space.link(*objects).stderr)
    assert "swapped" in space.swlink("report", "app").stdout
    assert "swapped" in space.link(*objects, options=["--strict"], status=1).stderr


def test_without_an_ldm_stack_a_local_buffer_is_in_main_memory(space):
    case("single/a_local_buffer").build(space)
    space.swlink("check", "app", status=0)
    assert "LDM end" in space.swlink("check", "--no-ldm-stack", "app", status=1).stdout


def test_the_report_says_which_part_was_not_checked(space):
    case("dma_patterns/a_running_count").build(space)
    assert "DMA: 1 not checked in full (the wait of 1)" in space.swlink("report", "app").stdout
    case("dma_mistakes/no_wait_before_a_read").build(space, "-DMENDED")
    assert "DMA: 1 right\n" in space.swlink("report", "app").stdout
