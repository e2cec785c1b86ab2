"""An encoding at work: a table to read words with, and a model to write them with."""

from array import array
from functools import lru_cache
from typing import Dict, Iterable, List, Optional, Sequence, Tuple

from swlink.opcodes import instruction as kinds
from swlink.opcodes.instruction import CALLEE_ADDRESS, RETURN_ADDRESS, ZERO, Instruction
from swlink.opcodes.model import PRO, Model
from swlink.opcodes.store import recorded_twin
from swlink.opcodes.table import Operand, Row, Table, derive_table, interpret, load_table
from swlink.system.lazy import lazy

# The kinds whose displacement says nothing of the registers that they use.
_DISPLACED = ("offset", "load", "load block", "store", "store block", "jump", "return")
_DISPLACED_BRANCHES = ("branch", "conditional")


class Decoded(Dict[int, Instruction]):
    """Instructions by word, decoded when first asked for."""

    def __init__(self, table: Table) -> None:
        self._table = table
        self._shapes: Dict[int, Tuple[Optional[Operand], Tuple[object, ...]]] = {}

    @lazy
    def _rows(self) -> List[List[Row]]:
        """By a word's top byte."""
        by_mask: Dict[Tuple[int, int], List[int]] = {}
        by_top_byte: List[List[Row]] = [[] for _ in range(256)]
        for row in self._table.rows:
            mask, code = key = row.mask >> 24, row.code >> 24
            if key not in by_mask:
                by_mask[key] = [top for top in range(256) if top & mask == code]
            for top in by_mask[key]:
                by_top_byte[top].append(row)
        return by_top_byte

    @lazy
    def shape_masks(self) -> List[int]:
        """By a word's top byte: the bits that remain when its displacement is cleared."""
        return [~_displacement_bits(rows) for rows in self._rows]

    def row(self, word: int) -> Row:
        matching = (row for row in self._rows[word >> 24] if word & row.mask == row.code)
        return next(matching, self._table.unknown)

    def __missing__(self, word: int) -> Instruction:
        # Most words differ from an earlier one in their displacement alone.
        shape = word & self.shape_masks[word >> 24]
        if shape not in self._shapes:
            row = self.row(shape)
            self[shape] = interpret(self._table, row, shape)
            self._shapes[shape] = row.number, self[shape][1:]
        if word != shape:
            number, rest = self._shapes[shape]
            self[word] = Instruction._make((number.read(word) if number else 0, *rest))
        return self[word]


def _displacement_bits(rows: List[Row]) -> int:
    if all(row.mask & 0x00FFFFFF for row in rows):
        return 0  # some words match no row, and any of their bits may name a register
    bits = 0x00FFFFFF
    for row in rows:
        if row.does in _DISPLACED + _DISPLACED_BRANCHES:
            bits &= row.number.mask if row.number else 0
        elif row.reads or row.writes:
            bits = 0
        bits &= ~row.mask
    return bits


