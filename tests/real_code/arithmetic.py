"""What SW26010's integer and floating-point operations compute."""

import math
import struct
from fractions import Fraction

MASK = 2**64 - 1
SIGN, EXPONENT = 1 << 63, 0x7FF << 52
CHOP, DOWN, NEAREST, UP = range(4)  # FPCR bits 59:58


def signed(value, width=64):
    return (value + (1 << width - 1) & (1 << width) - 1) - (1 << width - 1)


def real(word):
    return struct.unpack("<d", struct.pack("<Q", word))[0]


def bits(number):
    return struct.unpack("<Q", struct.pack("<d", number))[0]


def to_integer(exact, mode):
    return (math.trunc, math.floor, round, math.ceil)[mode](exact)


def rounded(exact, single, mode):
    """The float or double for a non-zero Fraction."""
    digits, lowest, highest = (24, -149, 128) if single else (53, -1074, 1024)
    top = exact.numerator.bit_length() - exact.denominator.bit_length()
    scale = max(top + (abs(exact) >= Fraction(2) ** top) - digits, lowest)
    whole = to_integer(exact / Fraction(2) ** scale, mode)
    size = math.inf if whole.bit_length() + scale > highest else math.ldexp(whole, scale)
    return -abs(size) if exact < 0 else size


def divide(a, b):
    return a / b if b else a * math.copysign(math.inf, b)


def root(a):
    if isinstance(a, Fraction):
        return Fraction(math.isqrt(int(a * 4**1200)), 2**1200)
    return math.nan if a < 0 else math.sqrt(a)


def logic(table, a, b):
    """Bit 2a + b of the table is the result for the bits a and b."""
    return sum(term for i, term in enumerate((~a & ~b, ~a & b, a & ~b, a & b)) if table >> i & 1)


INTEGER = {
    0x00: lambda a, b: signed(a + b, 32),
    0x01: lambda a, b: signed(a - b, 32),
    0x08: lambda a, b: a + b,
    0x09: lambda a, b: a - b,
    0x0A: lambda a, b: 4 * a + b,
    0x0B: lambda a, b: 4 * a - b,
    0x0C: lambda a, b: 8 * a + b,
    0x10: lambda a, b: signed(a * b, 32),
    0x11: lambda a, b: (a & 0xFFFFFFFF) * (b & 0xFFFFFFFF),
    0x18: lambda a, b: a * b,
    0x19: lambda a, b: a * b >> 64,
    0x28: lambda a, b: a == b,
    0x29: lambda a, b: signed(a) < signed(b),
    0x2A: lambda a, b: signed(a) <= signed(b),
    0x2B: lambda a, b: a < b,
    0x2C: lambda a, b: a <= b,
    0x48: lambda a, b: a << (b & 63),
    0x49: lambda a, b: a >> (b & 63),
    0x4A: lambda a, b: signed(a) >> (b & 63),
    0x69: lambda a, b: sum(a & 255 << 8 * i for i in range(8) if b >> i & 1),
    0x6A: lambda a, b: signed(b, 8),
    **{0xA0 | t: lambda a, b, t=t: logic(t, a, b) for t in (0x4, 0x6, 0x8, 0xD, 0xE)},
}
# By function code / 2; the low bit says double.
ARITHMETIC = [
    lambda a, b: a + b,
    lambda a, b: a - b,
    lambda a, b: a * b,
    divide,
    lambda a, b: root(b),
]
FUSED = [lambda a, b, c: a * b + c, lambda a, b, c: a * b - c, lambda a, b, c: -a * b + c]
COMPARE = {
    0x10: lambda a, b: a == b,
    0x11: lambda a, b: a <= b,
    0x12: lambda a, b: a < b,
    0x13: lambda a, b: a != a or b != b,
}
COPY_SIGN = {
    0x30: lambda a, b: a & SIGN | b & ~SIGN,
    0x32: lambda a, b: ~a & SIGN | b & ~SIGN,
    0x31: lambda a, b: a & (SIGN | EXPONENT) | b & ~(SIGN | EXPONENT),
}
TESTS = [
    lambda v: v == 0,
    lambda v: v != 0,
    lambda v: v < 0,
    lambda v: v <= 0,
    lambda v: v > 0,
    lambda v: v >= 0,
]


def as_float_sign(word):
    """An integer with the sign that float branches and selects see: -0 is zero."""
    return signed(word) if word & ~SIGN else 0
