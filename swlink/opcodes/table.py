"""An instruction table: rows that say what each word reads, writes and does."""

import json
from typing import Dict, FrozenSet, List, NamedTuple, Optional, Sequence, Tuple

from swlink.opcodes import instruction as kinds
from swlink.opcodes.instruction import ZERO, Instruction
from swlink.opcodes.model import BRANCHES, CONDITIONALS, Field, Model

_SYNONYMS = {
    "load block": kinds.LOAD,
    "store block": kinds.STORE,
    "unless zero": kinds.CONDITIONAL,
    "or": kinds.COMPUTE,
    "copy sign": kinds.COMPUTE,
}
_PURE = (kinds.OFFSET, kinds.ADD, kinds.SUBTRACT, kinds.COMPARE, kinds.SELECT, kinds.COMPUTE)
_SMALL_MODEL_LOADS = {"ldl": 8, "ldw": 4}


class Operand(NamedTuple):
    """A register or a number. Its runs of bits are (lowest, width), the highest run first."""

    runs: Sequence[Tuple[int, int]]
    is_register: bool
    first: int = 0
    unit: int = 1
    signed: bool = False

    @property
    def mask(self) -> int:
        return sum(((1 << width) - 1) << shift for shift, width in self.runs)

    def read(self, word: int) -> int:
        value = bits = 0
        for shift, width in self.runs:
            value, bits = value << width | word >> shift & ((1 << width) - 1), bits + width
        if self.signed and value >> (bits - 1):
            value -= 1 << bits
        return self.first + value * self.unit


class Row(NamedTuple):
    name: str
    mask: int
    code: int
    does: str
    reads: Sequence[Operand]
    writes: Sequence[Operand]
    scale: int = 1
    width: int = 0

    @property
    def number(self) -> Optional[Operand]:
        return next((operand for operand in self.reads if not operand.is_register), None)


class Table(NamedTuple):
    # The first that matches a word holds.
    rows: List[Row]
    unknown: Row
    zero: FrozenSet[int]
    # Whether it has what compilers emit, so that analyses seldom meet an unknown word.
    is_whole: bool


def parse_table(text: bytes) -> Table:
    document = json.loads(text)
    operands: Dict[str, Operand] = {f"${n}": Operand((), True, n) for n in range(32)}
    for name, field in document["registers"].items():
        operands[name] = Operand(field["bits"], True, field.get("first", 0))
    for name, field in document["numbers"].items():
        operands[name] = Operand(field["bits"], False, 0, field["unit"], field["signed"])

    def named(names: str) -> List[Operand]:
        return [operands[name] for name in names.split()]

    rows = [
        Row(
            *(name, int(row["mask"], 16), int(code, 16), row["does"]),
            *(named(row["reads"]), named(row["writes"]), row.get("scale", 1), row.get("width", 0)),
        )
        for row in document["rows"]
        for name, code in row["codes"].items()
    ]
    anything = named(document["unknown"])
    unknown = Row("", 0, 0, kinds.OPAQUE, anything, anything)
    return Table(rows, unknown, frozenset(document["zero"]), document["whole"])


def derive_table(model: Model) -> Table:
    """For an encoding with no recorded table. Any run of five bits may then name a register."""

    def operand(field: Field, factor: int = 1) -> Operand:
        runs = [(field.shift, field.width)]
        return Operand(runs, not field.signed, 0, field.unit * factor, field.signed)

    rows = []
    for name, form in model.by_specificity:
        fields = {key: operand(field) for key, field in form.fields.items()}
        if name == "ldih":
            fields["disp"] = operand(form.fields["disp"], 1 << 16)
        does, reads, writes = _small_model_meaning(name)
        if does:
            used = [[fields[key] for key in keys.split()] for keys in (reads, writes)]
            width = _SMALL_MODEL_LOADS.get(name, 0)
            rows.append(Row(name, form.opcode_mask, form.opcode, does, used[0], used[1], 1, width))
    anything = [Operand([(shift, 5)], True) for shift in range(28)]
    return Table(rows, Row("", 0, 0, kinds.OPAQUE, anything, anything), frozenset([ZERO]), False)


def _small_model_meaning(name: str) -> Tuple[str, str, str]:
    """Not of floats, which may have registers of their own or not."""
    for names, meaning in (
        (("ldi", "ldih"), (kinds.OFFSET, "rb disp", "ra")),
        (tuple(_SMALL_MODEL_LOADS), (kinds.LOAD, "rb disp", "ra")),
        (("bis",), ("or", "ra rb", "rc")),
        (("addl", "addw", "subl"), (kinds.COMPUTE, "ra rb", "rc")),
        (("nop",), (kinds.COMPUTE, "", "")),
        (("ret",), (kinds.RETURN, "rb", "")),
        (("call", "jmp"), (kinds.JUMP, "rb hint", "ra")),
        (BRANCHES, (kinds.BRANCH, "offset", "ra")),
        (CONDITIONALS, (kinds.CONDITIONAL, "ra offset", "")),
    ):
        if name in names:
            return meaning
    return "", "", ""


def interpret(table: Table, row: Row, word: int) -> Instruction:
    def registers(operands: Sequence[Operand]) -> List[int]:
        named = (operand.read(word) if operand.is_register else ZERO for operand in operands)
        return [ZERO if register in table.zero else register for register in named]

    read, written = registers(row.reads), registers(row.writes)
    reads, writes = (sum(1 << it for it in set(each) - {ZERO}) for each in (read, written))
    kind = _SYNONYMS.get(row.does, row.does)
    if kind == kinds.OPAQUE:
        return Instruction(0, row.name, kind, reads, writes)
    has_base_alone = kind in (kinds.OFFSET, kinds.LOAD, kinds.JUMP, kinds.RETURN)
    first, base, third = ([ZERO] * has_base_alone + read + [ZERO] * 3)[:3]
    number = row.number.read(word) if row.number else 0
    if kind in _PURE and not writes and (row.writes or not row.reads):
        return Instruction(0, "nop" if row.writes else row.name, kinds.NOP, 0, 0)
    # The many ways to spell a move, or the addition of a constant, become one kind.
    is_sum = row.does == "or" or (kind == kinds.ADD and row.scale == 1)
    if is_sum and first == ZERO:
        kind = kinds.OFFSET
    elif row.does in ("or", "copy sign") and first == base and not row.number:
        kind, first = kinds.OFFSET, ZERO
    elif base == ZERO and (is_sum or kind == kinds.SUBTRACT) and not (row.does == "or" and number):
        number = -number if kind == kinds.SUBTRACT else number
        kind, first, base = kinds.OFFSET, ZERO, first
    return Instruction(
        *(number, row.name, kind, reads, writes, (*written, ZERO)[0], first, base, third),
        *(row.scale, row.width, row.does.endswith(" block"), row.does == "unless zero"),
    )
