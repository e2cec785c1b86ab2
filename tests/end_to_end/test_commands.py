import os
import pty
import re
import resource
import shutil
import subprocess

import pytest

from tests.support.assembly import assemble, call, function, got_filler
from tests.support.oracle import Binary
from tests.support.workspace import OUTPUT, SWLINK, ZIPAPP_PYTHON


@pytest.fixture
def linked(space, objects):
    """`app`, ready for `swlink patch`, and a copy in `original`."""
    shutil.copy(space / space.link_for_patch(*objects, slots=6), space / "original")


def build_id(path):
    return next(Binary(path).section(".note.gnu.build-id").iter_notes())["n_desc"]


@pytest.mark.parametrize("options", [[], ["--relax"], ["--ldm-budget", "8"]], ids=str)
def test_patching_twice_is_patching_once(space, linked, options):
    space.swlink("patch", *options, "app")
    once = space.read("app")
    assert space.execute() == OUTPUT
    assert build_id(space / "app") != build_id(space / "original")
    assert "nothing to change" in space.swlink("patch", *options, "app").stderr
    assert space.read("app") == once
    assert "nothing else differs" in space.swlink("verify", "app", "--original", "original").stdout


def test_a_second_patch_fills_what_a_budget_left(space, linked):
    space.swlink("patch", "--ldm-budget", "8", "app")
    space.swlink("patch", "--strict", "app")
    space.swlink("verify", "app", "--original", "original")
    assert space.execute() == OUTPUT


def test_patch_writes_by_rename_through_a_symlink_and_keeps_the_mode(space, linked):
    (space / "app").chmod(0o750)
    (space / "link").symlink_to("app")
    with open(space / "app", "rb") as running:
        space.swlink("patch", "link")
        assert running.read() == space.read("original") != space.read("app")
    assert (space / "link").is_symlink()
    assert (space / "app").stat().st_mode & 0o777 == 0o750


def test_patch_to_another_file(space, linked):
    space.swlink("patch", "app", "-o", "新 app")
    assert space.read("app") == space.read("original")
    assert space.execute("新 app") == OUTPUT
    assert Binary(space / "新 app").got_loads() == []


def test_a_small_table_gets_what_fits(space, objects):
    message = space.swlink("patch", space.link_for_patch(*objects, slots=1)).stderr
    assert "it needs 4 slots (32 bytes)" in message and "3 left (the table is full)" in message
    assert space.execute() == OUTPUT
    assert {load["reason"] for load in space.report()["loads"]} == {"the table is full"}


def test_a_dry_run_lists_each_edit(space, linked):
    edits = space.swlink("patch", "--dry-run", "--relax", "app").stdout
    assert space.read("app") == space.read("original")
    for edit in (
        r"ldl \$27, -\d+\(\$29\)  ->  nop",
        r"call \$26, \(\$27\)  ->  br \$26, 0x4ff041\w+",
        r"ldl \$(\d+), -\d+\(\$29\)  ->  ldl \$\1, 1008\(\$31\)",
    ):
        assert re.search(rf"(?m)^0x4ff041\w+  slave_kernel\(void\*\):  {edit}$", edits)


def test_a_full_disk_leaves_the_file_untouched(space, linked):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))

    before = space.files()
    message = space.swlink("patch", "app", status=1, preexec_fn=limit).stderr
    assert message.startswith("swlink: error: app: cannot write") and message.count("\n") == 1
    assert space.read("app") == space.read("original") and space.files() == before
    assert "free some space" in space.swlink("patch", "app", "-o", "/dev/full", status=1).stderr


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("absent", "No such file"),
        (".", "not a regular file"),
        ("empty", "empty"),
        ("truncated", "truncated"),
        ("text", "not an ELF file"),
        ("/bin/true", "another architecture"),
        ("slave.o", "an object, not an executable"),
        ("stripped", "stripped"),
        ("no-q", "without -Wl,-q"),
        ("no-table", "swlink reserve --slots 4"),
        ("sw5cc", "not in the LDM"),
    ],
)
def test_bad_input_gets_one_line(space, objects, name, cause):
    alias = "-Wl,--defsym=_Z12slave_kernelPv=slave__Z6kernelPv"
    space.swlink("reserve", "--slots", "4")
    driver, *options = {
        "stripped": ["sw5g++", "got1.o", "-s"],
        "no-q": ["sw5g++", "got1.o"],
        "sw5cc": ["sw5cc", "got1.o", "-Wl,-q"],
    }.get(name, ["sw5g++", "-Wl,-q"])
    space.run(driver, *options, *objects, alias, "-o", "linked")
    linked = space.read("linked")
    if name not in ("absent", ".", "/bin/true", "slave.o"):
        space.write(
            name, {"empty": b"", "truncated": linked[:5000], "text": b"hi"}.get(name, linked)
        )
    before = space.read(name) if (space / name).is_file() else None
    message = space.swlink("patch", name, "-o", "out", status=1).stderr
    assert re.fullmatch(rf"swlink: error: {name}: [^\n]*{re.escape(cause)}[^\n]*\n", message)
    assert "; " in message and not (space / "out").exists()
    assert before is None or space.read(name) == before


