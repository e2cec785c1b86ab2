"""`check`: each question holds, fails or is undecided."""

import re

import pytest

from tests.support.cases import case, cases, kernel
from tests.support.oracle import Binary


def test_a_correct_program_passes_the_strict_check(space):
    case("single/a_copy").build(space)
    done = space.swlink("check", "--strict", "app", status=0)
    assert "ok: no findings" in done.stdout and "0 fail, 0 undecided" in done.stdout
    assert space.report()["doubts"] == []


@pytest.mark.parametrize("case", cases(saying="Undecided"))
def test_a_doubt_is_not_ok_and_fails_only_the_strict_check(space, case):
    case.build(space)
    done = space.swlink("check", "app", status=0)
    assert "ok" not in done.stdout and "0 undecided" not in done.stdout
    assert case.says("Undecided") in re.search(r"(?m)^\w+\.c:\d+: note: .*", done.stderr)[0]
    space.swlink("check", "--strict", "app", status=1)
    (doubt,) = space.report()["doubts"]
    assert doubt["kernel"] == "slave_go" and doubt["address"] and doubt["fix"]


@pytest.mark.parametrize("name", ["doubts/a_call_of_host_code", "heap/more_than_the_ldm"])
def test_a_failure_fails_check_and_a_strict_link(space, name):
    assert case(name).says("Fails") in case(name).link(space).stderr
    assert case(name).says("Fails") in space.swlink("check", "app", status=1).stdout
    space.link(*case(name).compile(space), options=["--strict"], status=1)


@pytest.mark.parametrize("case", cases("objects"))
def test_the_ldm_of_an_object(space, case):
    _, slave = case.compile(space)
    assert space.report(slave)["kernels"][0]["verdict"] == case.says("Verdict")


def test_a_callees_doubt_reaches_the_kernel_until_it_is_declared(space):
    case("doubts/recursion").build(space)
    assert "Kernel go: may fit\n" in space.swlink("report", "app").stdout
    assert (kernel(space)["verdict"], kernel(space)["stack_bytes"]) == ("may fit", None)
    declared = kernel(space, "--stack", "down=4K")
    assert declared["verdict"] == "fits" and 4096 < declared["stack_bytes"] < 4400
    assert "down 4096 (declared)" in space.swlink("report", "--stack", "down=4K", "app").stdout
    space.swlink("check", "--strict", "--stack", "down=4K", "app", status=0)
    space.swlink("check", "--stack", "down=64K", "app", status=1)
    assert "nearest: down" in space.swlink("check", "--stack", "dwon=4K", "app", status=1).stderr


def test_a_declared_stack_is_never_less_than_the_frame(space):
    case("single/a_frame_of_70000_bytes").build(space)
    assert kernel(space, "--stack", "go=16")["verdict"] == "does not fit"


def test_a_file_remembers_the_options_of_its_link(space):
    case("doubts/recursion").link(space, options=["--stack", "down=4K", "--ldm-size=32K"])
    space.swlink("check", "--strict", "app", status=0)
    text = space.swlink("report", "app").stdout
    assert "with --ldm-size 32768 --stack down=4096" in text and "of 32768 bytes" in text
    space.swlink("check", "--stack", "down=40K", "app", status=1)
    space.swlink("check", "--stack", "down=40K", "--ldm-size=64K", "app", status=0)


def test_a_stack_outside_the_ldm_is_remembered_until_it_is_denied(space):
    case("single/a_frame_of_70000_bytes").link(space, options=["--no-ldm-stack"])
    space.swlink("check", "app", status=0)
    assert "with --no-ldm-stack\n" in space.swlink("report", "app").stdout
    space.swlink("check", "--ldm-stack", "app", status=1)


def test_a_mistyped_name_leaves_the_old_program(space):
    objects = case("doubts/recursion").compile(space)
    space.write("app", "old")
    assert "nearest: down" in space.link(*objects, options=["--stack=dwon=1K"], status=1).stderr
    assert space.read("app") == b"old"


def test_a_function_that_two_objects_define_is_a_doubt(space):
    host, right = case("single/a_copy").compile(space)
    _, wrong = case("dma_mistakes/swapped_ends").compile(space)
    assert "defined twice" in space.swlink("check", "--strict", host, right, wrong, status=1).stderr


@pytest.mark.parametrize("case", cases("worse"))
def test_the_baseline_from_a_pipe(space, case):
    case.build(space)
    baseline = space.swlink("report", "--json", "app").stdout
    space.swlink("check", "--baseline", "/dev/stdin", "app", input=baseline, status=0)
    case.build(space, "-DWORSE")
    done = space.swlink("check", "--baseline", "-", "app", input=baseline, status=1)
    assert case.says("With -DWORSE, the baseline says") in done.stdout


def test_a_baseline_accepts_its_own_doubts_and_no_others(space):
    case("doubts/recursion").build(space)
    space.write("base.json", space.swlink("report", "--json", "app").stdout)
    done = space.swlink("check", "--strict", "--baseline=base.json", "app", status=0)
    assert "the baseline accepts 1 doubt" in done.stdout and not done.stderr
    case("doubts/a_word_that_is_not_understood").build(space)
    space.swlink("check", "--strict", "--baseline=base.json", "app", status=1)


def test_an_error_in_the_baseline_gives_its_line(space):
    case("single/a_copy").build(space)
    done = space.swlink("check", "--baseline", "-", "app", input='{\n"files":\n[,', status=1)
    assert "line 3" in done.stderr


def test_a_unit_that_cannot_be_read_costs_no_other_its_lines(space):
    host, slave = case("single/a_copy").compile(space)
    binary = Binary(host)
    abbreviations = binary.section(".debug_abbrev")
    size = abbreviations["sh_size"]
    binary.put(f"{size}s", abbreviations["sh_offset"], b"\x7f" * size)
    binary.save(space / "damaged.o")
    space.link("damaged.o", slave)
    assert "a_copy.c:2" in space.swlink("explain", "app", "go+0").stdout


def test_explain_reads_addresses_as_logs_print_them(space):
    case("single/a_copy").build(space)
    at = next(it["address"] for it in space.report()["pointer_accesses"] if not it["store"])
    plain, short = space.swlink("explain", "app", hex(at)).stdout, at & 0xFFFFFF
    assert "a_copy.c:2" in plain and "io[2]" in plain
    for form in (f"PC={at:#x}:", f"{at:016x}", f"[{at:#X}],", f"{short:#x}", f"{short:x}"):
        assert space.swlink("explain", "app", form).stdout == plain
    log = f"core 12: PC={at:#x}: fault\r\ncore 13: PC={at:#x}, SP=0xff00\r\n"
    assert space.swlink("explain", "app", input=log).stdout == plain
    assert space.swlink("explain", "app", input=f"short pc: {short:x}\n").stdout == plain
    assert "linked address" in space.swlink("explain", "a_copy.o", input=log, status=1).stderr


def test_explain_takes_the_name_of_any_function(space):
    case("single/a_copy").build(space)
    assert "slave code, go, a_copy.c:2" in space.swlink("explain", "app", "go").stdout
    assert "host code, main, " in space.swlink("explain", "app", "main").stdout
    assert "the nearest: main" in space.swlink("explain", "app", "mainn", status=2).stderr
