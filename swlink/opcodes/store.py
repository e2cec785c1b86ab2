"""Model files: JSON, in which an operand field is [lowest bit, width, unit]."""

import json
import os
from functools import lru_cache
from typing import Any, List, Optional, Tuple

from swlink.opcodes.model import (
    ALPHA,
    OPERANDS,
    PRO,
    REGISTER_OPERANDS,
    REQUIRED,
    SW26010,
    Field,
    Format,
    Model,
    required_opcodes_differ,
)
from swlink.system.errors import SwlinkError
from swlink.system.files import read_file, shipped

FILE_FORMAT = 1
# The names that --isa takes, and that reports show.
RECORDED = (SW26010, PRO)
_LARGEST_FILE = 1 << 20


@lru_cache(maxsize=None)
def recorded_models() -> List[Model]:
    return [_parse_model(name, shipped(f"isa/{name}.json")) for name in (*RECORDED, ALPHA)]


def recorded_twin(model: Model) -> Optional[Model]:
    """The recorded model that has the same ldl, ldi and ldih."""

    def signature(each: Model) -> List[Tuple[int, int]]:
        forms = (each.formats[name] for name in REQUIRED)
        return [(form.opcode, form.fields["ra"].shift) for form in forms]

    return next((it for it in recorded_models() if signature(it) == signature(model)), None)


def load_model(name_or_path: str) -> Model:
    if name_or_path in RECORDED:
        return recorded_models()[RECORDED.index(name_or_path)]
    if not os.path.exists(name_or_path):
        raise SwlinkError(f"--isa {name_or_path}: no such model; use {SW26010}, {PRO} or a file")
    return _parse_model(name_or_path, read_file(name_or_path, _LARGEST_FILE))


def _parse_model(name_or_path: str, text: bytes) -> Model:
    try:
        document = json.loads(text)
        if document["format"] != FILE_FORMAT:
            raise SwlinkError(
                f"{name_or_path}: model format {document['format']!a} is not {FILE_FORMAT}; "
                "upgrade swlink, or save the model again"
            )
        rows = document["instructions"]
        formats = {name: _parse_format(name, rows[name]) for name in (*REQUIRED, *rows)}
        if not required_opcodes_differ(formats):
            raise ValueError("ldl, ldi and ldih share an opcode")
        return Model(ascii(document["name"]).strip("'"), formats)
    except (ValueError, TypeError, KeyError, RecursionError) as error:
        cause = f"missing or unknown key {error}" if isinstance(error, KeyError) else error
        raise SwlinkError(
            f"{name_or_path}: not an opcode model ({cause}); save one with `swlink probe -o FILE`"
        ) from None


def _parse_format(mnemonic: str, row: Any) -> Format:
    opcode = taken = int(row["opcode"], 16)
    fields = {}
    for name in OPERANDS[mnemonic]:
        shift, width, unit = row[name]
        is_register = name in REGISTER_OPERANDS
        if not (
            all(type(number) is int for number in (shift, width, unit))
            and shift >= 0
            and 5 <= width <= 32 - shift
            and unit in ((1,) if is_register else (1, 2, 4, 8))
        ):
            raise ValueError(f"bad field {name} of {mnemonic}")
        fields[name] = Field(shift, width, unit, signed=not is_register)
        if taken & fields[name].mask:
            raise ValueError(f"field {name} of {mnemonic} overlaps another")
        taken |= fields[name].mask
    if mnemonic in REQUIRED and fields["disp"].unit << fields["disp"].width < 1 << 16:
        raise ValueError(f"{mnemonic} lacks a 16-bit displacement")
    if not 0 <= opcode <= 0xFFFFFFFF:
        raise ValueError(f"bad opcode of {mnemonic}")
    return Format(mnemonic, opcode, fields)


def model_text(model: Model) -> str:
    rows = []
    for mnemonic, form in model.formats.items():
        fields = {name: [part.shift, part.width, part.unit] for name, part in form.fields.items()}
        rows.append(
            f'    "{mnemonic}": ' + json.dumps({"opcode": f"{form.opcode:#010x}", **fields})
        )
    head = f'{{\n  "format": {FILE_FORMAT},\n  "name": {json.dumps(model.name)},\n'
    return head + '  "instructions": {\n' + ",\n".join(rows) + "\n  }\n}\n"
