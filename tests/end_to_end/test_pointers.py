"""What the report says of accesses through pointers, in executables and in objects."""

import json

import pytest

from tests.soundness import styles
from tests.support.kernels import build, compile_both


def gather(space, level="-O2"):
    objects = styles.build(space, "gather.c", level)
    space.link(*objects)
    return objects


@pytest.mark.parametrize("level", ["-O0", "-O2"])
def test_rows_are_in_the_users_words_and_fit_on_a_screen(space, level):
    gather(space, level)
    lines = space.swlink("report", "app").stdout.splitlines()
    rows = [line.split() for line in lines if " loops " in line]
    assert ["load", "p->rows[...][...]", "loops", "2", "gather.c:15"] in rows
    assert rows[0][-2] == "2" and len(lines) <= 40
    assert sum("by DMA" in line for line in lines) in (1, 2)
    origins = {it["origin"] for it in space.report()["pointer_accesses"]}
    assert {"p->scale", "values[...], from go"} <= origins


def test_without_debug_information_a_row_gives_offsets(space):
    build(space, "void go(long *io) { io[0] = io[2]; }", ["-O2"])
    assert "through the kernel's argument, +16" in space.swlink("report", "app").stdout


def test_a_static_variable_goes_by_its_name(space):
    build(space, "static volatile long count; void go(long *io) { count = 1; }")
    assert "store  count  loops 0" in space.swlink("report", "app").stdout


def test_none_is_said_only_where_nothing_is_unknown(space):
    build(space, "__thread_local long t[8]; void go(long *io) { t[(long)io & 7] = 1; }")
    assert "main-memory accesses: none\n" in space.swlink("report", "app").stdout
    build(space, 'void go(long *io) { long *p; __asm__("rpcc %0" : "=r"(p)); *p = 1; }')
    assert "1 more could not be proved local" in space.swlink("report", "app").stdout


def test_an_array_that_cannot_fit_is_not_sent_to_the_ldm(space):
    text = "long big[%d]; void go(long *io) { for (long i = 1; i; i = big[i]) *io = i; }"
    for count, is_advised in ((64, True), (65536, False)):
        build(space, text % count)
        assert ("small enough" in space.swlink("report", "app").stdout) == is_advised


def test_a_baseline_of_an_earlier_release_has_no_pointer_accesses(space):
    gather(space)
    document = json.loads(space.swlink("report", "--json", "app").stdout)
    del document["files"][0]["pointer_accesses"]
    space.swlink("check", "--baseline", "-", "app", input=json.dumps(document))


@pytest.mark.parametrize("level", ["-O0", "-O2"])
def test_objects_agree_with_their_link(space, level):
    objects = styles.build(space, "double_buffer.c", level)
    space.link(*objects, options=["--no-patch"])
    linked, alone = space.report(), space.report(objects[1])

    def own(report):
        rows = (it for it in report["pointer_accesses"] if "double_buffer" in (it["source"] or ""))
        transfers = [(it["direction"], it["bytes"], it["source"]) for it in report["transfers"]]
        return sorted((it["origin"], it["memory"], it["source"]) for it in rows), transfers

    assert own(alone) == own(linked) and all(own(alone))
    assert alone["kernels"][0]["stack_at_least"] <= linked["kernels"][0]["stack_bytes"]


def test_objects_are_taken_together(space):
    deep = "void deep(long n) { volatile char a[4000]; a[n] = 1; }"
    callee = space.slave(deep, "deep.c", ["-O2", "-g"])
    text = """void deep(long); void go(long *io) { deep(*io); *io = 1; }
    void grows(long n) { volatile char a[n]; *a = 1; }"""
    host, slave = compile_both(space, text)
    assert "deep, which is in none of the files" in space.swlink("report", slave).stdout
    both = json.loads(space.swlink("report", "--json", "--kernel", "go", slave, callee).stdout)
    space.link(host, slave, callee)
    assert (
        both["files"][0]["kernels"][0]["stack_bytes"] == space.report()["kernels"][0]["stack_bytes"]
    )
    varies = {it["demangled"]: it["variable_frame"] for it in space.report(slave)["functions"]}
    assert varies == {"go": False, "grows": True}
    assert "deep.c:1" in space.swlink("explain", callee, "deep+4").stdout


def test_data_of_another_object_may_take_ldm(space):
    objects = compile_both(space, "extern long big[]; void go(long *io) { big[*io] = 1; }")
    assert "may take LDM: big" in space.swlink("check", "--strict", *objects, status=1).stderr


def test_drift_is_found_before_the_link(space):
    text = "struct P { float x; }; void go(struct P *p) { p->x = 1; }"
    objects = compile_both(space, text, host="struct P { int x; } p;")
    assert "struct P differs" in space.swlink("check", *objects, status=1).stdout


def test_every_run_gives_the_same_report(space):
    text = """union Words { struct { double *x, *y; } a; double w[2]; };
    void go(union Words *io) { union Words own; static __thread_local double t[8]; own.a.x = t;
      for (int i = 0; i < 2; ++i) ((volatile double *)own.w)[i] = io->w[i];
      io->w[1] = own.a.x[3]; }"""
    build(space, text, ["-O1", "-g"])
    seeds = ({"PYTHONHASHSEED": str(seed)} for seed in range(6))
    assert len({space.swlink("report", "app", env=seed).stdout for seed in seeds}) == 1
