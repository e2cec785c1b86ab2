"""`swlink probe`."""

from typing import Optional

from swlink.link.request import Request
from swlink.link.toolchain import standalone_toolchain
from swlink.opcodes.model import Field
from swlink.opcodes.store import RECORDED, model_text
from swlink.program.job import Job
from swlink.rewrite.settings import Settings
from swlink.system.console import show
from swlink.system.errors import SwlinkError
from swlink.system.files import write_file


def run(output: Optional[str], settings: Settings, job: Job, request: Request) -> int:
    with standalone_toolchain(request) as toolchain:
        model = toolchain.forced_model or next(toolchain.probed_models(), None)
        if not model:
            raise SwlinkError(
                f"cannot probe: {toolchain.why_probing_fails()}; "
                f"pass --slave-cc, or --isa {' or '.join(RECORDED)}"
            )
    lines = [f"model: {model.name}"]
    for mnemonic, form in model.formats.items():
        fields = " ".join(_bits(name, field) for name, field in form.fields.items())
        lines.append(f"  {mnemonic:<5} {form.opcode:08x}  {fields}".rstrip())
    if output:
        write_file(output, memoryview(model_text(model).encode()))
    show("\n".join(lines))
    return 0


def _bits(name: str, field: Field) -> str:
    unit = f"*{field.unit}" if field.unit > 1 else ""
    return f"{name}[{field.shift + field.width - 1}:{field.shift}]{unit}"
