"""Where accesses go, against the trace."""

import pytest

from tests.soundness.styles import KERNELS, judge
from tests.support.cases import at_each_level


@pytest.mark.parametrize("level", ["-O0", "-O2"])
@pytest.mark.parametrize("name", KERNELS)
def test_a_kernel_in_a_real_style(space, name, level):
    counts, false, study = judge(space, name, level)
    assert false == []
    assert counts["of those named as main"] >= 0.9 * counts["accesses to main memory"] > 0
    assert counts["accesses called unknown"] <= 0.1 * counts["accesses"]
    assert [heap.size for heap in study.heaps.values() if not heap.cause] == [counts["heap"]]
    assert not any(it.mistakes for it in study.transfers)
    assert all((it.main, it.local) == ("main", "local") for it in study.transfers)


@pytest.mark.parametrize(("case", "level"), at_each_level("pointers"))
def test_a_pointer_that_is_not_what_it_seems(space, case, level):
    counts, false, _ = judge(space, "trap.c", level, case.path.read_text())
    assert false == [] and counts["accesses to main memory"]
