"""An opcode model: the encodings of the few instructions that swlink can probe and write."""

from typing import Dict

REGISTER_OPERANDS = ("ra", "rb", "rc")
REQUIRED = ("ldl", "ldi", "ldih")
BRANCHES = ("br", "bsr")
CONDITIONALS = (
    *("beq", "bne", "blt", "ble", "bgt", "bge", "blbc", "blbs"),
    *("fbeq", "fbne", "fblt", "fble", "fbgt", "fbge"),
)
_OPERATIONS = ("addl", "addw", "subl", "faddd", "fcpys")
_LOADS = ("ldw", "fldd", "flds")
OPERANDS = {
    **dict.fromkeys((*REQUIRED, *_LOADS, "fstd"), ("ra", "rb", "disp")),
    **dict.fromkeys(("bis", *_OPERATIONS), ("ra", "rb", "rc")),
    "nop": (),
    "ret": ("rb",),
    **dict.fromkeys(("call", "jmp"), ("ra", "rb", "hint")),
    **dict.fromkeys(BRANCHES + CONDITIONALS, ("ra", "offset")),
}
SW26010, PRO, ALPHA, PROBED = "sw26010", "sw26010-pro", "alpha", "probed"


class Field:
    """`width` bits from bit `shift`, counting in steps of `unit`."""

    __slots__ = ("_sign", "mask", "shift", "signed", "unit", "width")

    def __init__(self, shift: int, width: int, unit: int, signed: bool) -> None:
        self.shift, self.width, self.unit, self.signed = shift, width, unit, signed
        self.mask = ((1 << width) - 1) << shift
        self._sign = 1 << (width - 1) if signed else 0

    def read(self, word: int) -> int:
        return ((((word & self.mask) >> self.shift) ^ self._sign) - self._sign) * self.unit

    def bits(self, value: int) -> int:
        return ((value // self.unit) << self.shift) & self.mask

    def holds(self, value: int) -> bool:
        return self.read(self.bits(value)) == value


class Format:
    """One instruction. Every bit outside its operand fields belongs to the opcode."""

    def __init__(self, mnemonic: str, opcode: int, fields: Dict[str, Field]) -> None:
        self.mnemonic, self.opcode, self.fields = mnemonic, opcode, fields
        self.opcode_mask = 0xFFFFFFFF
        for field in fields.values():
            self.opcode_mask &= ~field.mask

    def matches(self, word: int) -> bool:
        return word & self.opcode_mask == self.opcode

    def holds(self, **operands: int) -> bool:
        return all(self.fields[name].holds(value) for name, value in operands.items())

    def encode(self, **operands: int) -> int:
        word = self.opcode
        for name, value in operands.items():
            field = self.fields[name]
            if not field.holds(value):
                raise ValueError(f"{self.mnemonic} cannot hold {name} = {value}")
            word |= field.bits(value)
        return word


def required_opcodes_differ(formats: Dict[str, Format]) -> bool:
    return len({formats[name].opcode for name in REQUIRED}) == len(REQUIRED)


class Model:
    def __init__(self, name: str, formats: Dict[str, Format]) -> None:
        self.name = name
        self.formats = formats
        self.ldl, self.ldi, self.ldih = (formats[mnemonic] for mnemonic in REQUIRED)
        # The most specific first: a no-op is also a `bis`, and SW26010's `ret` is also a `call`.
        self.by_specificity = sorted(
            formats.items(), key=lambda item: -bin(item[1].opcode_mask).count("1")
        )

    @property
    def knows_control_flow(self) -> bool:
        return all(name in self.formats for name in ("nop", "bis", "call", "br", "beq", "bne"))
