"""An instruction table: rows that say what each word reads, writes and does."""

import json
from functools import lru_cache
from typing import Any, Dict, FrozenSet, List, Mapping, NamedTuple, Optional, Sequence, Tuple

from swlink.opcodes import instruction as kinds
from swlink.opcodes.instruction import ZERO, Instruction
from swlink.opcodes.model import BRANCHES, CONDITIONALS, Field, Model
from swlink.system.files import shipped

_SYNONYMS = {
    "load block": kinds.LOAD,
    "store block": kinds.STORE,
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

    def write(self, word: int, number: int) -> int:
        bits = number // self.unit
        for shift, width in reversed(self.runs):
            mask = (1 << width) - 1
            word, bits = word & ~(mask << shift) | (bits & mask) << shift, bits >> width
        return word


class Row(NamedTuple):
    name: str
    mask: int
    code: int
    does: str
    reads: Sequence[Operand]
    writes: Sequence[Operand]
    scale: int = 1
    width: int = 0
    operation: str = ""
    is_narrow: bool = False

    @property
    def number(self) -> Optional[Operand]:
        return next((operand for operand in self.reads if not operand.is_register), None)


class Convention(NamedTuple):
    """The registers' roles in a call. The defaults are SW26010's."""

    arguments: Sequence[int] = (16, 17, 18, 19, 20, 21)
    float_arguments: Sequence[int] = ()
    results: Sequence[int] = (0, 1)
    kept: Sequence[int] = (9, 10, 11, 12, 13, 14, 15)
    # A division links through $23, and keeps all but these few.
    division_arguments: Sequence[int] = (24, 25)
    division_clobbers: Sequence[int] = (23, 27, 28)


class DescriptorField(NamedTuple):
    """Some bits in one 64-bit lane of the register that describes a DMA."""

    lane: int
    shift: int
    width: int


class Table(NamedTuple):
    # The first that matches a word holds.
    rows: List[Row]
    unknown: Row
    zero: FrozenSet[int]
    # Whether its rows are sure enough for the rewrites that need to know every use of a register.
    is_whole: bool = False
    convention: Convention = Convention()
    # The name of the table for this chip's host code.
    host: Optional[str] = None
    descriptor: Mapping[str, DescriptorField] = {}


@lru_cache(maxsize=None)
def load_table(table_name: str) -> Table:
    document = json.loads(shipped(f"isa/{table_name}.table.json"))
    operations = json.loads(shipped("isa/operations.json"))["operations"]
    operands: Dict[str, Operand] = {f"${n}": Operand((), True, n) for n in range(32)}
    for name, field in document["registers"].items():
        operands[name] = Operand(field["bits"], True, field.get("first", 0))
    for name, field in document["numbers"].items():
        operands[name] = Operand(field["bits"], False, 0, field["unit"], field["signed"])

    def named(names: str) -> List[Operand]:
        return [operands[name] for name in names.split()]

    def parse_row(name: str, row: Any) -> Row:
        operation = operations.get(name, {})
        return Row(
            name=name,
            mask=int(row["mask"], 16),
            code=int(row["codes"][name], 16),
            does=row["does"],
            reads=named(row["reads"]),
            writes=named(row["writes"]),
            scale=row.get("scale", operation.get("scale", 1)),
            width=row.get("width", 0),
            operation=operation.get("does", ""),
            is_narrow=operation.get("bits") == 32,
        )

    unknown, roles = document["unknown"], document.get("convention", {})
    return Table(
        rows=[parse_row(name, row) for row in document["rows"] for name in row["codes"]],
        unknown=Row("", 0, 0, kinds.OPAQUE, named(unknown["reads"]), named(unknown["writes"])),
        zero=frozenset(document["zero"]),
        is_whole=document["whole"],
        convention=Convention(**{role.replace(" ", "_"): it for role, it in roles.items()}),
        host=document.get("host"),
        descriptor={
            name: DescriptorField(*place) for name, place in document.get("descriptor", {}).items()
        },
    )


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
    return Table(rows, Row("", 0, 0, kinds.OPAQUE, anything, anything), frozenset([ZERO]))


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
        base = read[0] if row.width else ZERO
        return Instruction(0, row.name, kind, reads, writes, base=base, width=row.width)
    has_base_alone = kind in (kinds.OFFSET, kinds.LOAD, kinds.JUMP, kinds.RETURN)
    operands = [ZERO, *read] if has_base_alone else read
    first, base, third = [*operands, ZERO, ZERO, ZERO][:3]
    # $27 holds a callee's address, so that is a tail call whatever its mark.
    kind = kinds.JUMP if (kind, base) == (kinds.RETURN, kinds.CALLEE_ADDRESS) else kind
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
        displacement=number,
        name=row.name,
        kind=kind,
        reads=reads,
        writes=writes,
        result=written[0] if written else ZERO,
        first=first,
        base=base,
        third=third,
        scale=row.scale,
        width=row.width,
        is_block_access=row.does.endswith(" block"),
        operation=kind if kind in (kinds.ADD, kinds.SUBTRACT) else row.operation,
        is_narrow=row.is_narrow,
    )
