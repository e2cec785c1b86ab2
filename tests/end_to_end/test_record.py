"""The record of edits: unpatch, --only and --skip, explain, and verify with and without it."""

import pytest

from tests.support.assembly import assemble, call, function, got_filler, kernel
from tests.support.oracle import Binary
from tests.support.workspace import OUTPUT, SLAVE

RETURN = "ret $31, ($26), 1"


def drop_record(space):
    """The file as the first release patched it: the same edits, and nothing appended."""
    space.swlink("unpatch", "app", "-o", "original")
    original = space.read("original")
    space.write("app", original[:64] + space.read("app")[64 : len(original)])


def change_word(space, address, change):
    binary = Binary(space / "app")
    binary.put("I", binary.offset(address), change(binary.word(address)))
    binary.save(space / "app")


def first_direct_call(space):
    binary = Binary(space / "app")
    uses = (it["r_offset"] for it in binary.relocations() if it["r_info_type"] == 5)
    return next(address for address in uses if binary.word(address) >> 21 == 0x30 << 5 | 26)


@pytest.mark.parametrize("options", [[], ["--relax", "--tables"]])
def test_unpatch_gives_back_every_byte(space, objects, options):
    space.link(*objects, options=["--keep-temps", *options])
    space.swlink("unpatch", "app", "-o", "plain")
    assert space.read("plain") == next(space.path.glob(".swlink-*/unpatched")).read_bytes()
    assert "no record" in space.swlink("unpatch", "plain", status=1).stderr


def test_the_record_survives_strip(space, objects):
    space.link(*objects, "-s", options=["--relax"])
    patched = space.read("app")
    assert "restored" in space.swlink("unpatch", "app").stderr
    assert space.read("app") != patched and space.execute() == OUTPUT


@pytest.mark.parametrize("option", ["--strip-unneeded", "-x", "-g"])
def test_after_a_partial_strip_report_and_verify_still_agree(space, objects, option):
    space.link(*objects)
    space.run("alpha-linux-gnu-strip", option, "app")
    report = space.report()
    assert (report["patched"]["slot"] > 0) == (report["table_bytes"] > 0)
    assert "do not run" not in space.swlink("verify", "app", status=None).stderr


@pytest.mark.parametrize(
    ("options", "left"),
    [
        (["--only", "twice"], {"kernel(void*)"}),
        (["--only", "slave__Z5twicel", "--only", "kernel(void*)"], set()),
        (["--skip", "twice(long)"], {"twice(long)"}),
        (["--skip", "*"], {"twice(long)", "kernel(void*)"}),
        (["--only", "k*", "--skip", "kernel"], {"twice(long)", "kernel(void*)"}),
    ],
)
def test_only_and_skip(space, objects, options, left):
    space.check(*objects, options=["--relax", *options])
    assert {load["demangled"] for load in space.report()["loads"]} == left


def test_bisecting_a_patched_file(space, objects):
    space.link(*objects)
    assert "--skip typo: no slave function" in space.swlink("patch", "--skip=typo", "app").stderr
    space.swlink("patch", "--skip", "twice", "app")
    assert {load["demangled"] for load in space.report()["loads"]} == {"twice(long)"}
    assert all("--skip" in load["reason"] for load in space.report()["loads"])
    assert space.execute() == OUTPUT


@pytest.mark.parametrize("has_record", [True, False])
def test_a_call_that_lost_its_link_is_wrong(space, objects, has_record):
    space.link(*objects, options=["--relax"])
    if not has_record:
        drop_record(space)
    change_word(space, first_direct_call(space), lambda word: word | 31 << 21)
    assert "do not run it" in space.swlink("verify", "app", status=1).stderr


def test_a_changed_neighbour_is_wrong(space, objects):
    space.link(*objects)
    change_word(space, Binary(space / "app").sites()[0] + 4, lambda word: word ^ 1)
    assert "did not touch has changed" in space.swlink("verify", "app", status=1).stdout
    assert "has changed since" in space.swlink("unpatch", "app", status=1).stderr


