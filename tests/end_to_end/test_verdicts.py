"""`check`: each question holds, fails or is undecided."""

import pytest

from tests.support.kernels import build, compile_both, kernel
from tests.support.oracle import Binary

RECURSION = """APART long down(long n) { volatile long a = n; return n ? down(n - 1) + a : 0; }
APART long middle(long n) { return down(n) + 1; }
void go(long *io) { io[1] = middle(io[0]); }"""
DOUBTS = {
    "recursion": (RECURSION, "", "--stack down=BYTES"),
    "a variable frame": (
        "void go(long *io) { volatile long a[io[0] + 1]; a[0] = 1; }",
        "",
        "--stack go=BYTES",
    ),
    "a call of host code": (
        "void help(void); void go(long *io) { help(); io[0] = 1; }",
        "void slave_help(void) {}",
        "-mslave",
    ),
    "a word that is not understood": (
        'void go(long *io) { if (io[0]) __asm__(".long 0x1c000123"); }',
        "",
        "not understood",
    ),
}


def test_a_correct_program_passes_the_strict_check(space):
    build(space, "void go(long *io) { io[1] = io[0]; }")
    done = space.swlink("check", "--strict", "app")
    assert "ok: no findings" in done.stdout and "0 fail, 0 undecided" in done.stdout
    assert space.report()["doubts"] == []


@pytest.mark.parametrize("name", DOUBTS)
def test_a_doubt_is_not_ok_and_fails_only_the_strict_check(space, name):
    slave, host, fix = DOUBTS[name]
    build(space, slave, host=host)
    done = space.swlink("check", "app")
    assert "ok" not in done.stdout and "0 undecided" not in done.stdout and fix in done.stderr
    space.swlink("check", "--strict", "app", status=1)
    assert space.report()["doubts"]


def test_a_callees_doubt_reaches_the_kernel_until_it_is_declared(space):
    build(space, RECURSION)
    assert "Kernel go: may fit\n" in space.swlink("report", "app").stdout
    assert (kernel(space)["verdict"], kernel(space)["stack_bytes"]) == ("may fit", None)
    declared = kernel(space, "--stack", "down=4K")
    assert declared["verdict"] == "fits" and 4096 < declared["stack_bytes"] < 4400
    assert "down 4096 (declared)" in space.swlink("report", "--stack", "down=4K", "app").stdout
    space.swlink("check", "--strict", "--stack", "down=4K", "app")
    space.swlink("check", "--stack", "down=64K", "app", status=1)
    assert "down" in space.swlink("check", "--stack", "dwon=4K", "app", status=None).stderr


def test_a_declared_stack_is_never_less_than_the_frame(space):
    build(space, "void go(long *io) { volatile char a[70000]; a[io[0]] = 1; }")
    assert kernel(space, "--stack", "go=16")["verdict"] == "does not fit"


def test_a_frame_pointer_is_no_variable_frame_and_printf_has_a_bound(space):
    text = 'int printf(const char *, ...); void go(long *io) { printf("%ld", io[0]); }'
    build(space, text, ["-O2", "-fno-omit-frame-pointer"])
    assert kernel(space)["verdict"] == "fits"


LOOP = "for (int %s = 0; %s < 99; ++%s) "
BASE = "volatile long g; void go(volatile long *io) { %s }"
WORSE = {
    "deeper loop": (BASE % "g = 1;", BASE % (LOOP % ("i", "i", "i") + "g = 1;")),
    "bound": (BASE % "", BASE % "volatile char a[(long)io & 8 | 1]; *a = 1;"),
    "deeper pointer": (
        BASE % (LOOP % ("i", "i", "i") + "io[i] = io[0];"),
        (BASE % (LOOP % ("i", "i", "i") + LOOP % ("j", "j", "j") + "io[j] = 1;")).replace(
            "io", "p"
        ),
    ),
    "io[": (BASE % "", BASE % (LOOP % ("i", "i", "i") + "io[i] = 1;")),
}


@pytest.mark.parametrize("word", WORSE)
def test_the_baseline_from_a_pipe(space, word):
    build(space, WORSE[word][0])
    baseline = space.swlink("report", "--json", "app").stdout
    space.swlink("check", "--baseline", "/dev/stdin", "app", input=baseline)
    build(space, WORSE[word][1])
    assert word in space.swlink("check", "--baseline", "-", "app", input=baseline, status=1).stdout


def test_an_error_in_the_baseline_gives_its_line(space):
    build(space, BASE % "")
    done = space.swlink("check", "--baseline", "-", "app", input='{\n"files":\n[,', status=None)
    assert done.returncode and "line 3" in done.stderr


def test_a_unit_that_cannot_be_read_costs_no_other_its_lines(space):
    host, slave = compile_both(space, "void go(long *io) { io[1] = io[2]; }")
    binary = Binary(space / host)
    abbreviations = binary.section(".debug_abbrev")
    start = abbreviations["sh_offset"]
    binary.data[start : start + abbreviations["sh_size"]] = b"\x7f" * abbreviations["sh_size"]
    binary.save(space / host)
    space.link(host, slave)
    assert "slave.c:3" in space.swlink("explain", "app", "go+0").stdout


def test_explain_reads_addresses_as_logs_print_them(space):
    build(space, "void go(long *io) { io[1] = io[2]; }")
    at = next(it["address"] for it in space.report()["pointer_accesses"] if not it["store"])
    plain = space.swlink("explain", "app", hex(at)).stdout
    assert "slave.c:3" in plain and "io[2]" in plain
    for form in (f"PC={at:#x}:", f"{at:016x}", f"[{at:#X}],"):
        assert space.swlink("explain", "app", form).stdout == plain
    log = f"core 12: PC={at:#x}: fault\r\ncore 13: PC={at:#x}, SP=0xff00\r\n"
    assert space.swlink("explain", "app", input=log).stdout == plain
