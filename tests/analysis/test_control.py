"""Blocks, liveness and loops."""

import pytest

from tests.support.words import (
    NOP,
    RET,
    UNKNOWN,
    addl,
    analyse,
    at,
    beq,
    bne,
    br,
    fmad,
    fseleq,
    jump,
    ldi,
    seleq,
)

READ, WRITE = addl(27, 31, 0), ldi(27, 0, 31)
# The functions, and whether the $27 that the first is entered with may be read.
LIVENESS = {
    "never named": ([[addl(1, 2, 3), RET]], False),
    "written first": ([[WRITE, READ, RET]], False),
    "written on one path": ([[beq(1, 2), WRITE, READ, RET]], True),
    "a select's third register": ([[seleq(1, 2, 0, t=27), RET]], True),
    "a float select's": ([[fseleq(1, 2, 0, t=27), RET]], True),
    "a multiply-add's": ([[fmad(1, 2, 0, t=27), RET]], True),
    "an unknown word names it": ([[UNKNOWN | 27 << 5, WRITE, RET]], True),
    "an unknown word cannot": ([[UNKNOWN | 3, RET]], False),
    "a callee reads it": ([[br(26, 2), RET], [READ, RET]], True),
    "a callee leaves it": ([[br(26, 3), READ, RET], [RET]], True),
    "a callee writes it": ([[br(26, 3), READ, RET], [WRITE, RET]], False),
    "a tail call reads it": ([[br(31, 1)], [READ, RET]], True),
    "recursion": ([[br(26, 0), RET]], False),
    "data after the return": ([[RET, READ]], False),
}


@pytest.mark.parametrize("name", LIVENESS)
def test_liveness(name):
    functions, is_read = LIVENESS[name]
    assert analyse(*functions).liveness.may_read(at(0), 27) == is_read


@pytest.mark.parametrize(("use", "is_read"), [(addl(0, 0, 1), True), (ldi(0, 1, 31), False)])
def test_a_result_is_live_only_if_a_caller_reads_it(use, is_read):
    routines = analyse([br(26, 4), use, ldi(0, 0, 31), RET], [RET])
    assert routines.liveness.caller_may_read(at(4), 0) == is_read


def test_a_jump_table_leads_to_its_cases_and_not_to_data():
    code = [jump(31, 1), READ, WRITE, RET, WRITE, RET]
    routines = analyse(code, jump_tables=[[at(2), at(4)]])
    blocks = routines.routine(at(0)).blocks
    assert [start for start in blocks if start > 0] == [at(0), at(2), at(4)]
    assert not routines.liveness.may_read(at(0), 27)
    assert analyse(code).routine(at(0)).is_wild


def test_a_cold_part_and_a_branch_into_the_middle_join_their_functions():
    hot, cold = [beq(1, 3), NOP, RET], [NOP, br(31, 1)]
    intruder, tail_caller = [br(31, 2)], [br(31, 0)]
    flow = analyse(hot, cold, intruder, tail_caller, cold={at(3): [at(0)]}).flow
    assert flow.family(at(0)) == flow.family(at(3)) == flow.family(at(5)) != flow.family(at(6))


def test_nested_loops_and_a_backward_branch_that_is_none():
    code = [beq(3, 7), NOP, NOP, bne(1, 2), bne(2, 1), NOP, RET, NOP, br(31, 5)]
    routines = analyse(code)
    assert [routines.loop_depth(at(n)) for n in range(9)] == [0, 1, 2, 2, 1, 0, 0, 0, 0]
