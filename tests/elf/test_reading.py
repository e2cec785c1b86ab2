import random
import tracemalloc
from contextlib import suppress

import pytest

from swlink.cli import adviser
from swlink.elf.archive import Archive
from swlink.elf.image import Elf
from swlink.elf.relocations import read_relocations
from swlink.elf.symbols import Symbols
from swlink.link.toolchain import Toolchain
from swlink.opcodes.store import recorded_models
from swlink.program.job import Job
from swlink.report.document import document
from swlink.report.inputs import open_input
from swlink.report.report import Report
from swlink.report.style import View
from swlink.report.subjects import find_subjects
from swlink.report.text import render
from swlink.rewrite.claims import fresh_claims
from swlink.rewrite.prospects import find_prospects
from swlink.rewrite.settings import Settings
from swlink.system.errors import SwlinkError
from swlink.system.process import Runner
from swlink.verify.check import verify
from tests.support.inprocess import open_elf, open_program, patch, patchable_sunway_file
from tests.support.oracle import Binary
from tests.support.reencode import to_sunway
from tests.support.workspace import Workspace

HUGE = 1 << 60


def read_as_report_does(path, options, toolchain):
    file = open_input(path, Job(), None, lambda: toolchain.models(False))
    report = Report(file, *find_subjects([file], Job(), None), None)
    if report.study and not report.subject.joined:
        heaps = adviser.heap_amounts(report.study)
        report.prospects = find_prospects(report.study.facts, options, lambda _: heaps)
    document(report)
    render(report, View(False, True, True, True))


def header(section, field):
    return lambda binary: binary.header_offset(section) + field


def first_relocation(field):
    return lambda binary: binary.section(".rela.text1")["sh_offset"] + field


