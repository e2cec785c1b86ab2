import random

import pytest
from swlink.rewrite.loads import DISAGREES, find_loads
from swlink.rewrite.second_reader import lief_violations
from swlink.rewrite.verify import Original, verify

from swlink.rewrite import pipeline
from swlink.rewrite.settings import Settings
from swlink.system.errors import SwlinkError
from tests.support.inprocess import open_program, patchable_sunway_file
from tests.support.oracle import Binary
from tests.support.workspace import Workspace


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return patchable_sunway_file(Workspace(tmp_path_factory.mktemp("verify")))


@pytest.fixture(params=[False, True], ids=["default", "relax"])
def patched(request, path):
    """The original, the patched bytes, and the file offsets of the patched words and the table."""
    options = Settings(relax=request.param)
    found = pipeline.survey(open_program(path.read_bytes()), options)
    result = pipeline.rewrite(found, options)
    binary = Binary(path)
    words = [binary.offset(address) for address in result.plan.edits]
    table = binary.offset(binary.address("__got1"))
    assert not result.plan.left and len(words) >= 6
    return Original(found.program, found.loads), result.data, words, range(table, table + 64)


def violations(data, original=None):
    program = open_program(data)
    return verify(program, program.model, original).violations


def flipped(data, offset, bit):
    copy = bytearray(data)
    copy[offset + bit // 8] ^= 1 << bit % 8
    return copy


def test_with_the_original_every_flipped_bit_is_caught(patched):
    original, data, words, table = patched
    assert violations(data, original) == []
    places = [(word, bit) for word in words for bit in range(32)]
    places += [(table.start, bit) for bit in range(8 * len(table))]
    assert [place for place in places if not violations(flipped(data, *place), original)] == []


def test_alone_only_what_the_patch_erased_can_hide(patched):
    """A destination register that no call confirms, or one static function for another."""
    original, data, words, table = patched
    program = original.program
    assert violations(data) == []
    code = program.code.sections[0]
    sites = {site.address - code.address + code.offset: site for site in program.code.sites}
    statics = {load.value for load in original.loads if program.named_value(load.site) is None}
    for offset, bit in [(word, bit) for word in words for bit in range(32)] + [
        (table.start, bit) for bit in range(8 * len(table))
    ]:
        mutant = flipped(data, offset, bit)
        if not violations(mutant):
            is_free_register = offset in sites and not sites[offset].calls and 21 <= bit < 26
            values = [load.value for load in find_loads(open_program(mutant))]
            changed = [
                (old.value, new) for old, new in zip(original.loads, values) if old.value != new
            ]
            assert is_free_register or (changed and all(old in statics for old, _ in changed))


def test_any_other_change_is_caught(patched):
    original, data, _, _ = patched
    rng = random.Random(0)
    code = original.program.code.sections[0]
    build_id = range(*original.program.elf.build_id())
    anywhere = [rng.randrange(len(data)) for _ in range(100)]
    for offset in anywhere + rng.sample(range(code.offset, code.offset + code.size), 100):
        mutant = original.program.rewritten(data)
        mutant.elf.data = memoryview(flipped(data, offset, rng.randrange(8)))
        mutant.code = mutant.code.rewritten(mutant.elf)
        assert offset in build_id or verify(mutant, mutant.model, original).violations


def test_segments_that_map_other_bytes_are_caught_by_both_readers(path):
    binary = Binary(path)
    assert lief_violations(open_program(binary.data)) == []
    headers = binary.elf["e_phoff"]
    for number, segment in enumerate(binary.elf.iter_segments()):
        if segment["p_vaddr"] == 0x5000004040:
            binary.put("Q", headers + 56 * number + 8, segment["p_offset"] + 8)
    assert "do not map .got" in " ".join(violations(binary.data))
    assert "address of .got" in " ".join(lief_violations(open_program(binary.data)))


def test_a_wrong_plan_is_never_written(path, monkeypatch):
    def mislaid(*arguments, make_plan=pipeline.make_plan):
        plan = make_plan(*arguments)
        return plan._replace(table={**plan.table, 0: plan.table[1]})

    monkeypatch.setattr(pipeline, "make_plan", mislaid)
    with pytest.raises(SwlinkError, match="failed its check"):
        pipeline.rewrite(pipeline.survey(open_program(path.read_bytes()), Settings()), Settings())


def test_a_got_entry_that_disagrees_with_its_symbol_is_left(path):
    binary = Binary(path)
    binary.put("Q", binary.symbol_offset("shared") + 8, binary.address("shared") + 8)
    found = pipeline.survey(open_program(binary.data), Settings())
    assert [reason for _, reason in pipeline.rewrite(found, Settings()).plan.left] == [DISAGREES]
