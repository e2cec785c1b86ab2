"""The options that several commands share, by their group in the help."""

from typing import Any, Callable, Dict, Sequence

import typer

from swlink.program.job import CACHE_SIZES, SHARE_SIZES, StatedSize

_LONGEST_WAIT = 7 * 24 * 3600


def number(text: str) -> int:
    digits, factor = (text[:-1], 1024) if text[-1:] in ("k", "K") else (text, 1)
    try:
        value = int(digits, 0) * factor
    except ValueError:
        value = -1
    if not 0 <= value < 1 << 64:
        raise typer.BadParameter(f"'{text}' is not a number such as 512, 0x200 or 64K")
    return value


def need(text: str) -> StatedSize:
    name, _, size = text.rpartition("=")
    if not name:
        raise typer.BadParameter(f"'{text}' is not a name and a size, such as walk=4K")
    return StatedSize(name, number(size))


def kibibytes(allowed: Sequence[int]) -> Callable[[str], int]:
    def parse(text: str) -> int:
        size = text.upper().rstrip("K")
        if size not in map(str, allowed):
            raise typer.BadParameter(f"'{text}' is none of {', '.join(map(str, allowed))} (KiB)")
        return int(size)

    return parse


def seconds(text: str) -> int:
    if not text.isdecimal() or not 0 < int(text) <= _LONGEST_WAIT:
        raise typer.BadParameter(f"'{text}' is no number of seconds from 1 to {_LONGEST_WAIT}")
    return int(text)


def path(text: str) -> str:
    if not text:
        raise typer.BadParameter("the file name is empty")
    return text


def switch(names: str, purpose: str, group: str = "") -> Any:
    return typer.Option(False, *names.split(), help=purpose, rich_help_panel=group)


def value(names: str, placeholder: str, purpose: str, group: str = "", default: Any = None) -> Any:
    parsers: Dict[str, Callable[[str], object]] = {
        **dict.fromkeys(("ADDRESS", "BYTES", "N"), number),
        **dict.fromkeys(("FUNCTION=BYTES", "KERNEL=BYTES"), need),
        "FILE": path,
        "SECONDS": seconds,
        "0|32|128": kibibytes(CACHE_SIZES),
        "KIB": kibibytes(SHARE_SIZES),
    }
    return typer.Option(
        default,
        *names.split(),
        metavar=placeholder,
        help=purpose,
        rich_help_panel=group,
        parser=parsers.get(placeholder),
    )


_REWRITES, _LDM, _NAMES, _TOOLS, _OUTPUT = "Rewrites", "LDM", "Names", "Toolchain", "Output"

RELAX = switch("--relax", "turn calls into direct branches", _REWRITES)
TABLES = switch("--tables", "move read-only tables and constants into the LDM", _REWRITES)
ONLY = value("--only", "FUNCTION", "patch only this; a name or glob, repeatable", _REWRITES)
SKIP = value("--skip", "FUNCTION", "do not patch this; a name or glob, repeatable", _REWRITES)
STRICT = switch("--strict", "fail if a GOT load is left, or on any mistake", _REWRITES)
PATCH = switch("--patch", "patch on SW26010-Pro too", _REWRITES)
NO_PATCH = switch("--no-patch", "only add aliases", _REWRITES)

LDM_BUDGET = value("--ldm-budget", "BYTES", "the largest table allowed; may be 0", _LDM)
PREFER = value("--prefer", "SYMBOL", "serve this table or function first; repeatable", _LDM)
NO_LDM_STACK = switch("--no-ldm-stack", "the job runs without `bsub -b`", _LDM)
LDM_STACK = switch("--ldm-stack", "it runs with it after all", _LDM)
STACK = value("--stack", "FUNCTION=BYTES", "what it needs, with its calls; repeatable", _LDM)
HEAP = value("--heap", "KERNEL=BYTES", "what it takes by ldm_malloc; repeatable", _LDM)
CACHE_SIZE = value("--cache-size", "0|32|128", "on Pro, the job's cache in KiB (default: 32)", _LDM)
LDM_SHARE_SIZE = value("--ldm-share-size", "KIB", "on Pro, each core's shared part", _LDM)
LDM_SIZE = value("--ldm-size", "BYTES", "the capacity (default: 64K; on Pro 224K)", _LDM)
LDM_BASE = value("--ldm-base", "ADDRESS", "the address that stands for LDM address 0", _LDM)

ALIAS = value("--alias", "HOST=SLAVE", "join two symbols; @FILE holds one pair a line", _NAMES)
NO_RENAME = switch("--no-rename", "add no aliases but those of --alias", _NAMES)
COPY_PACK = value("--copy-pack", "FILE", "a C header that defines SWLINK_COPY_PACK", _NAMES)

SLAVE_CC = value("--slave-cc", "CC", "the slave compiler (default: sw5gcc or swgcc)", _TOOLS)
ISA = value("--isa", "NAME|FILE", "the opcodes: sw26010, sw26010-pro or a saved model", _TOOLS)

QUIET = switch("--quiet", "print no summary line", _OUTPUT)
VERBOSE = switch("-v --verbose", "show each command as it runs, with its time", _OUTPUT)
DRY_RUN = switch("--dry-run", "show what would be done, and do none of it", _OUTPUT)
KEEP_TEMPS = switch("--keep-temps", "keep the files of the rounds", _OUTPUT)

OUTPUT = value("-o --output", "FILE", "where to write (default: in place)")
ELF = typer.Argument(..., metavar="ELF")
