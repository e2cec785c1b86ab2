"""Frames, and depths over the call graph."""

import pytest

from swlink.analysis import calls, frames
from swlink.analysis.calls import CallGraph
from tests.support.words import NOP, RET, analyse, at, bis, bne, br, jump, ldi, ldih, ldl, stl, subl


def framed(size, *body):
    return [ldi(30, -size, 30), *body, ldi(30, size, 30), RET]


def graph_of(*functions, pointed_at=()):
    return CallGraph(analyse(*functions), set(map(at, pointed_at)), set())


IN_A_REGISTER = [ldi(1, -2000, 31), ldih(1, 1, 1), subl(30, 1, 30), RET]
PROBING = [ldi(23, 5, 31), ldi(22, 4096, 30), stl(31, -8192, 22), ldi(23, -1, 23)]
PROBING += [ldi(22, -8192, 22), bne(23, 2), ldi(30, -3136, 22), RET]
# The functions; the first one's depth; and why that is no bound.
STACKS = {
    "a chain": ([framed(32, br(26, 4)), framed(64)], 96, None),
    "the deeper callee": ([framed(16, br(26, 5), br(26, 8)), framed(48), framed(32)], 64, None),
    "a tail call": ([[*framed(48)[:2], br(31, 3)], framed(64)], 64, None),
    "a division": ([framed(16, br(23, 4)), [*framed(64)[:2], jump(31, 23)]], 80, None),
    "a size in a register": ([IN_A_REGISTER], 63536, None),
    "a probing loop": ([PROBING], 40000, None),
    "recursion": ([framed(32, br(26, 0))], 32, calls.RECURSION),
    "alloca": ([framed(32, bis(30, 30, 15), subl(30, 16, 30), NOP)], 32, frames.ALLOCA),
    "another stack": ([framed(32, ldl(30, 0, 16), NOP)], 32, frames.UNKNOWN_CHANGE),
    "lowered in a loop": ([[ldi(30, -16, 30), bne(1, 0), RET]], 0, frames.UNKNOWN_CHANGE),
}


@pytest.mark.parametrize("name", STACKS)
def test_stack_depth(name):
    functions, size, reason = STACKS[name]
    depth = graph_of(*functions).depth(at(0))
    assert (depth.size, depth.doubt and depth.doubt.reason) == (size, reason)


def test_a_call_through_a_pointer_counts_the_deepest_target():
    functions = framed(16, jump(26, 27)), framed(32), framed(128), framed(512)
    graph = graph_of(*functions, pointed_at=[4, 7])
    assert (graph.depth(at(0)).size, graph.chain(at(0))) == (144, [at(0), at(7)])


def test_heat_crosses_calls():
    looping = [br(26, 4), bne(1, 0), br(26, 8), RET]
    graph = graph_of(looping, [br(26, 7), bne(1, 4), RET], [RET], [RET], [RET])
    assert graph.entry_loop_depths([at(0)]) == {at(0): 0, at(4): 1, at(7): 2, at(8): 0}


def test_a_chain_longer_than_pythons_recursion_limit():
    chain = [framed(16, br(26, 4 * number + 4)) for number in range(3000)]
    assert graph_of(*chain, [RET]).depth(at(0)).size == 48000
