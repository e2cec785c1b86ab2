"""`swlink explain`."""

import os
import re
import sys
from typing import List

from swlink.cli.collecting import open_files
from swlink.cli.opening import open_executable
from swlink.elf.archive import is_archive
from swlink.elf.image import ET_REL, Elf
from swlink.link.request import Request
from swlink.link.toolchain import standalone_toolchain
from swlink.program.job import Job
from swlink.program.program import Program
from swlink.program.selection import match
from swlink.report.executable import memory_facts
from swlink.report.explain import Explainer
from swlink.rewrite.settings import Settings
from swlink.system.console import ascii_safe, show
from swlink.system.errors import SwlinkError, UsageError
from swlink.system.files import map_file, read_stream

# As logs print one: `PC=0x4ff04102d0:`, `0000004ff04102d0`, `[0X4FF04102D0],`.
_ADDRESS = re.compile(r"(?:\w+\s*[=:]\s*)?\W*(?:0x)?([0-9a-f]{1,16})\W*", re.IGNORECASE)
_IN_A_LOG = re.compile(r"(?<![0-9a-z])(?:0x)?([0-9a-f]{10,16})(?![0-9a-z])", re.IGNORECASE)
_IN_A_FUNCTION = re.compile(r"(.+)\+(?:0x)?([0-9a-f]{1,8})", re.IGNORECASE)
_LARGEST_LOG = 1 << 28


def run(path: str, words: List[str], settings: Settings, job: Job, request: Request) -> int:
    words = [] if words == ["-"] else words
    for word in words:
        if not (_IN_A_FUNCTION.fullmatch(word) or _ADDRESS.fullmatch(word)):
            raise UsageError(
                f"'{word}' is not an address in hexadecimal, such as 0x4ff0410128 or func+0x28"
            )
    if not words and (not sys.stdin or sys.stdin.isatty()):
        raise UsageError("no address; give one, or pipe the job's log to standard input")
    explainer = _open(path, settings, job, request)
    addresses = [address for word in words for address in _addresses(explainer, word)]
    if not words:
        log = os.fsdecode(read_stream("-", _LARGEST_LOG))
        seen = dict.fromkeys(int(digits, 16) for digits in _IN_A_LOG.findall(log))
        addresses = [it for it in seen if explainer.program.code.holds(it & ~3)]
        if not addresses:
            raise SwlinkError(f"{path}: the log has no address of its slave code; check the file")
    show(ascii_safe("\n".join(explainer.explain(addresses))))
    return 0


def _addresses(explainer: Explainer, word: str) -> List[int]:
    relative, plain = _IN_A_FUNCTION.fullmatch(word), _ADDRESS.fullmatch(word)
    if relative:
        return explainer.in_function(relative.group(1), int(relative.group(2), 16))
    # `add` and `f1` are hexadecimal too.
    if word.isidentifier() and match([word], explainer.program.function_addresses).symbols:
        return explainer.in_function(word, 0)
    return explainer.at(int(plain.group(1), 16)) if plain else []


def _open(path: str, settings: Settings, job: Job, request: Request) -> Explainer:
    data = map_file(path)
    if is_archive(data) or Elf(path, data).kind == ET_REL:
        (found,) = open_files([path], None, settings, job, request)
        if not found.studies:
            raise SwlinkError(f"{path}: it has no slave code; pass a slave object, or the program")
        facts, joined = found.studies[0].facts, next(it.joined for it in found.parts if it.joined)
        return Explainer(facts.program, lambda: facts, joined)
    elf = open_executable(path)
    with standalone_toolchain(request) as toolchain:
        program = Program(elf, toolchain.models(probe_first=False), job)
    return Explainer(program, lambda: memory_facts(program.as_linked()))
