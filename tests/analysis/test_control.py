"""Blocks, liveness and loops."""

import pytest

from swlink.analysis.flow import SWITCH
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
    ldl,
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


@pytest.mark.parametrize(("use", "is_read"), [(addl(2, 2, 1), True), (ldi(2, 1, 31), False)])
def test_a_register_is_live_after_a_return_if_a_caller_reads_it(use, is_read):
    routines = analyse([br(26, 4), use, ldi(2, 0, 31), RET], [RET])
    assert routines.liveness.may_ever_read(at(4), 2) == is_read


@pytest.mark.parametrize("register", [1, 26, 27])
def test_a_switch_is_told_by_its_operand_and_not_by_its_register(register):
    code = [addl(29, 2, register), jump(31, register), WRITE, RET, WRITE, RET]
    routine = analyse(code, jump_tables=[[at(2), at(4)]]).at(at(0))
    assert (routine.jumps[SWITCH], routine.calls, routine.doubts) == ([at(2), at(4)], [], [])
    assert analyse(code).at(at(0)).hides_flow


def test_a_jump_that_is_not_proved_may_go_to_any_word_if_a_label_is_held():
    code = [beq(16, 2), jump(31, 27), RET]
    assert not analyse([ldl(27, 0, 16), *code[1:]], named={at(2)}).at(at(0)).hides_flow
    routine = analyse(code, holders={at(2): [0]}).at(at(0))
    assert routine.hides_flow and routine.calls[0].is_tail


def test_a_cold_part_belongs_to_its_function_and_an_intruder_forbids_edits():
    hot, cold = [beq(1, 3), NOP, RET], [NOP, br(31, 1)]
    routines = analyse(hot, cold, [br(31, 0)], cold={at(3): [at(0)]})
    assert routines.holding(at(4)).entry == at(0) and not routines.at(at(0)).edit_obstacle
    assert analyse(hot, cold, [br(31, 2)], cold={at(3): [at(0)]}).at(at(0)).edit_obstacle


def test_nested_loops_and_a_backward_branch_that_is_none():
    code = [beq(3, 7), NOP, NOP, bne(1, 2), bne(2, 1), NOP, RET, NOP, br(31, 5)]
    routine = analyse(code).at(at(0))
    assert [len(routine.loops_around(at(n))) for n in range(9)] == [0, 1, 2, 2, 1, 0, 0, 0, 0]
