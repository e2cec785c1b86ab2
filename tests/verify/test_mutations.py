"""Damage to a patched file must be seen."""

import random

import pytest

from swlink.analysis.loads import DISAGREES
from swlink.elf.record import read_record, undo
from swlink.opcodes.machine import machine_for
from swlink.opcodes.store import recorded_models
from swlink.rewrite.claims import fresh_claims
from swlink.system.errors import SwlinkError
from swlink.verify.check import verify
from swlink.verify.second_reader import lief_violations
from swlink.verify.words import Words, pick_machine
from tests.support.inprocess import open_elf, patch, patchable_sunway_file
from tests.support.oracle import Binary
from tests.support.workspace import Workspace


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return patchable_sunway_file(Workspace(tmp_path_factory.mktemp("verify")))


@pytest.fixture(params=[False, True], ids=["default", "relax"])
def patched(request, path):
    """The patched bytes, and every fifth bit of the patched words and the table."""
    plan, data, _, _ = patch(path.read_bytes(), relax=request.param)
    binary = Binary(path)
    assert not plan.left and len(plan.edits) >= 6
    # Not those that turn the no-op into another one.
    bits = [
        (binary.offset(address), bit)
        for address, word in plan.edits.items()
        for bit in range(32)
        if machine_for(recorded_models()[0]).decoded[word ^ 1 << bit].kind != "nop"
    ]
    bits += [(binary.offset(binary.address("__got1")), bit) for bit in range(8 * 64)]
    return data, bits[::5]


def findings(data, original=None):
    try:
        verdict = verify(
            open_elf(data), recorded_models(), fresh_claims, None, original and open_elf(original)
        )
    except SwlinkError as error:
        return [str(error)]
    return verdict.wrong + verdict.doubts


def flipped(data, offset, bit):
    copy = bytearray(data)
    copy[offset + bit // 8] ^= 1 << bit % 8
    return copy


def without_record(data, original):
    """As the first release wrote it."""
    return bytearray(original[:64] + data[64 : len(original)])


def test_with_the_record_every_flipped_bit_is_caught(patched):
    data, bits = patched
    assert findings(data) == []
    assert [place for place in bits if not findings(flipped(data, *place))] == []


def test_with_the_original_no_digest_is_needed(path, patched):
    original = path.read_bytes()
    data = without_record(patched[0], original)
    assert findings(data, original) == []
    missed = [place for place in patched[1] if not findings(flipped(data, *place), original)]
    assert missed == []


def test_without_either_only_what_the_patch_erased_can_hide(path, patched):
    """A destination register that no call confirms, or one static function for another."""
    data, binary = without_record(patched[0], path.read_bytes()), Binary(path)
    assert findings(data) == []
    statics = {it["st_value"] for it in binary.section(".symtab").iter_symbols() if it.name}
    table = binary.offset(binary.address("__got1"))
    missed = [place for place in patched[1] if not findings(flipped(data, *place))]
    for offset, bit in missed:
        slot = offset + bit // 64 * 8
        value = int.from_bytes(flipped(data, offset, bit)[slot : slot + 8], "little")
        assert value in statics if offset == table else bit < 26
    assert len(missed) < len(patched[1]) / 20


def test_any_other_change_is_caught(path, patched):
    data, original, rng = patched[0], path.read_bytes(), random.Random(0)
    code, build_id = Binary(path).section(".text1"), range(*open_elf(original).build_id())
    for offset in rng.sample(range(code["sh_offset"], code["sh_offset"] + code["sh_size"]), 50):
        assert findings(flipped(data, offset, rng.randrange(8)))
    for offset in rng.sample(range(Binary(path).elf["e_shoff"]), 50):
        assert offset in build_id or findings(flipped(data, offset, rng.randrange(8)), original)


def test_undoing_gives_the_original(path, patched):
    elf = open_elf(patched[0])
    restored, is_exact = undo(elf, read_record(elf))
    assert is_exact and restored.data == path.read_bytes()


def test_segments_that_map_other_bytes_are_caught_by_both_readers(path):
    binary = Binary(path)
    assert lief_violations(open_elf(binary.data)) == []
    headers = binary.elf["e_phoff"]
    for number, segment in enumerate(binary.elf.iter_segments()):
        if segment["p_vaddr"] == 0x5000004040:
            binary.put("Q", headers + 56 * number + 8, segment["p_offset"] + 8)
    assert "do not map .got" in " ".join(findings(binary.data))
    assert "address of .got" in " ".join(lief_violations(open_elf(binary.data)))


def test_a_got_entry_that_disagrees_with_its_symbol_is_left(path):
    binary = Binary(path)
    binary.put("Q", binary.symbol_offset("shared") + 8, binary.address("shared") + 8)
    assert list(patch(binary.data).plan.left.values()) == [DISAGREES]


def test_one_corrupt_word_does_not_hide_the_instruction_table(path, tmp_path):
    binary = Binary(path)
    first_load = min(Words(open_elf(path.read_bytes())).loads)
    binary.put("I", binary.offset(first_load), 0)
    binary.save(tmp_path / "corrupt")
    code = Words(open_elf((tmp_path / "corrupt").read_bytes()))
    for models in (recorded_models(), recorded_models()[::-1]):
        assert pick_machine(code, models).name == "sw26010"
