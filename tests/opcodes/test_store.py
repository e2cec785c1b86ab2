import json

import pytest

from swlink.opcodes.machine import machine_for
from swlink.opcodes.store import RECORDED, load_model, model_text
from swlink.system.errors import SwlinkError
from tests.support.workspace import ROOT

# Words from real binaries.
WORDS = [
    ("ldl $27, 0($29)", 0x8F7D0000, 0xC6DD0004),
    ("ldl $0, 0($31)", 0x8C1F0000, 0xC01F0004),
    ("ldih $29, 0($27)", 0xFFBB0000, 0xF75B0000),
    ("ldi $29, 0($29)", 0xFBBD0000, 0xE75D0000),
    ("ldi $30, -128($30)", 0xFBDEFF80, 0xE79EFF80),
    ("ret $31, ($26)", 0x0FFA0001, 0x07DA6001),
    ("nop", 0x43FF15DF, 0x47DF4E1F),
]
# A file of format 1, which every later release must read.
FORMAT_1 = """{"format": 1, "name": "probed", "instructions": {
  "ldl": {"opcode": "0xa4000000", "ra": [21, 5, 1], "rb": [16, 5, 1], "disp": [3, 13, 8]},
  "ldi": {"opcode": "0x20000000", "ra": [21, 5, 1], "rb": [16, 5, 1], "disp": [0, 16, 1]},
  "ldih": {"opcode": "0x24000000", "ra": [21, 5, 1], "rb": [16, 5, 1], "disp": [0, 16, 1]}}}"""


@pytest.mark.parametrize(("text", "sw26010", "pro"), WORDS)
def test_the_recorded_models_read_real_words(text, sw26010, pro):
    assert machine_for(load_model("sw26010")).disassemble(sw26010, 0) == text
    assert machine_for(load_model("sw26010-pro")).disassemble(pro, 0) == text


def test_sw26010s_control_flow():
    model = machine_for(load_model("sw26010"))
    assert model.disassemble(0x0F5BB5EB, 0) == "call $26, ($27)"
    assert model.disassemble(0x13400000, 0x100) == "br $26, 0x104"
    assert model.decoded[0xC01FFFDA].target(0x124) == 0x90


def test_pros_store_is_not_its_load():
    assert machine_for(load_model("sw26010-pro")).decoded[0xC69E0005].kind != "load"


@pytest.mark.parametrize("name", RECORDED)
def test_a_model_is_saved_as_it_was_read(name):
    assert model_text(load_model(name)) == (ROOT / "isa" / f"{name}.json").read_text()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_format_1(tmp_path, encoding):
    (tmp_path / "model").write_bytes(FORMAT_1.replace("\n", "\r\n").encode(encoding))
    assert (
        machine_for(load_model(str(tmp_path / "model"))).disassemble(0xA77D8010, 0)
        == "ldl $27, -32752($29)"
    )


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "not an opcode model"),
        ("[]", "not an opcode model"),
        (json.dumps({"format": 2}), "upgrade swlink"),
        (FORMAT_1.replace('"ldih"', '"other"'), "ldih"),
        (FORMAT_1.replace("[3, 13, 8]", "[3, 14, 8]"), "overlaps"),
        (FORMAT_1.replace("[3, 13, 8]", "[3, 99, 8]"), "bad field"),
        (FORMAT_1.replace("[3, 13, 8]", "[3, 5, 8]"), "16-bit"),
        (FORMAT_1.replace("0x24000000", "0x20000000"), "share an opcode"),
    ],
    ids="empty, a list, a later format, no ldih, overlap, too wide, too narrow, twins".split(", "),
)
def test_bad_model_files(tmp_path, text, cause):
    (tmp_path / "model").write_text(text)
    with pytest.raises(SwlinkError, match=cause):
        load_model(str(tmp_path / "model"))
