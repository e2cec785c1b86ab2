"""Slave code as lists of SW26010 words, analysed with no linker."""

from itertools import accumulate, pairwise
from types import SimpleNamespace

from swlink.analysis.flow import Flow
from swlink.analysis.marks import GOT_LOAD
from swlink.analysis.routines import Routines
from swlink.opcodes.machine import machine_for
from swlink.opcodes.store import load_model
from swlink.program.code import Function, Listing, SlaveCode

START, GP, TABLE = 0x4FF0410000, 0x5000010000, 0x4FF0500000
NOP, RET = 0x43FF15DF, 0x0FFA0001
# Opcode 06 occurs in real files, and nobody knows what it does.
UNKNOWN = 0x06 << 26


def _memory(opcode):
    return lambda a, displacement, b: opcode << 26 | a << 21 | b << 16 | displacement & 0xFFFF


def _operation(code):
    return lambda a, b, c, t=0: code | a << 21 | b << 16 | t << 5 | c


def _branch(opcode):
    """It goes to the word with this number."""
    return lambda a, to: lambda here: opcode << 26 | a << 21 | (to - here - 1) & 0x1FFFFF


ldi, ldih, ldl, stl, stw = map(_memory, (0x3E, 0x3F, 0x23, 0x2B, 0x2A))
addl, subl, bis, mask = map(_operation, (0x40000100, 0x40000120, 0x400015C0, 0x40001500))
cmpeq, seleq, fmad, fseleq = map(_operation, (0x40000500, 0x44000000, 0x64000400, 0x64004000))
ldw, ldbu, sth, stb, vldd, vstd = map(_memory, (0x22, 0x20, 0x29, 0x28, 0x0D, 0x0F))
br, beq, bne = map(_branch, (0x04, 0x30, 0x31))


def _with_literal(code):
    return lambda a, literal, c: code | a << 21 | literal << 13 | c


is_equal_to, set_bits = map(_with_literal, (0x48000500, 0x480015C0))
shift_left, shift_right = map(_with_literal, (0x48000900, 0x48000920))


def dma(descriptor, main, local):
    return 0x14000400 | descriptor << 21 | main << 16 | local << 5 | descriptor


def jump(link, base):
    return _memory(0x03)(link, 0, base)


def at(number):
    return START + 4 * number


def assembled(functions):
    words = (word for function in functions for word in function)
    return [word(number) if callable(word) else word for number, word in enumerate(words)]


def analyse(*functions, tables=(), **marks):
    """The words are numbered through all functions. Those in `tables` load TABLE's address."""
    words, starts = assembled(functions), [0, *accumulate(map(len, functions))]
    bounds = [Function(at(start), at(stop), 0) for start, stop in pairwise(starts)]
    code = SlaveCode([range(START, at(len(words)))], words, bounds, None)
    none = {it: {} for it in ("callees", "named", "cold", "holders")}
    none.update(tabled_functions=set(), stray_functions=set())
    none.update(jump_tables=[], pads=[], has_relocations=True, gp_at=lambda _: GP)
    loads = [at(number) for number in tables]
    loading = {"roles": dict.fromkeys(loads, GOT_LOAD), "loaded": dict.fromkeys(loads, TABLE)}
    listing = Listing(code, machine_for(load_model("sw26010")))
    return Routines(Flow(listing, SimpleNamespace(**{**none, **loading, **marks})))


def state_before(routines, number):
    routine = routines.at(START)
    walk = routine.values.walk(routine.block_at(at(number)))
    return next(state for address, _, state in walk if address == at(number))
