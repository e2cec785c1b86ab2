"""Where accesses go, against the trace."""

import pytest

from tests.soundness.styles import KERNELS, judge

HEAD = '#include "shared.h"\n#include <string.h>\n#define APART __attribute__((noipa))\n'
HEAD += "static __thread_local double tile[N], *kept;\n"
TRAPS = {
    "a local address in main memory": "p->x = tile; touch(); p->y[0] = p->x[1];",
    "a main address in the LDM": "kept = tile; keep(p->y); kept[1] = 2;",
    "either, by the path": "for (int i = 0; i < 2; ++i) (p->index[i] ? tile : p->y)[3] += 1;",
    "a struct that memcpy fills": "struct Args a = {tile}; memcpy(&a, p, p->n - 56); "
    "touch(); a.x[1] = 2;",
    "an array of pointers": "double *v[2] = {tile, tile}; v[p->n / N] = p->y; "
    "touch(); v[1][0] = 1;",
    "a seventh argument": "seventh(1, 2, 3, 4, 5, 6, p->y); seventh(1, 2, 3, 4, 5, 6, tile);",
    "a callback": "void (*volatile f)(double *) = keep; kept = tile; f(p->y); kept[2] = 1;",
    "a call on a path that is not known": "static const int d[] = {0, &&b - &&a}; keep(tile); "
    "goto *(&&a + d[p->n > 0]); a: return; b: seventh(1, 2, 3, 4, 5, 6, p->y); "
    "keep(p->y); *kept = 1;",
    "a select with no branch": "long l = (long)tile, m = (long)p->y; "
    "*(double *)(l + (-(p->n > 0) & (m - l))) = 1;",
    "a shifted pointer": "double *q = p->n ? (double *)((long)p->y >> 3 << 3) : tile; *q = 1;",
}
HELPERS = """APART void touch(void) { __asm__("" ::: "memory"); }
APART void keep(double *q) { kept = q; }
APART void seventh(long a, long b, long c, long d, long e, long f, double *q) { *q = 1; }"""


@pytest.mark.parametrize("level", ["-O0", "-O2"])
@pytest.mark.parametrize("name", KERNELS)
def test_a_kernel_in_a_real_style(space, name, level):
    counts, false, facts = judge(space, name, level)
    assert false == []
    assert counts["of those named as main"] >= 0.9 * counts["accesses to main memory"] > 0
    assert counts["accesses called unknown"] <= 0.1 * counts["accesses"]
    assert [heap.size for heap in facts.heaps.values() if not heap.cause] == [counts["heap"]]
    assert not any(it.mistakes for it in facts.transfers)
    assert all((it.main, it.local) == ("main", "local") for it in facts.transfers)


@pytest.mark.parametrize("level", ["-O0", "-O2"])
@pytest.mark.parametrize("name", TRAPS)
def test_a_pointer_that_is_not_what_it_seems(space, name, level):
    text = f"{HEAD}{HELPERS} void go(void *argument) {{ struct Args *p = argument; {TRAPS[name]} }}"
    counts, false, _ = judge(space, "trap.c", level, text)
    assert false == [] and counts["accesses to main memory"]