@pytest.mark.parametrize(
    "words",
    [
        "",
        "--relax",
        "--bogus sw5g++ a.o",
        "--ldm-budget -8 sw5g++ a.o",
        "--ldm-base here sw5g++ a.o",
        "--patch --no-patch sw5g++ a.o",
        "--alias lonely sw5g++ a.o",
        "-vv sw5g++ a.o",
        "patch",
        "patch app --output=",
        "reserve --slots 0",
        "reserve --slots 5000",
    ],
)
def test_wrong_usage(space, words):
    assert space.swlink(*words.split(), status=2).stderr.count("\n") == 1


def test_a_mistyped_command_gets_the_nearest(space):
    assert "did you mean `swlink report`?" in space.swlink("reprot", "app", status=127).stderr


def test_help_and_version(space):
    assert "include-dir" in space.swlink("--help").stdout
    assert "--ldm-budget" in space.swlink("link", "-h").stdout
    assert re.fullmatch(r"swlink [\d.]+\n", space.swlink("--version").stdout)


def test_verify_lists_every_violation(space, objects):
    space.link(*space.program("libm"))
    binary = Binary(space / "app")
    verdict = space.swlink("verify", "app").stdout
    assert f"{len(binary.sites())} patched loads correct; 0 left" in verdict
    assert "lief" not in verdict
    verdict = space.swlink("verify", "app", env={"PYTHONPATH": ""}).stdout
    assert ("lief agrees" in verdict) == (not ZIPAPP_PYTHON)
    for site in binary.sites()[:3]:
        binary.put("I", binary.offset(site), 0)
    binary.save(space / "app")
    listed = space.swlink("verify", "app", status=1).stdout
    assert all(f"{site:#x} in slave__Z8tabulatePv" in listed for site in binary.sites()[:3])


def test_report_agrees_on_objects_archives_and_executables(space, objects):
    space.link(*objects, options=["--no-patch"])
    binary = Binary(space / "app")
    linked = space.report()
    assert [load["address"] for load in linked["loads"]] == sorted(binary.got_loads())
    assert (linked["isa"], linked["got_loads"], linked["table_bytes_needed"]) == ("probed", 5, 32)
    values = {load["symbol"]: load["value"] for load in linked["loads"]}
    assert values["shared"] == binary.address("shared")

    space.run("alpha-linux-gnu-objcopy", "--remove-relocations=*", "app", "no-q")
    swept = space.report("no-q")["loads"]
    assert [(it["address"], it["value"]) for it in swept] == [
        (it["address"], it["value"]) for it in linked["loads"]
    ]
    assert space.report("slave.o")["got_loads"] == 5
    assert space.report(space.archive("both.o", *objects, "slave.o", mode="qs"))["got_loads"] == 10
    assert space.report("host.o")["isa"] is None


def test_report_goes_on_past_damage(space, objects):
    space.write("broken.o", space.read("slave.o")[:200])
    archive = space.archive("lib.a", "broken.o", "slave.o", mode="rcS")
    done = space.swlink("report", "absent", archive, status=1)
    assert "lib.a(broken.o): damaged" in done.stderr and "absent: cannot read" in done.stderr
    assert "GOT loads: 5" in done.stdout


