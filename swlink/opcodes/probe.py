"""Learn an opcode model from the slave assembler.

An operand's field shows in the bits that change with it; what no operand changes is the opcode.
Further rows, which took no part in the learning, must then come out as predicted.
"""

from typing import Callable, Dict, List, NamedTuple, Optional, Sequence, Tuple

from swlink.opcodes.model import (
    FOR_RELAXING,
    OPERANDS,
    PROBED,
    REGISTER_OPERANDS,
    REQUIRED,
    Field,
    Format,
    Model,
    required_opcodes_differ,
)
from swlink.opcodes.store import recorded_models
from swlink.system.files import shipped

# From assembly source to its words, or None where the assembler refuses it.
Assembler = Callable[[str], Optional[Sequence[int]]]
Operands = Dict[str, int]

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


def _spellings(for_relaxing: bool) -> Tuple[List[Template], List[Template]]:
    """Each mnemonic's first line, and each one's last."""
    first: Dict[str, Template] = {}
    last: Dict[str, Template] = {}
    for line in shipped("isa/probe.s").decode().splitlines():
        mnemonic = line.split()[0]
        is_wanted = for_relaxing or mnemonic not in FOR_RELAXING
        if mnemonic in OPERANDS and is_wanted:
            last[mnemonic] = Template(mnemonic, line)
            first.setdefault(mnemonic, last[mnemonic])
    return list(first.values()), list(last.values())


def _source(templates: Sequence[Template]) -> str:
    rows = (template.text.format(**row) for template in templates for row in template.rows())
    return _PREAMBLE + "\n".join(rows) + "\n"


def first_source(for_relaxing: bool = True) -> str:
    """What `probe` assembles first, and most often all that it assembles."""
    return _source(_spellings(for_relaxing)[0])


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


def _agree(probed: Format, recorded: Format) -> bool:
    rows = Template(probed.mnemonic, "").rows()
    return all(probed.encode(**row) == recorded.encode(**row) for row in rows)


def probe(assemble: Assembler, for_relaxing: bool = True) -> Optional[Model]:
    templates, others = _spellings(for_relaxing)
    formats = _learn_all(assemble, templates)
    if not formats:
        required = _learn_all(assemble, templates[: len(REQUIRED)])
        if not required:
            return None
        formats = _learn_all(assemble, others)
        if formats:
            templates = others
        else:
            formats = {**required, **_learn_any(assemble, templates[len(REQUIRED) :])}
            untried = [it for it in others if it not in templates and it.mnemonic not in formats]
            formats.update(_learn_any(assemble, untried))
    if not required_opcodes_differ(formats):
        return None
    if all(_may_have_64_registers(formats[name]) for name in REQUIRED):
        wide = [template._replace(register_bits=6) for template in templates]
        wide_required = _learn_all(assemble, wide[: len(REQUIRED)])
        if wide_required:
            optional = [it for it in wide[len(REQUIRED) :] if it.mnemonic in formats]
            formats.update(wide_required)
            formats.update(_learn_any(assemble, optional))
    for recorded in recorded_models():
        if all(_agree(formats[name], recorded.formats[name]) for name in REQUIRED):
            return Model(recorded.name, {**recorded.formats, **formats})
    return Model(PROBED, formats)
