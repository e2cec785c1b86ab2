import json
import random
import re
import struct

import pytest

from swlink.opcodes.machine import machine_for
from swlink.opcodes.store import load_model, recorded_models
from tests.support.workspace import ROOT

SW26010, PRO, ALPHA = map(machine_for, recorded_models())


@pytest.mark.parametrize(
    "path", sorted((ROOT / "isa").glob("*.table.json")), ids=lambda path: path.name
)
def test_each_row_names_its_evidence(path):
    table = json.loads(path.read_text())
    for row in table["rows"]:
        assert set() < set(row["evidence"].split()) <= table["evidence"].keys()
        assert not any(int(code, 16) & ~int(row["mask"], 16) for code in row["codes"].values())


@pytest.mark.parametrize("machine", [SW26010, PRO, ALPHA], ids=lambda machine: machine.name)
def test_a_table_agrees_with_its_model(machine):
    assert machine.contradiction(machine.model) is None
    load = machine.decoded[machine.model.ldl.encode(ra=3, rb=29, disp=-16)]
    assert (load.kind, load.result, load.base, load.displacement) == ("load", 3, 29, -16)


def test_alphas_table_agrees_with_binutils(space):
    """On the registers that each word names, and on where it branches to."""
    rng = random.Random(0)
    words = [rng.getrandbits(32) for _ in range(20000)]
    space.write("words", struct.pack(f"<{len(words)}I", *words))
    listing = space.run("alpha-linux-gnu-objdump", "-D", "-bbinary", "-malpha:ev6", "words").stdout
    names = "v0 t0 t1 t2 t3 t4 t5 t6 t7 s0 s1 s2 s3 s4 s5 fp a0 a1 a2 a3 a4 a5"
    numbers = {name: n for n, name in enumerate(f"{names} t8 t9 t10 t11 ra t12 at gp sp".split())}
    numbers.update({f"$f{n}": 32 + n for n in range(31)})
    compared = 0
    for place, operands in re.findall(r"(?m)^ *(\w+):\t.*\t[a-z][\w/]*\t(.*)", listing):
        address = int(place, 16)
        found = ALPHA.decoded[words[address // 4]]
        named = sum({1 << numbers[it] for it in re.findall(r"[$\w]+", operands) if it in numbers})
        if found.kind not in ("opaque", "nop", "halt"):
            compared += 1
            assert found.reads | found.writes == named, (found, operands)
        if found.kind in ("branch", "conditional"):
            assert operands.endswith(hex(found.target(address) % (1 << 64)))
    assert compared > 10000


def test_an_unknown_word_may_use_any_register_that_it_could_name():
    found = SW26010.decoded[0x06 << 26 | 1 << 21 | 2 << 16 | 3 << 5 | 4]
    assert (found.kind, found.reads, found.writes) == ("opaque", 0b11110, 0b11110)


def test_pros_branches_have_a_split_displacement():
    decoded = machine_for(load_model("sw26010-pro")).decoded
    assert decoded[0x10000000 | 31 << 22 | 5].target(0x100) == 0x118
    assert decoded[0x18000000 | 31 << 22 | 0x3FFFFE].target(0x100) == 0xFC
    assert decoded[0x20000000 | 3 << 22 | 0x3FFFE].target(0x100) == 0xFC
