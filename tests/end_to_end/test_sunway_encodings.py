import sys

import pytest

from tests.support.assembly import assemble, call, function, kernel
from tests.support.oracle import Binary
from tests.support.reencode import ENCODINGS, back_to_alpha, to_sunway
from tests.support.workspace import ROOT

NO_TOOLCHAIN = {"PATH": "/usr/bin:/bin"}
# The stand-in cannot run programs at Pro's own base.
BASE = ["--ldm-base", "0x5000004000"]


def patch_and_run(space, isa, *options):
    to_sunway(space / "app", isa).save(space / "sunway")
    space.swlink("patch", *BASE, "--strict", *options, "sunway", "-o", "patched", env=NO_TOOLCHAIN)
    for original in ([], ["--original", "sunway"]):
        space.swlink("verify", *BASE, "patched", *original, env=NO_TOOLCHAIN)
    back_to_alpha(space / "patched", space / "app", isa).save(space / "back")
    assert Binary(space / "back").got_loads() == []
    assert space.execute("back") == space.execute("app")
    return space.report("patched", *BASE)


@pytest.mark.parametrize("options", [[], ["--relax", "--tables"]], ids=["default", "all"])
@pytest.mark.parametrize("isa", ENCODINGS)
def test_libm_in_a_real_encoding(space, isa, options):
    space.link_for_patch(*space.program("libm"), slots=2000)
    report = patch_and_run(space, isa, *options)
    assert (report["isa"], report["got_loads"]) == (isa, 0)
    assert (report["patched"]["direct"] > 50) == (isa == "sw26010" and bool(options))
    assert report["with_tables"]["applied"] == (isa == "sw26010" and bool(options))


@pytest.mark.parametrize("isa", ENCODINGS)
def test_displaced_pairs_with_and_without_relocations(space, objects, isa):
    body = """
        bsr $26, leaf; ldi $2, 1($31); ldih $29, 0($26) !gpdisp!7; ldi $2, 1($2)
        ldi $29, 4($29) !gpdisp!7; ldl $1, own($29) !literal; ldl $1, 0($1); stl $1, 0($9)
    """
    leaf = function("leaf", "ret $31, ($26), 1")
    slave = assemble(space, leaf, kernel(body), ".data; .quad 0; own: .quad 31")
    space.link_for_patch("host.o", slave)
    patch_and_run(space, isa)
    space.run("alpha-linux-gnu-objcopy", "--remove-relocations=*", "app", "no-q")
    to_sunway(space / "no-q", isa).save(space / "no-q")
    report = space.report("no-q")
    assert report["isa"] == isa
    assert [load["value"] for load in report["loads"]] == [Binary(space / "app").address("own")]


@pytest.mark.parametrize("isa", ENCODINGS)
@pytest.mark.parametrize("use", ["ldi", "ldl"])
@pytest.mark.parametrize("base", [0x5000004000, 0x5000003000, 0x4FFFF04000])
def test_relocations_42_and_43_show_the_base(space, objects, isa, use, base):
    unused = function("unused", f"ldih $1, v($31) !gprelhigh; {use} $1, v($1) !gprellow")
    leaf = function("leaf", "ret $31, ($26), 1")
    variable = '.section .ldm,"aw"; .align 3; .globl v; v: .quad 0'
    space.link_for_patch("host.o", assemble(space, kernel(call("leaf", 1)), leaf, unused, variable))
    binary = Binary(space / "app")
    address = binary.address("v") - base
    for row, relocation in enumerate(binary.relocations()):
        if relocation["r_info_type"] in (17, 18):
            is_high = relocation["r_info_type"] == 17
            binary.put("I", binary.section(".rela.text1")["sh_offset"] + 24 * row + 8, 43 - is_high)
            half = (address + 0x8000) >> 16 if is_high else address & 0xFFFF
            binary.put("H", binary.offset(relocation["r_offset"]), half)
    binary.save(space / "app")
    if base == 0x5000004000:
        assert patch_and_run(space, isa)["patched"]["slot"] == 1
    else:
        to_sunway(space / "app", isa).save(space / "sunway")
        assert (
            f"pass --ldm-base {base:#x}" in space.swlink("patch", *BASE, "sunway", status=1).stderr
        )


def test_the_wrapper_patches_pro_only_when_asked(space, objects):
    convert = f"PYTHONPATH='{ROOT}' '{sys.executable}' -m tests.support.reencode sw26010-pro"
    driver = space.script("swg++", f'sw5g++ "$@" || exit; for last; do :; done; {convert} "$last"')
    done = space.link(*objects, driver=driver)
    assert "renamed only" in done.stderr and "--patch" in done.stderr
    done = space.link(*objects, driver=driver, options=["--patch"])
    assert "the base is 0x500000004000" in done.stderr
    space.link(*objects, driver=driver, options=["--patch", "--strict", *BASE])
    assert space.report("app", *BASE)["patched"]["slot"] == 5
