import json

import pytest

from tests.benchmarks.loads import KERNELS
from tests.support.assembly import (
    ENTER,
    GP_PAIR,
    LEAVE,
    assemble,
    call,
    function,
    got_filler,
    kernel,
)
from tests.support.oracle import Binary
from tests.support.trace import trace
from tests.support.workspace import OUTPUT, SLAVE, SWLINK, TABLE_START, TOOLCHAIN, links_run

COLD = """
extern long shared;
__attribute__((noinline, cold, weak)) void note(long x) {{ shared += x; }}
__attribute__((noinline, cold)) static long rare(long x) {{ return x * {n} + shared; }}
__attribute__((noinline, weak)) long other{n}(long x) {{ return x + {n}; }}
long part{n}(long x) {{
  if (x == 7) {{ note(x); shared += other{n}(x); return rare(x + shared); }}
  return other{n}(x) + 1;
}}
"""
COLD_KERNEL = """
long part1(long), part2(long);
void kernel(void *out) { long *r = (long *)out; r[0] = part1(7); r[1] = part2(7); r[2] = part2(1); }
"""


def ldm_data(size, section=".ldm", alignment=8):
    return f'char tile[{size}] __attribute__((section("{section}"), aligned({alignment}))) = {{1}};'


def test_one_line_says_what_was_done(space, objects):
    done = space.check(*objects)
    assert done.stderr == (
        "swlink: app: 1 alias, 5 GOT loads patched, 0 left, 32 LDM bytes; "
        "other main-memory loads may remain: see `swlink report`\n"
    )
    assert done.stdout == ""
    assert space.link(*objects, options=["--quiet"]).stderr == ""


def test_the_program_really_reads_the_table(space, objects):
    space.link(*objects)
    binary = Binary(space / "app")
    table = binary.offset(binary.address("__got1"))
    slots = [binary.get("Q", table + 8 * slot) for slot in range(4)]
    assert len(set(slots)) == 4
    leaf = slots.index(binary.address("slave__Z4leafl"))
    binary.put("Q", table + 8 * leaf, binary.address("slave__Z5twicel"))
    binary.save(space / "app")
    assert space.execute().startswith("33 ")


def test_only_the_loads_the_table_and_the_build_id_change(space, objects):
    space.link(*objects, options=["--keep-temps"])
    before, after = Binary(next(space.path.glob(".swlink-*/unpatched"))), Binary(space / "app")
    allowed = {before.offset(site) + byte for site in before.sites() for byte in range(4)}
    for name in (".ldm", ".note.gnu.build-id"):
        section = before.section(name)
        allowed.update(range(section["sh_offset"], section["sh_offset"] + section["sh_size"]))
    # The record follows the old end of the file, so e_shoff and e_shnum change.
    allowed.update([*range(40, 48), 60, 61])
    pairs = enumerate(zip(before.data, after.data[: len(before.data)], strict=True))
    assert set() < {offset for offset, (old, new) in pairs if old != new} <= allowed


@pytest.mark.parametrize("name", KERNELS)
def test_real_kernels_execute_no_got_load(space, name):
    line = space.program(name, KERNELS[name])
    for options in ([], ["--relax", "--tables"]):
        space.check(*line, options=options)
        assert Binary(space / "app").got_loads() == []
    ran = trace(space, "unpatched", most_steps=50_000)
    assert ran.got and space.report()["kernels"][0]["stack_at_least"] >= ran.deepest_stack


def test_small_values_need_no_table(space, objects):
    body = """
        ldl $1, missing($29) !literal; ldi $1, 5($1); stl $1, 0($9)
        ldl $1, second($29) !gotdtprel; stl $1, 8($9)
        ldl $1, second($29) !gottprel; stl $1, 16($9)
        ldl $1, missing-8($29) !literal; stl $1, 24($9)
    """
    data = '.weak missing; .section .tdata,"awT"; .quad 0; .globl second; second: .quad 0'
    space.check("host.o", assemble(space, kernel(body), data))
    assert space.report()["patched"] == {"slot": 0, "constant": 4, "direct": 0}
    assert Binary(space / "app").symbol("__got1") is None


def test_a_value_just_past_16_bits_is_no_constant(space, objects):
    values = (32767, -32768, 32768, -32769)
    body = "".join(
        f"ldl $1, missing{value:+}($29) !literal; stl $1, {8 * place}($9);"
        for place, value in enumerate(values)
    )
    space.check("host.o", assemble(space, kernel(body), ".weak missing"))
    assert space.execute().startswith("32767 -32768 32768 -32769 ")
    assert space.report()["patched"] == {"slot": 2, "constant": 2, "direct": 0}