@pytest.mark.parametrize("has_record", [True, False])
def test_without_relocations_nothing_is_called_ok(space, objects, has_record):
    space.link(*objects)
    if not has_record:
        drop_record(space)
    space.run("alpha-linux-gnu-objcopy", "--remove-relocations=.text1", "app")
    assert "cannot check it" in space.swlink("verify", "app", status=1).stderr
    binary = Binary(space / "app")
    binary.put("32s", binary.offset(binary.address("__got1")), b"")
    binary.save(space / "app")
    done = space.swlink("verify", "app", status=1)
    assert ("do not run it" in done.stderr) == has_record


@pytest.mark.parametrize("has_record", [True, False])
def test_several_gots_after_strip_x(space, objects, has_record):
    static = "static __attribute__((noipa)) long own(long x) { return x + shared; }\n"
    far = space.slave(
        f"extern long shared; {static} long far(long x) {{ return own(x) + 1; }}", "far.cpp"
    )
    space.link(*objects, got_filler(space, "filler"), far, options=["--relax"])
    if not has_record:
        drop_record(space)
    space.run("alpha-linux-gnu-strip", "-x", "app")
    assert "ok:" in space.swlink("verify", "app").stdout


@pytest.mark.parametrize("options", [[], ["--relax"]])
def test_a_file_from_the_first_release_is_verified_and_left(space, objects, options):
    space.link(*objects, options=options)
    drop_record(space)
    before = space.read("app")
    assert "NOT CHECKED" in space.swlink("verify", "app").stdout
    assert "NOT CHECKED" not in space.swlink("verify", "app", "--original=original").stdout
    assert "stays as it is" in space.swlink("patch", "--relax", "--tables", "app").stderr
    assert space.read("app") == before and space.report()["got_loads"] == 0


def test_moved_data_without_its_record_is_not_called_wrong(space, objects):
    source = "extern long shared; void kernel(void *out) { *(double *)out = shared * 1.2345; }"
    space.link("host.o", space.slave(source), options=["--tables"])
    drop_record(space)
    assert "record of edits has been removed" in space.swlink("verify", "app", status=1).stderr


def test_a_damaged_or_newer_record(space, objects):
    space.link(*objects)
    binary = Binary(space / "app")
    for offset, message in ((20, "cannot be read"), (8, "newer swlink")):
        binary.put("I", binary.section(".swlink")["sh_offset"] + offset, 2)
        binary.save(space / "app")
        assert message in space.swlink("unpatch", "app", status=1).stderr


def test_a_model_with_a_wrong_branch_writes_none(space, objects):
    space.swlink("probe", "-o", "model.json")
    space.write("model.json", space.read("model.json").replace(b"0xc0000000", b"0xc4000000"))
    done = space.check(*objects, options=["--relax", "--isa", "model.json"])
    assert "`br` disagrees" in done.stderr and space.report()["patched"]["direct"] == 0


def test_a_select_that_keeps_27_reads_it(space, objects):
    callee = function("callee", f"cmoveq $9, $9, $27; ldw $0, 0($27); {RETURN}")
    slave = assemble(space, kernel(call("callee", 1) + "stl $0, 0($9)"), callee)
    space.check("host.o", slave, options=["--relax"])
    assert space.report()["patched"]["direct"] == 0


def test_explain(space, objects):
    space.slave(SLAVE, flags=["-O2", "-g"])
    space.link(*objects, options=["--relax"])
    binary = Binary(space / "app")
    places = first_direct_call(space), binary.address("main"), binary.address("shared"), 0x3F0
    slave, host, data, ldm = space.swlink("explain", "app", *map(hex, places)).stdout.split("\n0x")
    assert "slave code, kernel(void*)+0x" in slave and "slave.cpp:8" in slave
    assert "was: call $26, ($27)" in slave and "swlink changed this" in slave
    assert "host code, main" in host and "did not change" in host
    assert "data in" in data and "shared" in data and "__got1+0x0" in ldm
    assert "not an address" in space.swlink("explain", "app", "zz", status=2).stderr


def test_explain_takes_a_name_that_looks_like_a_number_for_the_name(space, objects):
    space.slave(SLAVE.replace("twice", "add"))
    space.link(*objects)
    assert "slave code, add(long)\n" in space.swlink("explain", "app", "add").stdout
    assert space.swlink("explain", "app", "0xadd").stdout.startswith("0xadd: an LDM address")
