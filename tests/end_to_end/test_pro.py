"""SW26010-Pro objects, written word by word."""

from tests.support.oracle import Binary
from tests.support.reencode import SUNWAY_MACHINE

PRO, RET = ["--isa", "sw26010-pro"], 0x07DA6001


def ldi(result, number, base):
    return 0xE0000000 | result << 22 | base << 16 | number & 0xFFFF


def dma(main, local):
    return 0x0800B000 | main << 16 | local << 6


def pro_object(space, *body, data=""):
    words = ", ".join(map(hex, [ldi(30, -192, 30), *body, ldi(30, 192, 30), RET]))
    text = f""".section .text1,"ax"; .globl slave_go; .type slave_go,@function
    slave_go: .long {words}; .size slave_go, .-slave_go; {data}\n"""
    binary = Binary(space / space.host(text, "go.s", []))
    binary.put("H", 18, SUNWAY_MACHINE)
    binary.save(space / "go.o")
    return "go.o"


def test_a_frame_and_an_inline_transfer(space):
    report = space.report(pro_object(space, ldi(1, 64, 30), dma(16, 1)), *PRO)
    assert [(it["frame_bytes"], it["variable_frame"]) for it in report["functions"]] == [
        (192, False)
    ]
    assert [(it["main_end"], it["ldm_end"]) for it in report["transfers"]] == [("main", "local")]
    space.swlink("check", *PRO, "go.o")
    pro_object(space, ldi(1, 64, 30), dma(1, 16))
    assert "swapped" in space.swlink("check", *PRO, "go.o", status=1).stdout


def test_the_cache_and_the_shared_part_take_from_the_capacity(space):
    pro_object(space, data='.section .ldm_share,"aw"; .skip 20000')

    def kibibytes(*options):
        return space.report("go.o", *PRO, *options)["ldm"]["capacity"] >> 10

    assert kibibytes() == 256 - 32 - 32
    assert kibibytes("--cache-size", 128, "--ldm-share-size", 4) == 256 - 128 - 4
    space.swlink("check", *PRO, "--ldm-share-size", 0, "go.o", status=1)
