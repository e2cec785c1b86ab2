"""An SW26010 slave-core interpreter, enough for the vendor's math libraries.

It shares no table with swlink, so that each checks the other.
"""

import math
import struct
from fractions import Fraction

from tests.real_code.arithmetic import (
    ARITHMETIC,
    CHOP,
    COMPARE,
    COPY_SIGN,
    FUSED,
    INTEGER,
    MASK,
    NEAREST,
    TESTS,
    as_float_sign,
    bits,
    real,
    rounded,
    signed,
    to_integer,
)
from tests.real_code.memory import STACK, STACK_SIZE, Fault, Memory

DONE, POISON = 0xD0E0, 0xBAD0BAD0BAD0
LOADS = {0x20: "<B", 0x22: "<i", 0x23: "<Q", 0x26: "<f"}
STORES = {0x2A: "<I", 0x2B: "<Q", 0x2E: "<f"}


class Core(Memory):
    def __init__(self, path):
        super().__init__(path)
        self.decoded = {}
        # Called before each instruction, with its address and the registers.
        self.observer = None

    def set(self, register, value, fixed=False):
        """A scalar write keeps the register's upper three lanes."""
        if register != 31:
            self.r[register], self.fixed[register] = value & MASK, fixed or register == 29

    def wide(self, register):
        return self.upper[register] << 64 | self.r[register]

    def set_wide(self, register, value):
        if register != 31:
            self.set(register, value)
            self.upper[register] = value >> 64 & 2**192 - 1

    def lanes(self, register):
        return [self.wide(register) >> 64 * i & MASK for i in range(4)]

    def set_lanes(self, register, lanes):
        self.set_wide(register, sum(lane << 64 * i for i, lane in enumerate(lanes)))

    def compute(self, function, double, *words):
        """Rounds once, in the FPCR's mode. Singles are held in double format."""
        numbers, mode = [real(w) for w in words], self.fpcr >> 58 & 3
        result = function(*numbers)
        if (len(words) == 3 or not double or mode != NEAREST) and all(map(math.isfinite, numbers)):
            if math.isfinite(result) or len(words) == 3:
                exact = function(*map(Fraction, numbers))
                result = rounded(exact, not double, mode) if exact else result * 0
        return bits(result)

    def convert(self, word, mode):
        return to_integer(real(word), mode) if math.isfinite(real(word)) else 0

    def execute(self, word):
        """Returns the address to go on at, or None for the next word."""
        r, op, a, b, c = self.r, word >> 26, word >> 21 & 31, word >> 16 & 31, word & 31
        function, literal, third, sub = (
            word >> 5 & 255,
            word >> 13 & 255,
            word >> 5 & 31,
            word >> 10 & 63,
        )
        disp, three_registers = signed(word, 16), not word >> 13 & 7
        address = r[b] + disp & MASK
        if op in (0x3E, 0x3F):
            self.set(a, r[b] + (disp << 16 * (op & 1)), self.fixed[b])
        elif op in LOADS:
            data, kind = self.read(address, struct.calcsize(LOADS[op]), self.fixed[b])
            (value,) = struct.unpack(LOADS[op], data)
            self.set(a, bits(value) if op == 0x26 else value, kind == "GOT" or b == 31)
        elif op in STORES:
            value = {0x2A: r[a] & 0xFFFFFFFF, 0x2B: r[a]}.get(op)
            if value is None:
                value = real(self.compute(lambda x: x, False, r[a]))
            self.write(address, struct.pack(STORES[op], value))
        elif function in INTEGER and (op == 0x12 or (op == 0x10 and three_registers)):
            moved = op == 0x10 and function == 0xAE and a == 31 and self.fixed[b]
            self.set(c, INTEGER[function](r[a], literal if op == 0x12 else r[b]), moved)
        elif op == 0x03:
            target = r[b] & ~3
            self.set(a, self.pc + 4)
            return target
        elif op == 0x04:
            self.set(a, self.pc + 4)
            return self.pc + 4 + 4 * signed(word, 21)
        elif 0x30 <= op <= 0x35 or 0x38 <= op <= 0x3D:
            if TESTS[op & 7](as_float_sign(r[a]) if op & 8 else signed(r[a])):
                return self.pc + 4 + 4 * signed(word, 21)
        elif op in (0x11, 0x13) and sub & 7 in (0, 4):
            chosen = signed(r[a]) < 0 if sub & 4 else r[a] == 0
            self.set(c, (literal if op == 0x13 else r[b]) if chosen else r[third])
        elif op == 0x18 and function == 0x26 and literal == 4:
            self.set(c, self.convert(r[a], CHOP))
        elif op == 0x18 and three_registers:
            self.float_operation(word, function, a, b, c)
        elif op == 0x19 and sub < 6:
            self.set(c, self.compute(FUSED[sub >> 1], sub & 1, r[a], r[b], r[third]))
        elif op == 0x19 and sub in (0x10, 0x12):
            self.set(c, r[b] if TESTS[sub & 7](as_float_sign(r[a])) else r[third])
        elif op == 0x0D:
            self.set_wide(a, int.from_bytes(self.read(address, 32, self.fixed[b])[0], "little"))
        elif op == 0x0F:
            self.write(address, self.wide(a).to_bytes(32, "little"))
        elif op == 0x1C and word >> 12 & 15 in (4, 5):  # half an unaligned vector load
            address = r[b] + signed(word, 12) & MASK
            block, skew = (
                int.from_bytes(self.read(address & ~31, 32, self.fixed[b])[0], "little"),
                address % 32 * 8,
            )
            self.set_wide(a, block << 256 - skew if word >> 12 & 1 else block >> skew)
        else:
            self.vector_operation(word, op, function, literal, sub, a, b, third, c)

    def float_operation(self, word, function, a, b, c):
        x, y = self.r[a], self.r[b]
        if function < 10:
            self.set(c, self.compute(ARITHMETIC[function >> 1], function & 1, x, y))
        elif function in COMPARE:
            self.set(c, bits(2.0 * COMPARE[function](real(x), real(y))))
        elif function in COPY_SIGN:
            self.set(c, COPY_SIGN[function](x, y), a == b and self.fixed[a])
        elif function in (0x20, 0x21):
            self.set(c, self.compute(lambda v: v, function == 0x20, y))
        elif function == 0x27:
            self.set(c, self.convert(y, self.fpcr >> 58 & 3))
        elif function in (0x2D, 0x2F):
            self.set(
                c, y and bits(rounded(Fraction(signed(y)), function == 0x2D, self.fpcr >> 58 & 3))
            )
        elif function == 0x50:
            self.set(a, self.fpcr)
        elif function == 0x51:
            self.fpcr = x
        else:
            raise Fault(f"unknown word {word:08x} at {self.pc:#x}")

    def vector_operation(self, word, op, function, literal, sub, a, b, third, c):
        xs, ys, three_registers = self.lanes(a), self.lanes(b), not word >> 13 & 7
        if op == 0x1A and function == 0x2C:
            self.set_wide(c, self.wide(a) << literal)
        elif op == 0x1A and function == 0xAE and three_registers:
            self.set_wide(c, self.wide(a) | self.wide(b))
        elif op == 0x1A and function in (0x81, 0x85) and three_registers:
            self.set_lanes(
                c, [self.compute(ARITHMETIC[function >> 1 & 3], True, *v) for v in zip(xs, ys)]
            )
        elif op == 0x1A and function == 0x90 and three_registers:
            self.set_lanes(c, map(COPY_SIGN[0x30], xs, ys))
        elif op == 0x1B and sub < 2:
            self.set_lanes(
                c, [self.compute(FUSED[0], sub, *v) for v in zip(xs, ys, self.lanes(third))]
            )
        elif op == 0x1B and sub == 0x21 and third < 4:
            self.set_lanes(c, ys[:third] + xs[:1] + ys[third + 1 :])
        elif op == 0x1B and sub >> 3 == 5:
            self.set_lanes(c, [(ys if i < 2 else xs)[function >> 2 * i & 3] for i in range(4)])
        else:
            raise Fault(f"unknown word {word:08x} at {self.pc:#x}")

    def call(self, name, *arguments, limit=500_000):
        """Floats go as doubles. Returns the bits of $0. Other registers hold junk, gp too."""
        self.r, self.upper, self.fixed = [POISON] * 31 + [0], [0] * 32, [False] * 32
        self.pc, self.fpcr = self.symbols[name], NEAREST << 58
        self.r[26], self.r[27], self.r[30] = DONE, self.pc, STACK + STACK_SIZE
        for i, argument in enumerate(arguments):
            self.set(16 + i, bits(argument) if isinstance(argument, float) else argument)
        for _ in range(limit):
            if self.pc == DONE:
                return self.r[0]
            if self.observer:
                self.observer(self.pc, self.r)
            if self.pc not in self.decoded:
                body, at, _ = self.locate(self.pc, 4)
                (self.decoded[self.pc],) = struct.unpack_from("<I", body, at)
            target = self.execute(self.decoded[self.pc])
            self.pc = self.pc + 4 if target is None else target
        raise Fault(f"{name} does not return")
