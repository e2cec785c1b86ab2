"""What registers hold, and what becomes of an address."""

import pytest

from swlink.analysis import escapes as uses
from swlink.analysis import values
from tests.support.words import (
    NOP,
    RET,
    TABLE,
    UNKNOWN,
    addl,
    analyse,
    at,
    beq,
    bis,
    br,
    cmpeq,
    ldi,
    ldih,
    ldl,
    mask,
    seleq,
    state_before,
    stl,
    stw,
    subl,
)

FORM, FRAME, SPILL, RELOAD = ldl(1, 0, 29), ldi(30, -32, 30), stl(1, 8, 30), ldl(2, 8, 30)


def test_constants_and_stack_offsets():
    code = [ldih(1, 1, 31), ldi(1, -16, 1), subl(30, 1, 30), ldi(2, 8, 30), RET]
    state = state_before(analyse(code), 4)
    assert state[1].number == 65520
    assert (state[30], state[2]) == ((values.FRAME, -65520), (values.FRAME, -65512))


# What follows the load of the table's address into $1, and what $2 is then known to hold.
ADDRESSES = {
    "with an offset": ([ldi(2, 16, 1)], TABLE + 16),
    "with an index": ([addl(1, 16, 2)], None),
    "changed on one path": ([bis(1, 1, 2), beq(16, 4), ldi(2, 8, 2), NOP], None),
    "selected": ([seleq(16, 17, 2, t=1)], None),
    "after an unknown word": ([bis(1, 1, 2), UNKNOWN | 2], None),
    # Only the advice trusts a spill, since no edit may rest on that.
    "reloaded": ([FRAME, SPILL, ldi(1, 0, 31), RELOAD], None),
    "reloaded after a narrow store": ([FRAME, SPILL, stw(31, 12, 30), RELOAD], None),
    "reloaded after an indexed store": (
        [FRAME, SPILL, addl(30, 16, 3), stl(31, 0, 3), RELOAD],
        None,
    ),
    "reloaded from a frame that others see": ([FRAME, stl(30, 0, 16), SPILL, RELOAD], None),
}


@pytest.mark.parametrize("name", ADDRESSES)
def test_an_address_in_register_2(name):
    code, expected = ADDRESSES[name]
    routines = analyse([FORM, *code, RET], tables=[0])
    assert state_before(routines, len(code) + 1)[2].number == expected


@pytest.mark.parametrize(
    "callee",
    [
        pytest.param(NOP, id="a plain callee"),
        pytest.param(stl(26, 0, 16), id="setjmp"),
        pytest.param(stl(31, 8, 9), id="one that uses the caller's pointer"),
        pytest.param(stl(31, 8, 30), id="one that writes its stack argument"),
    ],
)
def test_no_slot_is_trusted_over_a_call(callee):
    saves = [stl(26, 0, 30), stl(9, 16, 30)]
    code = [FORM, FRAME, *saves, SPILL, bis(30, 30, 9), br(26, 9), RELOAD, RET]
    assert state_before(analyse(code, [callee, RET], tables=[0]), 8)[2].number is None


@pytest.mark.parametrize(
    ("other", "expected"),
    [
        pytest.param([ldi(9, 1, 31), br(26, 0)], TABLE, id="overwritten, with no return"),
        pytest.param([stl(9, 8, 30), br(26, 0)], TABLE, id="saved, with no return"),
        pytest.param([ldi(9, 1, 31), RET], None, id="set for the caller"),
        pytest.param([stl(9, 8, 30), RET], None, id="copied to a local"),
        pytest.param([stl(9, 0, 16)], None, id="read"),
    ],
)
def test_a_kept_register_that_another_function_does_not_save(other, expected):
    code = [FORM, FRAME, stl(9, 16, 30), bis(1, 1, 9), br(26, 6), RET]
    assert state_before(analyse(code, [RET], other, tables=[0]), 5)[9].number == expected


# What follows the load of the address into $1; a callee, at word 8; and the escape.
USES = {
    "indexed": ([addl(1, 16, 2), ldl(0, 8, 2)], [], None),
    "spilled": ([FRAME, SPILL, RELOAD, ldl(0, 0, 2)], [], uses.STORED),
    "its own difference": ([addl(1, 16, 2), subl(2, 1, 0)], [], None),
    "an argument that is not read": ([bis(1, 1, 16), br(26, 8)], [ldi(16, 0, 31)], None),
    "an argument": ([bis(1, 1, 16), br(26, 8)], [ldl(0, 0, 16)], uses.PASSED),
    "stored": ([stl(1, 0, 16)], [], uses.STORED),
    "returned": ([bis(1, 1, 0)], [], uses.RETURNED),
    "compared": ([cmpeq(1, 16, 2)], [], uses.COMPARED),
    "subtracted": ([subl(16, 1, 2)], [], uses.COMPARED),
    "masked": ([mask(1, 16, 2)], [], uses.COMPUTED),
    "named by an unknown word": ([UNKNOWN | 1 << 5], [], uses.COMPUTED),
    "written through": ([stl(31, 0, 1)], [], uses.WRITTEN),
}


@pytest.mark.parametrize("name", USES)
def test_escapes(name):
    code, callee, how = USES[name]
    routines = analyse([FORM, *code, *[NOP] * (6 - len(code)), RET], [*callee, RET], tables=[0])
    escapes = uses.Uses(routines.at(at(0)), routines.flow, routines.liveness, {at(0)}).escapes.get(
        at(0), []
    )
    assert [escape.how for escape in escapes][:1] == ([how] if how else [])
