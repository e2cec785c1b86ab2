"""The advice on kernels that are lists of SW26010 words, many of them as sw5cc writes them."""

import struct

import pytest

from swlink.advice.objects import writing
from swlink.advice.study import Study
from swlink.analysis.facts import facts_of
from tests.support.inprocess import open_program
from tests.support.reencode import SUNWAY_MACHINE
from tests.support.words import (
    NOP,
    RET,
    START,
    addl,
    assembled,
    at,
    beq,
    bis,
    bne,
    br,
    dma,
    is_equal_to,
    ldbu,
    ldi,
    ldl,
    ldw,
    set_bits,
    shift_left,
    shift_right,
    stb,
    sth,
    stl,
    stw,
    subl,
    vldd,
    vstd,
)

GLOBAL_FUNCTION, CODE = 0x12, 6


def study(kernel, *callees):
    """The words are numbered through all the functions."""
    functions = [kernel, *callees]
    names, offsets = writing.strings([b"slave_f%d" % number for number in range(len(functions))])
    symbols, start = bytes(writing.SYMBOL.size), START
    for name, function in zip(offsets, functions):
        symbols += writing.SYMBOL.pack(name, GLOBAL_FUNCTION, 0, 1, start, 4 * len(function))
        start += 4 * len(function)
    words = assembled(functions)
    sections = [
        writing.Output(
            ".text1", writing.PROGBITS, struct.pack(f"<{len(words)}I", *words), CODE, START
        ),
        writing.Output(".symtab", writing.SYMTAB, symbols, link=3, info=1, entry_size=24),
        writing.Output(".strtab", writing.STRTAB, names),
    ]
    program = open_program(writing.write_elf(SUNWAY_MACHINE, sections))
    return Study(facts_of(program, ["slave_f0"]))


def framed(*body):
    """The body starts at word 1."""
    return [ldi(30, -512, 30), *body, ldi(30, 512, 30), RET]


def memory_of_last_access(*body):
    listed = {access.address: access.memory for access in study(framed(*body)).accesses}
    return listed.get(at(len(body)), "local")


BUFFER = ldi(1, 256, 30)
# The last word of each loads through $2.
POINTERS = {
    "the kernel's argument": ("main", [bis(16, 16, 2)]),
    "a pointer from main memory": ("main", [ldl(2, 8, 16)]),
    "an index into a buffer": ("local", [BUFFER, ldw(3, 0, 16), addl(1, 3, 2)]),
    "a spill beside an indexed store": (
        "main",
        [stl(16, 8, 30), BUFFER, ldw(3, 0, 16), addl(1, 3, 3), stl(30, 0, 3), ldl(2, 8, 30)],
    ),
    "a buffer that is aligned by shifts": (
        "local",
        [BUFFER, shift_right(1, 5, 1), ldi(1, 1, 1), shift_left(1, 5, 2)],
    ),
    "either, by the path": ("unknown", [bis(16, 16, 2), beq(17, 4), ldi(2, 256, 30), NOP]),
    "an element that an index may have replaced": (
        "unknown",
        [stl(16, 256, 30), BUFFER, ldw(3, 0, 16), addl(1, 3, 3), stl(30, 0, 3), ldl(2, 256, 30)],
    ),
    "a register that nothing set": ("unknown", []),
}


@pytest.mark.parametrize("name", POINTERS)
def test_where_an_access_goes(name):
    memory, body = POINTERS[name]
    assert memory_of_last_access(*body, ldl(0, 0, 2)) == memory


def test_a_frame_pointer_that_is_saved_through_a_scratch_register_survives_a_call():
    enter = [bis(31, 15, 27), ldi(30, -64, 30), ldi(15, 64, 30), stl(27, -8, 15), stl(26, -16, 15)]
    leave = [ldl(26, -16, 15), ldl(0, -8, 15), bis(31, 15, 30), bis(31, 0, 15), RET]
    advice = study([*enter, br(26, 12), stl(31, -32, 15), *leave], [RET])
    assert advice.accesses == [] and (advice.fits[0].stack.size, advice.fits[0].verdict) == (
        64,
        "fits",
    )


def test_a_variable_length_array_is_local_and_has_no_bound():
    enter = [ldi(30, -16, 30), stl(15, 8, 30), bis(30, 30, 15), ldw(1, 0, 16), subl(30, 1, 30)]
    leave = [bis(15, 15, 30), ldl(15, 8, 30), ldi(30, 16, 30), RET]
    advice = study([*enter, stl(31, 0, 30), *leave])
    assert [access.address for access in advice.accesses] == [at(3)]
    assert advice.fits[0].verdict == "may fit"


def descriptor(operation):
    """11 words: sw5cc builds it in the frame by narrow stores. $17 is the reply, $18 a buffer."""
    return [
        *(vstd(31, 64, 30), ldi(1, 128, 31), stw(1, 64, 30)),
        *(ldbu(1, 71, 30), set_bits(1, operation, 1), stb(1, 71, 30)),
        *(ldi(17, 96, 30), sth(17, 72, 30), stw(31, 96, 30), vldd(13, 64, 30), ldi(18, 256, 30)),
    ]


GET, PUT, START_IT, USE = 1, 0, dma(13, 16, 18), ldl(0, 8, 18)
READ, IS_DONE = ldw(0, 0, 17), is_equal_to(0, 1, 0)


@pytest.mark.parametrize(("operation", "direction"), [(GET, "get"), (PUT, "put")])
def test_a_descriptor_that_is_built_by_narrow_stores(operation, direction):
    (transfer,) = study(
        framed(*descriptor(operation), START_IT, READ, IS_DONE, beq(0, 13))
    ).transfers
    assert (transfer.direction, transfer.sizes) == (direction, [128])
    assert (transfer.main, transfer.local, transfer.unchecked) == ("main", "local", ["room"])


# What follows the descriptor of a get, from word 12 on; and the mistake, or how the wait stands.
WAITS = {
    "unrolled": ([START_IT, READ, IS_DONE, bne(0, 19), READ, IS_DONE, beq(0, 13), USE], "checked"),
    "missing": ([START_IT, USE, READ, IS_DONE, beq(0, 14)], "with no wait"),
    "for two": ([START_IT, READ, is_equal_to(0, 2, 0), beq(0, 13)], "never ends"),
    "with its load outside the loop": ([START_IT, READ, IS_DONE, beq(0, 14)], "can never end"),
    "with its first load above the transfer": (
        [READ, START_IT, USE, IS_DONE, bne(0, 20), READ, IS_DONE, beq(0, 17)],
        "not checked",
    ),
}


@pytest.mark.parametrize("name", WAITS)
def test_a_wait(name):
    body, expected = WAITS[name]
    (transfer,) = study(framed(*descriptor(GET), *body)).transfers
    if expected.endswith("checked"):
        assert not transfer.mistakes and ("wait" in transfer.unchecked) == (expected != "checked")
    else:
        assert expected in transfer.mistakes[0].cause
