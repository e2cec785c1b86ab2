"""`swlink probe`."""

from argparse import Namespace

from swlink.errors import SwlinkError, show
from swlink.files import write_file
from swlink.opcodes.model import Field
from swlink.opcodes.store import RECORDED, model_text
from swlink.options import Options
from swlink.toolchain import Toolchain


def run(arguments: Namespace, _options: Options, toolchain: Toolchain) -> int:
    model = toolchain.forced_model or next(toolchain.probed_models(), None)
    if not model:
        raise SwlinkError(
            f"cannot probe: {toolchain.complaint}; "
            f"pass --slave-cc, or --isa {' or '.join(RECORDED)}"
        )
    lines = [f"model: {model.name}"]
    for mnemonic, form in model.formats.items():
        fields = " ".join(_bits(name, field) for name, field in form.fields.items())
        lines.append(f"  {mnemonic:<5} {form.opcode:08x}  {fields}".rstrip())
    if arguments.output:
        write_file(arguments.output, memoryview(model_text(model).encode()))
    show("\n".join(lines))
    return 0


def _bits(name: str, field: Field) -> str:
    unit = f"*{field.unit}" if field.unit > 1 else ""
    return f"{name}[{field.shift + field.width - 1}:{field.shift}]{unit}"