# The check that must be reached: the field's layout, its place, and its new value.
EDITS = {
    "not 64-bit": ("B", lambda _: 4, 1),
    "another architecture": ("H", lambda _: 18, 62),
    "the segment table ends past": ("Q", lambda _: 32, HUGE),
    "the section table ends past": ("H", lambda _: 60, 0xFFF0),
    "section headers have size": ("H", lambda _: 58, 1),
    "index of the section names": ("H", lambda _: 62, 999),
    "name lies outside": ("I", header(".text1", 0), 1 << 30),
    ".symtab ends past": ("Q", header(".symtab", 32), 24 * (HUGE // 24)),
    ".rela.text1 ends past": ("Q", header(".rela.text1", 32), 24 << 40),
    ".got ends past": ("Q", header(".got", 24), HUGE),
    "24-byte entries": ("Q", header(".rela.text1", 56), 0),
    "section index 999": ("I", header(".symtab", 40), 999),
    ".text1 is misaligned": ("B", header(".text1", 16), 1),
    ".text1 has no contents": ("I", header(".text1", 4), 8),
    "an offset in .rela.text1": ("Q", first_relocation(0), 8),
    "a symbol index in .rela.text1": ("I", first_relocation(12), 1 << 30),
    "half of a gp pair": ("Q", first_relocation(16), 1 << 40),
    "__got1 lies outside": ("Q", lambda binary: binary.symbol_offset("__got1") + 16, HUGE),
}


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return patchable_sunway_file(Workspace(tmp_path_factory.mktemp("reading")))


def test_pyelftools_reads_the_same(path):
    oracle, elf = Binary(path), Elf("file", memoryview(path.read_bytes()))
    assert [(it.name, it.address, it.size) for it in elf.sections] == [
        (it.name, it["sh_addr"], it["sh_size"]) for it in oracle.elf.iter_sections()
    ]
    symbols = Symbols(elf)
    assert [
        (symbols.name(n), symbols.values[n], symbols.sizes[n]) for n in range(len(symbols))
    ] == [
        (it.name, it["st_value"], it["st_size"]) for it in oracle.section(".symtab").iter_symbols()
    ]
    assert list(zip(*read_relocations(elf, elf.named(".rela.text1")))) == [
        (it["r_offset"], it["r_info_type"], it["r_info_sym"], it["r_addend"])
        for it in oracle.relocations()
    ]


def test_more_sections_than_the_header_can_count(space):
    filler = "".join(f'.section .data.{number},"aw"\n.byte 0\n' for number in range(66000))
    code = '.section .text1.f,"ax"\n.type f,@function\nf: ldq $27, g($29) !literal\n.size f, 4\n'
    (load,) = space.report(space.host(filler + code, "many.s"))["loads"]
    assert (load["function"], load["symbol"]) == ("f", "g")


@pytest.mark.parametrize("check", EDITS)
def test_a_one_field_edit_is_refused_in_little_memory(path, check):
    layout, place, value = EDITS[check]
    binary = Binary(path)
    binary.put(layout, place(binary), value)
    tracemalloc.start()
    try:
        with pytest.raises(SwlinkError, match=check):
            open_program(binary.data)
        assert tracemalloc.get_traced_memory()[1] < 2 << 20
    finally:
        tracemalloc.stop()


def test_unknown_relocation_types_are_harmless(path):
    binary = Binary(path)
    for row, relocation in enumerate(binary.relocations()):
        if relocation["r_info_type"] == 8:
            binary.put("I", first_relocation(24 * row + 8)(binary), (14, 44, 45, 999)[row % 4])
    assert not patch(binary.data).plan.left


def mutants(binary, seed, count):
    rng = random.Random(seed)
    regions = [
        (0, 64),
        (binary.elf["e_phoff"], 280),
        (binary.elf["e_shoff"], 64 * binary.elf["e_shnum"]),
    ]
    for name in (".text1", ".rela.text1", ".symtab"):
        regions.append((binary.section(name)["sh_offset"], binary.section(name)["sh_size"]))
    for _ in range(count):
        data = bytearray(binary.data)
        for _ in range(rng.randint(1, 4)):
            start, size = rng.choice(regions)
            data[start + rng.randrange(size)] = rng.choice(
                (0, 1, 4, 0x7F, 0xFF, rng.randrange(256))
            )
        yield data


@pytest.mark.parametrize("seed", range(4))
def test_mutated_files_are_handled_or_refused(path, tmp_path, seed):
    options = Settings(relax=bool(seed % 2), tables=seed > 1)
    toolchain = Toolchain(None, "sw26010", Runner(), str(tmp_path))
    to_sunway(path.with_name("slave.o"), "sw26010").save(tmp_path / "object")
    reported = 0
    for source in (path, tmp_path / "object"):
        for data in mutants(Binary(source), seed, 120):
            (tmp_path / "mutant").unlink(missing_ok=True)
            (tmp_path / "mutant").write_bytes(data)
            with suppress(SwlinkError):
                read_as_report_does(str(tmp_path / "mutant"), options, toolchain)
                reported += 1
            with suppress(SwlinkError):
                if open_elf(data).kind != "ET_REL":
                    verify(open_elf(data), recorded_models(), fresh_claims)
                    patch(data, **options._asdict())
    assert 60 < reported < 240


def test_an_archives_index_and_long_names(space, objects):
    long_name = space.write("a member with a long name.o", space.read("slave.o"))
    archive = Archive("lib.a", memoryview(space.read(space.archive("lib.a", "host.o", long_name))))
    assert [member.name for member in archive.members()] == ["host.o", long_name]
    offset = dict(archive.definitions())[b"slave__Z6kernelPv"]
    assert archive.open(archive.member_at(offset)) == (long_name, space.read("slave.o"))


def test_section_names_cannot_multiply_the_files_size(space):
    sections = "".join(f".section .s{number}\n" for number in range(2000))
    binary = Binary(space / space.host(f"{sections}.section {'n' * 100_000}\n", "names.s"))
    long_name = binary.section("n" * 100_000)["sh_name"]
    for number in range(binary.elf["e_shnum"]):
        binary.put("I", binary.elf["e_shoff"] + 64 * number, long_name)
    with pytest.raises(SwlinkError, match="section names"):
        open_program(binary.data)