def test_small_data_and_a_copy_of_gp(space, objects):
    body = """
        ldl $1, small($29) !gprel; ldi $1, 1($1); stl $1, small($29) !gprel
        ldl $1, small($29) !gprel; stl $1, 0($9)
        bis $29, $29, $2; ldl $1, shared($2) !literal; ldl $1, 0($1); stl $1, 8($9)
    """
    space.check("host.o", assemble(space, kernel(body), ".section .sdata; small: .quad 40"))
    assert space.execute().startswith("41 7 ")
    assert space.report()["patched"]["slot"] == 1


@pytest.mark.parametrize("options", [[], ["--relax"]], ids=["default", "relax"])
def test_several_gots_with_static_functions_and_cold_parts(space, objects, options):
    flags = ["-O2", "-freorder-blocks-and-partition"]
    first, second = (space.slave(COLD.format(n=n), f"part{n}.cpp", flags) for n in (1, 2))
    fillers = [got_filler(space, name) for name in ("one", "two")]
    line = [first, *fillers, second, space.slave(COLD_KERNEL), "host.o"]
    space.check(*line, options=["--strict", *options])
    binary = Binary(space / "app")
    assert binary.section(".got")["sh_size"] > 0x20000
    assert binary.symbol("slave__Z5part2l.cold")


def test_a_function_without_a_gp_pair_takes_its_callers(space, objects):
    helper = function(
        "helper", "ldl $1, own($29) !literal; ldl $0, 0($1); ret $31, ($26), 1", False
    )
    slave = assemble(
        space, helper, kernel("bsr $26, helper; stl $0, 0($9)"), ".data; .quad 1; own: .quad 77"
    )
    other = space.slave(SLAVE.replace("kernel", "unused"), "other.cpp")
    space.check(other, got_filler(space, "filler"), slave, "host.o", options=["--strict"])
    assert space.execute().startswith("77 ")


def test_a_load_whose_gp_is_unproved_is_left(space, objects):
    unsized = "helper: ldl $1, own($29) !literal; ldl $0, 0($1); ret $31, ($26), 1"
    slave = assemble(
        space, unsized, kernel("bsr $26, helper; stl $0, 0($9)"), ".data; own: .quad 7"
    )
    line = [got_filler(space, "filler"), slave, "host.o"]
    assert "1 left (its gp cannot be proved)" in space.check(*line).stderr
    assert "in helper" in space.link(*line, options=["--strict"], status=1).stderr
    assert not (space / "app").exists()


@pytest.mark.parametrize("branch", ["bsr $26, slave_leaf !samegp", "bsr $26, slave_leaf"])
def test_gp_does_not_cross_a_leaf_that_two_gots_share(space, objects, branch):
    body = f"{ENTER} ldl $1, own($29) !literal; ldl $1, 0($1); stl $1, 0($9); {branch}; {LEAVE}"
    other = function("other", GP_PAIR.format(1) + body)
    own_gp = "br $29, 1f; 1: " + GP_PAIR.format(1).replace("$27", "$29")
    leaf = function("slave_leaf", "ret $31, ($26), 1; .usepv slave_leaf, no; .hidden slave_leaf")
    line = [
        "host.o",
        got_filler(space, "one"),
        assemble(space, other, ".data; own: .quad 111", name="other.s"),
        got_filler(space, "two"),
        assemble(space, function("slave__Z6kernelPv", own_gp + body), ".data; own: .quad 222"),
        assemble(space, leaf, name="leaf.s"),
    ]
    assert "1 left (its gp cannot be proved)" in space.check(*line).stderr
    assert space.execute().startswith("222 ")
    # As a linker does that makes hidden symbols local.
    space.run("alpha-linux-gnu-objcopy", "--localize-hidden", "app")
    assert [load["value"] for load in space.report()["loads"]] == [None]


def test_a_displaced_gp_pair_is_not_taken_for_gp(space, objects):
    """As sw5cc emits it: away from the return address, with the distance folded in."""
    body = f"""
        {ENTER} bsr $26, leaf; ldi $2, 1($31); ldi $2, 1($2)
        ldih $29, 0($26) !gpdisp!7; ldi $2, 1($2); ldi $29, 8($29) !gpdisp!7
        ldl $1, first($29) !literal; ldl $3, second($29) !literal; ldl $0, 0($1); {LEAVE}
    """
    slave = assemble(
        space,
        function("leaf", "ret $31, ($26), 1", False),
        function("moved", body),
        kernel(call("moved", 1) + "stl $0, 0($9)"),
        ".data; first: .quad 11; second: .quad 22",
    )
    for line in ([slave, "host.o"], [got_filler(space, "filler"), slave, "host.o"]):
        space.check(*line)
        assert space.execute().startswith("11 ")