class Machine:
    def __init__(self, model: Model, table: Table, is_recorded: bool) -> None:
        self.model, self.name = model, model.name
        self.is_recorded, self.is_whole = is_recorded, table.is_whole
        self.convention, self.descriptor = table.convention, table.descriptor
        self.decoded = Decoded(table)
        # Host words are never read with a table that is not theirs.
        self.host_decoded = Decoded(
            load_table(table.host) if table.host else table._replace(rows=[])
        )

    def shapes(self, words: Iterable[int]) -> Sequence[int]:
        """The words without their displacements. Few are distinct."""
        masks = self.decoded.shape_masks
        return array("I", (word & masks[word >> 24] for word in words))

    def from_zero(self, word: int, displacement: int) -> Optional[int]:
        """The same load, from `displacement($31)`. None if that does not fit in it."""
        number = self.decoded.row(word).number
        if not number:
            return None
        word = number.write(word, displacement) | self.model.ldl.fields["rb"].bits(ZERO)
        instruction = self.decoded[word]
        return (
            word if (instruction.base, instruction.displacement) == (ZERO, displacement) else None
        )

    def contradiction(self, model: Model) -> Optional[str]:
        """The first instruction that a rewrite needs and that `model` spells otherwise."""
        samples = {
            "nop": ({}, kinds.NOP, ZERO, ZERO),
            "call": ({"ra": RETURN_ADDRESS, "rb": CALLEE_ADDRESS}, kinds.JUMP, 26, 27),
            "br": ({"ra": RETURN_ADDRESS, "offset": -8}, kinds.BRANCH, 26, ZERO),
        }
        for name, (operands, *wanted) in samples.items():
            form = model.formats.get(name)
            if form:
                decoded = self.decoded[form.encode(**operands)] if form.holds(**operands) else None
                if not decoded or [decoded.kind, decoded.result, decoded.base] != wanted:
                    return name
                if decoded.displacement != operands.get("offset", 0):
                    return name
        return None

    def disassemble(self, word: int, address: int) -> str:
        instruction, row = self.decoded[word], self.decoded.row(word)
        if instruction.kind == kinds.OPAQUE:
            return f".word {word:#010x}"
        if instruction.kind == kinds.NOP:
            return instruction.name
        if instruction.kind in (kinds.JUMP, kinds.RETURN):
            return f"{instruction.name} ${instruction.result}, (${instruction.base})"
        if row.does in _DISPLACED_BRANCHES:
            register = (
                instruction.first if instruction.kind == kinds.CONDITIONAL else instruction.result
            )
            return f"{instruction.name} ${register}, {instruction.target(address):#x}"
        if row.does in _DISPLACED:
            register = instruction.first if instruction.kind == kinds.STORE else instruction.result
            number = (
                instruction.displacement >> 16
                if instruction.is_upper_half
                else instruction.displacement
            )
            return f"{instruction.name} ${register}, {number}(${instruction.base})"
        operands = (
            f"{'$' if it.is_register else ''}{it.read(word)}" for it in (*row.reads, *row.writes)
        )
        return f"{instruction.name} {', '.join(operands)}".rstrip()


@lru_cache(maxsize=None)
def machine_for(model: Model) -> Machine:
    """A probed or saved model only picks the recorded encoding, if there is one."""
    twin = recorded_twin(model)
    if not twin:
        return Machine(model, derive_table(model), is_recorded=False)
    if twin is not model:
        return machine_for(twin)
    return Machine(twin, load_table(twin.name), is_recorded=True)


def branch_problem(model: Model, code: Sequence[int]) -> Optional[str]:
    """Why no branch or no-op may be written into this code."""
    machine = machine_for(model)
    if machine.name == PRO:
        return "SW26010-Pro's instructions are not known well enough"
    if machine.is_recorded:
        name = machine.contradiction(model)
        return name and f"the model's `{name}` disagrees with the recorded {machine.name} table"
    if not model.knows_control_flow:
        return f"model {model.name} lacks the branches"
    return _unconfirmed(machine, code)


def _unconfirmed(machine: Machine, code: Sequence[int]) -> Optional[str]:
    """With no table, the file must show the no-op as padding, and the branch as a direct call."""
    model, decoded = machine.model, machine.decoded
    nop, branch = model.formats["nop"].opcode, model.formats["br"]
    followed = (last for last, word in zip(code, code[1:]) if word == nop)
    padded = any(decoded[last].kind == kinds.RETURN for last in followed)
    calls = [
        (at, at + 1 + decoded[word].displacement // 4)
        for at, word in enumerate(code)
        if branch.matches(word) and decoded[word].result == RETURN_ADDRESS
    ]
    if not padded or not calls or not all(0 <= target < len(code) for _, target in calls):
        return "the encoding has no recorded table, and the code does not confirm `br` and `nop`"
    return None
