"""`swlink explain`."""

import re
from typing import List

from swlink.cli.opening import open_executable
from swlink.link.request import Request
from swlink.link.toolchain import standalone_toolchain
from swlink.program.program import Program
from swlink.report.explain import explain
from swlink.rewrite.settings import Settings
from swlink.system.console import ascii_safe, show
from swlink.system.errors import UsageError


def run(path: str, addresses: List[str], settings: Settings, request: Request) -> int:
    for text in addresses:
        if not re.fullmatch(r"(0[xX])?[0-9a-fA-F]{1,16}", text):
            raise UsageError(f"'{text}' is not an address in hexadecimal, such as 0x4ff0410128")
    elf = open_executable(path)
    with standalone_toolchain(request, settings.isa) as toolchain:
        program = Program(elf, toolchain.models(probe_first=False), settings.ldm_base)
    show(ascii_safe("\n".join(explain(program, [int(text, 16) for text in addresses]))))
    return 0
