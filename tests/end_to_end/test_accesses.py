"""The main-memory accesses that remain, and `swlink check`."""

import json

import pytest

from tests.support.oracle import Binary

DEBUG = ["-O2", "-g"]
SOURCE = """extern long shared;
static const long squares[] = {0, 1, 4, 9, 16, 25, 36, 49};
__attribute__((noipa)) long square(long n) { return squares[n & 7]; }
__attribute__((noipa)) double scale(double x) { return x * 1.2345; }
void kernel(void *out) {
  for (long i = 0; i < 8; ++i) ((long *)out)[i] = square(i);
  shared = scale(2);
}
long never(long n) { for (;;) for (int i = 0; i < n; ++i) n += square(shared); }
"""


def accesses(space):
    keys = ("kind", "store", "symbol", "loop_depth", "source")
    return {tuple(it[key] for key in keys) for it in space.report()["accesses"] if it["kernels"]}


def test_each_kind_with_its_line_and_depth(space, objects):
    space.link("host.o", space.slave(SOURCE, flags=DEBUG), options=["--relax"])
    assert accesses(space) >= {
        ("table", False, "_ZL7squares", 1, "slave.cpp:3"),
        ("constant", False, None, 0, "slave.cpp:4"),
        ("global", True, "shared", 0, "slave.cpp:7"),
    }
    assert "got" not in {kind for kind, *_ in accesses(space)}
    text = space.swlink("report", "app").stdout
    assert text.index("squares") < text.index("shared") and "never" not in text
    assert "Reached by no kernel" in text and "link with --tables" in text
    space.link("host.o", "slave.o", options=["--no-patch"])
    assert ("got", False, "slave__Z6squarel", 1, "slave.cpp:6") in accesses(space)


def test_narrowing_to_one_kernel(space):
    host = """#include <tuple_spawn.hpp>
    long first, second; void slave_one(), slave_two();
    int main() { athread_spawn_tupled(slave_one); athread_spawn_tupled(slave_two); }"""
    slave = "extern long first, second; void one() { ++first; } void two() { ++second; }"
    space.link(space.host(host), space.slave(slave))
    text = space.swlink("report", "--kernel", "two", "app").stdout
    assert "second" in text and "first" not in text
    assert "it has one(), two()" in space.swlink("report", "--kernel=x", "app", status=1).stderr


@pytest.mark.parametrize("section", [".debug_line", ".debug_info", ".debug_abbrev"])
def test_damaged_dwarf_costs_the_lines_and_one_warning(space, objects, section):
    space.link("host.o", space.slave(SOURCE, flags=DEBUG))
    whole, binary = space.report(), Binary(space / "app")
    size = binary.section(section)["sh_size"]
    binary.put(f"{size}s", binary.section(section)["sh_offset"], b"\xfe" * size)
    binary.save(space / "app")
    damaged = space.report()
    assert len(damaged["warnings"]) == 1 and damaged["kernels"] == whole["kernels"]
    assert damaged["accesses"] == [{**it, "source": None} for it in whole["accesses"]]
    space.swlink("check", "app")


def test_without_g_check_says_what_it_left_out(space, objects):
    space.link(*objects)
    assert "-g" in space.swlink("check", "app").stderr


def test_a_baseline(space, objects):
    space.link("host.o", space.slave(SOURCE, flags=DEBUG))
    space.write("base.json", space.swlink("report", "--json", "app").stdout)
    space.link("host.o", space.slave("\n\n" + SOURCE, flags=DEBUG))
    space.swlink("check", "app", "--baseline", "base.json")
    worse = SOURCE.replace(
        "shared = scale(2)", "volatile char more[99]; more[0] = 1; shared += scale(2)"
    )
    space.link("host.o", space.slave(worse, flags=DEBUG))
    text = space.swlink("check", "app", "--baseline", "base.json", status=1).stdout
    assert "kernel kernel(void*) needs more LDM" in text
    assert "+1 global load of shared in kernel, at slave.cpp:7" in text


def test_a_kernel_with_other_parameters_is_still_compared(space, objects):
    space.link(*objects)
    baseline = space.swlink("report", "--json", "app").stdout
    space.write("base.json", baseline.replace("kernelPv", "kernelPl").replace("void*", "long*"))
    space.link(*objects, options=["--no-patch"])
    done = space.swlink("check", "app", "--baseline=base.json", status=1)
    assert "more main-memory accesses" in done.stdout


def test_a_stripped_program_has_no_verdict(space, objects):
    space.link(*objects, "-s")
    assert space.report()["kernels"] == []
    assert "stripped" in space.swlink("check", "app", status=1).stderr


def test_a_baseline_from_the_first_release_or_of_another_kind(space, objects):
    space.link(*objects)
    entry = {"path": "app", "kind": "executable", "got_loads": 0, "ldm": {"used": 64}}
    space.write("old.json", json.dumps({"schema": 1, "files": [entry]}))
    assert "64 -> 1040" in space.swlink("check", "app", "--baseline=old.json", status=1).stdout
    assert "not a report" in space.swlink("check", "app", "--baseline=slave.o", status=1).stderr
