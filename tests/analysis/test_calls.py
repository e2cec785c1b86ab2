"""Frames, and depths over the call graph."""

import pytest

from swlink.analysis import doubts
from swlink.analysis.calls import CallGraph
from swlink.analysis.stacks import Stacks
from tests.support.words import (
    NOP,
    RET,
    analyse,
    at,
    beq,
    bis,
    bne,
    br,
    jump,
    ldi,
    ldih,
    ldl,
    stl,
    subl,
)


def framed(size, *body):
    return [ldi(30, -size, 30), *body, ldi(30, size, 30), RET]


def graph_of(*functions, pointed_at=(), **marks):
    return CallGraph(analyse(*functions, **marks), hex, set(map(at, pointed_at)))


def stack_of(*functions, stated=(), **others):
    return Stacks(graph_of(*functions, **others), dict(stated)).of(at(0))


IN_A_REGISTER = [ldi(1, -2000, 31), ldih(1, 1, 1), subl(30, 1, 30), ldih(30, 1, 30)]
IN_A_REGISTER += [ldi(30, -2000, 30), RET]
PROBING = [ldi(23, 5, 31), ldi(22, 4096, 30), stl(31, -8192, 22), ldi(23, -1, 23)]
PROBING += [ldi(22, -8192, 22), bne(23, 2), ldi(30, -3136, 22), ldi(30, 20000, 30)]
PROBING += [ldi(30, 20000, 30), RET]
# sw5cc points $15 at the top of the frame.
FROM_THE_TOP = [ldi(30, -32, 30), stl(15, 8, 30), ldi(15, 32, 30), br(26, 6), bis(31, 15, 30), RET]
ALLOCA = framed(32, bis(30, 30, 15), subl(30, 16, 30), bis(15, 15, 30))
# The functions; the first one's depth; and why that is no bound.
STACKS = {
    "a chain": ([framed(32, br(26, 4)), framed(64)], 96, None),
    "the deeper callee": ([framed(16, br(26, 5), br(26, 8)), framed(48), framed(32)], 64, None),
    "a tail call": ([[*framed(48)[:2], br(31, 3)], framed(64)], 64, None),
    "a division": ([framed(16, br(23, 4)), [*framed(64)[:2], jump(31, 23)]], 80, None),
    "a size in a register": ([IN_A_REGISTER], 63536, None),
    "a probing loop": ([PROBING], 40000, None),
    "a frame pointer at the top": ([FROM_THE_TOP, framed(16)], 48, None),
    "running on from a call that does not return": (
        [[beq(16, 3), ldi(30, -16, 30), br(26, 4), RET], framed(32)],
        48,
        None,
    ),
    "recursion": ([framed(32, br(26, 0))], 32, doubts.RECURSION),
    "alloca": ([ALLOCA], 32, doubts.ALLOCA),
    "a callee's alloca": ([framed(16, br(26, 4)), ALLOCA], 48, doubts.ALLOCA),
    "another stack": ([framed(32, ldl(30, 0, 16), NOP)], 32, doubts.UNKNOWN_CHANGE),
    "lowered in a loop": ([[ldi(30, -16, 30), bne(1, 0), RET]], 0, doubts.UNKNOWN_CHANGE),
    "not raised again": ([[ldi(30, -16, 30), RET]], 16, doubts.UNKNOWN_CHANGE),
    "a pointer with no target": ([framed(16, jump(26, 27))], 16, doubts.NO_TARGET),
    "a call out of the code": ([framed(16, br(26, 99))], 16, doubts.LEAVES_SLAVE_CODE),
    "a jump with the frame up": ([[ldi(30, -16, 30), jump(31, 27)]], 16, doubts.WILD_JUMP),
    "a word that is not reached": ([[RET, ldi(30, -16, 30), RET]], 0, doubts.UNREACHED),
}


@pytest.mark.parametrize("name", STACKS)
def test_stack_depth(name):
    functions, size, reason = STACKS[name]
    stack = stack_of(*functions)
    assert (stack.size, [it.doubt.reason for it in stack.doubts[:1]]) == (
        size,
        [reason] if reason else [],
    )


def test_a_stated_need_ends_the_doubts_under_it():
    stack = stack_of(framed(16, br(26, 4)), ALLOCA, stated={at(4): 1000})
    assert (stack.size, stack.doubts, stack.stated) == (1016, [], [at(4)])


def test_a_call_through_a_pointer_counts_the_deepest_target():
    stack = stack_of(
        framed(16, jump(26, 27)), framed(32), framed(128), framed(512), pointed_at=[4, 7]
    )
    assert (stack.chain, stack.doubts) == ([(at(0), 16), (at(7), 128)], [])


def test_heat_crosses_calls():
    looping = [br(26, 4), bne(1, 0), br(26, 8), RET]
    graph = graph_of(looping, [br(26, 7), bne(1, 4), RET], [RET], [RET], [RET])
    assert graph.entry_loop_depths([at(0)]) == {at(0): 0, at(4): 1, at(7): 2, at(8): 0}


def test_a_chain_longer_than_pythons_recursion_limit():
    chain = [framed(16, br(26, 4 * number + 4)) for number in range(3000)]
    assert stack_of(*chain, [RET]).size == 48000