def test_the_table_comes_before_a_large_ldm_section(space, objects):
    tile = space.slave(ldm_data(60000), "tile.c")
    space.check(tile, *objects, options=["--strict"])
    assert Binary(space / "app").address("__got1") == 0x5000004000 + TABLE_START


def test_an_image_that_starts_late_is_not_taken_for_the_ldm(space, objects):
    done = space.link(*objects, "-Wl,--section-start=.ldm=0x5000008040")
    assert "renamed only" in done.stderr and "pass --ldm-base 0x5000008000" in done.stderr


def test_loads_past_the_reach_stay(space, objects):
    early = space.slave(ldm_data(0x8000 - TABLE_START - 16, ".ldm_fix"), "early.c")
    done = space.check(*objects, early)
    assert "(out of reach" in done.stderr and " 16 LDM bytes" in done.stderr


def test_a_table_sorted_out_of_reach_is_dropped(space, objects):
    tile = space.slave(ldm_data(40000, alignment=64), "tile.c")
    done = space.check(*objects, tile, "-Wl,--sort-section=alignment")
    assert "(out of reach" in done.stderr and " 0 LDM bytes" in done.stderr


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ({"driver": "sw5cc"}, "as in an sw5cc link"),
        ({"options": ["--ldm-base", "0x6000000000"]}, "but the base is 0x6000000000"),
    ],
    ids=["sw5cc", "another base"],
)
def test_a_table_outside_the_ldm_means_renaming_only(space, objects, settings, reason):
    done = space.check(*objects, **settings)
    assert "renamed only" in done.stderr and reason in done.stderr
    assert done.stderr.count("\n") == 1
    assert space.read("app") == space.read("unpatched")


@pytest.mark.parametrize("kind", ["-mdynamic", "-shared"])
def test_dynamic_links_are_only_renamed(space, kind):
    host = space.host(flags=["-O2", "-fPIC"])
    slave = space.slave("extern long shared; void kernel(void *out) { *(long *)out = shared; }")
    done = space.link(host, slave, kind)
    assert "1 alias, renamed only" in done.stderr and "dynamic link" in done.stderr
    assert Binary(space / "app").got_loads()


def test_a_table_of_the_users_own_is_used(space, objects):
    space.swlink("reserve", "--slots", "2")
    done = space.check("got1.o", *objects, "-Wl,--gc-sections")
    assert "(the table is full), 16 LDM bytes" in done.stderr


def test_a_saved_model_replaces_the_probe(space, objects):
    assert "ldl   a4000000  ra[25:21] rb[20:16]" in space.swlink("probe", "-o", "m.json").stdout
    assert json.loads(space.read("m.json"))["format"] == 1
    done = space.check(*objects, options=["-v", "--strict", "--isa", "m.json"])
    assert "probe.s" not in done.stderr


def test_a_model_that_does_not_fit_is_refused(space, objects):
    space.swlink("probe", "-o", "m.json")
    swapped = space.read("m.json").replace(b'"ra"', b'"x"').replace(b'"rb"', b'"ra"')
    swapped = json.loads(swapped.replace(b'"x"', b'"rb"'))
    swapped["instructions"] = {
        name: swapped["instructions"][name] for name in ("ldl", "ldi", "ldih")
    }
    space.write("m.json", json.dumps(swapped))
    for isa in ("sw26010", "m.json"):
        assert "does not decode" in space.link(*objects, options=["--isa", isa], status=1).stderr


def test_a_driver_that_refuses_slave_code(space, objects):
    driver = space.script(
        "mpiswg++", f'case "$*" in *-mslave*) exit 1;; esac; exec {TOOLCHAIN}/sw5g++ "$@"'
    )
    bare = {"PATH": "/usr/bin:/bin"}
    assert "pass --slave-cc" in space.link(*objects, driver=driver, env=bare).stderr
    assert space.execute() == OUTPUT
    named = ["--strict", "--slave-cc", TOOLCHAIN / "sw5gcc"]
    (space / "app").unlink()
    assert links_run(space.link(*objects, driver=driver, env=bare, options=["-v", *named])) == 2
    space.link(*objects, driver=driver, options=["--strict"])
    space.link(*objects, driver=TOOLCHAIN / "sw5g++", env=bare, options=["--strict"])
    assert (
        "no such program" in space.run(*SWLINK, "--slave-cc=no", driver, *objects, status=1).stderr
    )