def test_the_text_report(space, objects):
    tile = space.slave('char 瓦片[32768] __attribute__((section(".ldm"))) = {1};', "tile.c")
    space.link(*objects, tile, options=["--ldm-budget", "0"])
    text = space.swlink("report", "app").stdout
    assert text.isascii() and "\033" not in text
    assert re.search(r"\d  kernel\(void\*\)\n +1  twice\(long\)", text)
    assert "it would take 32 bytes" in text
    assert f"[{'#' * 21}{'.' * 19}] 33776 of 65536" in text
    assert r"32768  at 0x003f0  \u74e6\u7247" in text

    reader, terminal = pty.openpty()
    environment = {**space.environment, "TERM": "xterm", "NO_COLOR": ""}
    subprocess.run([*SWLINK, "report", space / "app"], stdout=terminal, env=environment, check=True)
    assert b"\033[1m" in os.read(reader, 4096)


def test_too_much_ldm_data_is_warned_of(space, objects):
    data = 'char big[50000] __attribute__((section(".ldm"))) = {1};'
    line = [*objects, space.slave(data + data.replace("big[5", "less[2"), "tile.c")]
    warning = "shrink the largest: big (50000 bytes), less (20000 bytes)"
    assert warning in space.link(*line, options=["--quiet"]).stderr
    assert warning in space.swlink("report", "app").stdout
    assert space.link(*line, options=["--quiet", "--ldm-size", "128K"]).stderr == ""


def test_calls_between_the_sides_are_warned_of(space, objects):
    host = space.host(
        'long slave_leaf(long); extern "C" long on_host() { return slave_leaf(1) + 1; }', "x.cpp"
    )
    caller = assemble(space, function("stray", call("on_host", 1)), name="stray.s")
    # The filler puts the host's call far down its table of relocations.
    line = [*objects, got_filler(space, "filler"), host, caller]
    for text in (space.link(*line).stderr, space.swlink("report", "app").stdout):
        assert re.search(r"slave code calls host code.*: slave_stray -> on_host;", text)
        assert re.search(r"host code calls slave code.*: on_host -> slave_leaf\(long\);", text)
    space.link(*objects, host, caller, options=["--no-patch"])
    space.run("alpha-linux-gnu-objcopy", "--remove-relocations=*", "app")
    assert "slave_stray -> on_host" in space.report()["warnings"][0]


def test_a_slave_constructor_that_the_host_would_run_is_warned_of(space, objects):
    early = space.slave("long leaf(long); long early = leaf(1);", "early.cpp")
    assert "start-up (.init_array) -> slave__GLOBAL__sub_I" in space.link(*objects, early).stderr


def test_report_finds_the_members_after_a_damaged_header(space, objects):
    archive = bytearray(space.read(space.archive("lib.a", *["slave.o"] * 3, mode="qs")))
    archive[archive.index(b"`\n\x7fELF")] = 0
    report = space.report(space.write("lib.a", bytes(archive)))
    assert (report["got_loads"], len(report["skipped"])) == (10, 1)


def test_report_does_not_give_0_for_what_it_cannot_tell(space, objects):
    space.link(*objects)
    (warning,) = space.report("app", "--ldm-base", "0x6000000000")["warnings"]
    assert warning.startswith(".ldm is not counted") and "--ldm-base" in warning
    space.link(*objects, "-s")
    assert "stripped" in space.report()["warnings"][0]
    assert "does not decode" in space.swlink("report", "--isa=sw26010", "app", status=1).stderr


def test_patch_refuses_a_patched_file_that_is_corrupt(space, linked):
    space.swlink("patch", "app")
    binary = Binary(space / "app")
    binary.put("Q", binary.offset(binary.address("__got1")), 8)
    binary.save(space / "app")
    assert "failed its check" in space.swlink("patch", "app", "-o", "copy", status=1).stderr


def test_patch_accepts_direct_calls_without_being_told(space):
    space.link(*space.program("libm"), options=["--relax"])
    relaxed = space.read("app")
    assert "nothing to change" in space.swlink("patch", "app").stderr
    assert space.read("app") == relaxed


def test_a_program_without_loads_is_compared_with_its_original(space, objects):
    space.link(*objects, output="other")
    space.link(space.host("int main() {}"))
    assert "nothing else differs" in space.swlink("verify", "app", "--original=app").stdout
    assert "not the same link" in space.swlink("verify", "app", "--original=other", status=1).stderr
