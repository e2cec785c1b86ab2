"""Learn an opcode model from the slave assembler.

An operand's field shows in the bits that change with it; what no operand changes is the opcode.
Further rows, which took no part in the learning, must then come out as predicted.
A few common instructions pick a recorded encoding. The others are tried only if none fits.
"""

from typing import Callable, Dict, List, NamedTuple, Optional, Sequence, Tuple

from swlink.opcodes.model import (
    OPERANDS,
    PROBED,
    REGISTER_OPERANDS,
    REQUIRED,
    Field,
    Format,
    Model,
    required_opcodes_differ,
)
from swlink.opcodes.store import RECORDED, recorded_twin
from swlink.system.files import shipped

# From assembly source to its words, or None where the assembler refuses it.
Assembler = Callable[[str], Optional[Sequence[int]]]
Operands = Dict[str, int]

_COMMON = (*REQUIRED, "nop", "call", "br")
_PREAMBLE = '\t.set noat\n\t.section .text1,"ax",@progbits\n'
# No row has ra equal to rb with no displacement: the assembler may drop that as a no-op.
_BASELINE = {"ra": 5, "rb": 9, "rc": 12, "disp": 0, "hint": 0, "offset": 0}
_CHECKS = (
    {"ra": 27, "rb": 29, "rc": 3, "disp": -0x8000, "hint": 0x554, "offset": -0x2AA8},
    {"ra": 0, "rb": 31, "rc": 18, "disp": 0x5558, "hint": -0xAA8, "offset": 0x1554},
)


class Template(NamedTuple):
    mnemonic: str
    text: str
    register_bits: int = 5

    def unit(self, operand: str) -> int:
        if operand == "disp":
            # Pro's loads and stores take only multiples of 8.
            return 1 if self.mnemonic in ("ldi", "ldih") else 8
        return 1 if operand in REGISTER_OPERANDS else 4

    def rows(self) -> List[Operands]:
        """The baseline; for each operand its lowest bit and all its bits changed; the checks."""
        names = OPERANDS[self.mnemonic]
        baseline = {name: _BASELINE[name] for name in names}
        rows = [baseline]
        for name in names:
            if name in REGISTER_OPERANDS:
                values = (baseline[name] ^ 1, baseline[name] ^ ((1 << self.register_bits) - 1))
            else:
                values = (self.unit(name), -self.unit(name))
            rows += [{**baseline, name: value} for value in values]
        return rows + [{name: check[name] for name in names} for check in _CHECKS]

    def learn(self, words: Sequence[int]) -> Optional[Format]:
        fields = {}
        opcode = words[0]
        for position, name in enumerate(OPERANDS[self.mnemonic]):
            lowest, every = (words[0] ^ word for word in words[1 + 2 * position :][:2])
            if not 0 < lowest < every:
                return None
            shift = lowest.bit_length() - 1
            signed = name not in REGISTER_OPERANDS
            fields[name] = Field(shift, every.bit_length() - shift, self.unit(name), signed)
            opcode &= ~fields[name].mask
        form = Format(self.mnemonic, opcode, fields)
        rows = zip(self.rows(), words)
        predicted = all(form.holds(**row) and form.encode(**row) == word for row, word in rows)
        return form if predicted else None


def _spellings() -> Tuple[List[Template], List[Template]]:
    """Each mnemonic's first line, and each one's last."""
    first: Dict[str, Template] = {}
    last: Dict[str, Template] = {}
    for line in shipped("isa/probe.s").decode().splitlines():
        mnemonic = line.split()[0]
        if mnemonic in OPERANDS:
            last[mnemonic] = Template(mnemonic, line)
            first.setdefault(mnemonic, last[mnemonic])
    return list(first.values()), list(last.values())


def _source(templates: Sequence[Template]) -> str:
    rows = (template.text.format(**row) for template in templates for row in template.rows())
    return _PREAMBLE + "\n".join(rows) + "\n"


def _common() -> List[Template]:
    return [template for template in _spellings()[0] if template.mnemonic in _COMMON]


def first_source() -> str:
    """What `probe` assembles first, and most often all that it assembles."""
    return _source(_common())


def _learn_all(assemble: Assembler, templates: Sequence[Template]) -> Dict[str, Format]:
    """The formats of all the templates, from one run of the assembler, or of none."""
    words = assemble(_source(templates)) or ()
    formats = {}
    for template in templates:
        count = len(template.rows())
        form = template.learn(words[:count]) if len(words) >= count else None
        if not form:
            return {}
        formats[template.mnemonic], words = form, words[count:]
    return formats


def _learn_any(assemble: Assembler, templates: Sequence[Template]) -> Dict[str, Format]:
    """Halve the list until the lines that the assembler refuses stand alone."""
    formats = _learn_all(assemble, templates) if templates else {}
    if formats or len(templates) < 2:
        return formats
    half = len(templates) // 2
    return {**_learn_any(assemble, templates[:half]), **_learn_any(assemble, templates[half:])}


def _may_have_64_registers(form: Format) -> bool:
    """Whether the bit above each register field is unaccounted for."""
    above = [1 << (form.fields[name].shift + 5) for name in ("ra", "rb")]
    return all(bit & form.opcode_mask & ~form.opcode for bit in above)


def probe(assemble: Assembler) -> Optional[Model]:
    common = _common()
    formats = _learn_all(assemble, common)
    if not formats:
        formats = _learn_all(assemble, common[: len(REQUIRED)])
        if not formats:
            return None
        formats.update(_learn_any(assemble, common[len(REQUIRED) :]))
    if not required_opcodes_differ(formats):
        return None
    twin = recorded_twin(Model(PROBED, formats))
    if twin:
        name = twin.name if twin.name in RECORDED else PROBED
        return Model(name, {**twin.formats, **formats})
    return Model(PROBED, _learn_the_rest(assemble, formats))


def _learn_the_rest(assemble: Assembler, known: Dict[str, Format]) -> Dict[str, Format]:
    formats, accepted = dict(known), _common()
    for spellings in _spellings():
        untried = [it for it in spellings if it.mnemonic not in formats and it not in accepted]
        formats.update(_learn_any(assemble, untried))
        accepted += untried
    if all(_may_have_64_registers(formats[name]) for name in REQUIRED):
        wide = [it._replace(register_bits=6) for it in accepted if it.mnemonic in formats]
        wide_required = _learn_all(assemble, wide[: len(REQUIRED)])
        if wide_required:
            formats.update(wide_required)
            formats.update(_learn_any(assemble, wide[len(REQUIRED) :]))
    return formats
