"""An opcode model: the encodings of the few slave instructions that swlink reads and writes."""

from typing import Dict, NamedTuple, Optional

# The registers that the calling convention gives a role.
DIVISION_RETURN, RETURN_ADDRESS, CALLEE_ADDRESS, GP, ZERO = 23, 26, 27, 29, 31
REGISTER_OPERANDS = ("ra", "rb", "rc")
REQUIRED = ("ldl", "ldi", "ldih")
JUMPS = ("ret", "call", "jmp")
BRANCHES = ("br", "bsr")
CONDITIONALS = (
    *("beq", "bne", "blt", "ble", "bgt", "bge", "blbc", "blbs"),
    *("fbeq", "fbne", "fblt", "fble", "fbgt", "fbge"),
)
# Only --relax needs these, to tell where a callee gives register 27 a value of its own.
FLOAT_OPERATIONS = ("faddd", "fcpys")
_OPERATIONS = ("addl", "addw", "subl", *FLOAT_OPERATIONS)
_LOADS = ("ldw", "fldd", "flds")
FOR_RELAXING = (*_OPERATIONS, *_LOADS, "fstd")
WRITES_RA = (*REQUIRED, *_LOADS, *BRANCHES, *JUMPS)
OPERANDS = {
    **dict.fromkeys((*REQUIRED, *_LOADS, "fstd"), ("ra", "rb", "disp")),
    **dict.fromkeys(("bis", *_OPERATIONS), ("ra", "rb", "rc")),
    "nop": (),
    "ret": ("rb",),
    **dict.fromkeys(("call", "jmp"), ("ra", "rb", "hint")),
    **dict.fromkeys(BRANCHES + CONDITIONALS, ("ra", "offset")),
}
SW26010, PRO, PROBED = "sw26010", "sw26010-pro", "probed"


class Field:
    """`width` bits from bit `shift`, counting in steps of `unit`."""

    __slots__ = ("_sign", "mask", "shift", "unit", "width")

    def __init__(self, shift: int, width: int, unit: int, signed: bool) -> None:
        self.shift, self.width, self.unit = shift, width, unit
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
        # By position, since decoding is hot and keywords are slow.
        self._blank = list(Instruction(mnemonic))
        self._places = [(Instruction._fields.index(name), fields[name]) for name in fields]

    def matches(self, word: int) -> bool:
        return word & self.opcode_mask == self.opcode

    def decode(self, word: int) -> "Instruction":
        operands = self._blank[:]
        for place, field in self._places:
            operands[place] = field.read(word)
        return Instruction._make(operands)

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


class Instruction(NamedTuple):
    mnemonic: str
    ra: int = ZERO
    rb: int = ZERO
    rc: int = ZERO
    disp: int = 0
    hint: int = 0
    offset: int = 0

    def target(self, address: int) -> int:
        return address + 4 + self.offset


def required_opcodes_differ(formats: Dict[str, Format]) -> bool:
    return len({formats[name].opcode for name in REQUIRED}) == len(REQUIRED)


class Model:
    def __init__(self, name: str, formats: Dict[str, Format]) -> None:
        self.name = name
        self.formats = formats
        self.ldl, self.ldi, self.ldih = (formats[mnemonic] for mnemonic in REQUIRED)
        # The most specific first: a no-op is also a `bis`, and SW26010's `ret` is also a `call`.
        self._by_mask: Dict[int, Dict[int, Format]] = {}
        for form in sorted(formats.values(), key=lambda form: -bin(form.opcode_mask).count("1")):
            self._by_mask.setdefault(form.opcode_mask, {}).setdefault(form.opcode, form)
        self._decoded: Dict[int, Optional[Instruction]] = {}

    @property
    def knows_control_flow(self) -> bool:
        return all(name in self.formats for name in ("nop", "bis", "call", "br", "beq", "bne"))

    def is_nop(self, word: int) -> bool:
        return "nop" in self.formats and self.formats["nop"].matches(word)

    def decode(self, word: int) -> Optional[Instruction]:
        if word not in self._decoded:
            self._decoded[word] = self._decode(word)
        return self._decoded[word]

    def _decode(self, word: int) -> Optional[Instruction]:
        for mask, by_opcode in self._by_mask.items():
            form = by_opcode.get(word & mask)
            if form:
                return form.decode(word)
        return None

    def disassemble(self, word: int, address: int) -> str:
        found = self.decode(word)
        if found and found.mnemonic in REQUIRED:
            return f"{found.mnemonic} ${found.ra}, {found.disp}(${found.rb})"
        if found and found.mnemonic in JUMPS:
            return f"{found.mnemonic} ${found.ra}, (${found.rb})"
        if found and found.mnemonic in BRANCHES:
            return f"{found.mnemonic} ${found.ra}, {found.target(address):#x}"
        return "nop" if found and found.mnemonic == "nop" else f".word {word:#010x}"
