"""Parsing swlink's own arguments."""

import argparse
from typing import Any, Dict, List, NoReturn, Tuple

from swlink import __version__
from swlink.errors import UsageError
from swlink.flags import COMMANDS, FLAGS, SHORT_FLAGS
from swlink.options import Options

_REPEATED = ("--alias", "--prefer")
_LINK_USAGE = "swlink [link] [options] [--] DRIVER ARGS..."
_DESCRIPTION = (
    "Put swlink in front of a Sunway link: swlink sw5g++ -mhybrid host.o slave.o -o app. "
    "Host C++ then finds slave C++, and slave code loads no addresses from main memory. "
    "`swlink COMMAND -h` lists a command's options."
)


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}; see `{self.prog} -h`")


def _number(text: str) -> int:
    digits, factor = (text[:-1], 1024) if text[-1:] in ("k", "K") else (text, 1)
    try:
        value = int(digits, 0) * factor
    except ValueError:
        value = -1
    if not 0 <= value < 1 << 64:
        raise argparse.ArgumentTypeError(f"'{text}' is not a number such as 512, 0x200 or 64K")
    return value


def _path(text: str) -> str:
    if not text:
        raise argparse.ArgumentTypeError("the file name is empty")
    return text


def _add_flag(parser: argparse.ArgumentParser, name: str, is_listed: bool) -> None:
    placeholder, description = FLAGS[name]
    settings: Dict[str, Any] = {"metavar": placeholder} if placeholder else {"action": "store_true"}
    if placeholder in ("ADDRESS", "BYTES"):
        settings["type"] = _number
    if name in _REPEATED:
        settings.update(action="append", default=[])
    short = [letter for letter, long in SHORT_FLAGS.items() if long == name]
    parser.add_argument(
        *short, name, help=description if is_listed else argparse.SUPPRESS, **settings
    )


def parse(words: List[str]) -> Tuple[Options, argparse.Namespace]:
    usage = f"{_LINK_USAGE}\n       swlink COMMAND [options] ..."
    root = _Parser(prog="swlink", usage=usage, description=_DESCRIPTION)
    root.add_argument("--version", action="version", version=f"swlink {__version__}")
    subparsers = root.add_subparsers(dest="command", metavar="COMMAND", prog="swlink")
    parsers = {
        name: subparsers.add_parser(name, help=purpose, description=purpose, allow_abbrev=False)
        for name, (_, purpose) in COMMANDS.items()
    }
    parsers["link"].usage = _LINK_USAGE
    parsers["patch"].add_argument("file", metavar="ELF")
    parsers["patch"].add_argument(
        "-o", "--output", type=_path, metavar="OUT", help="default: in place"
    )
    parsers["reserve"].add_argument("--slots", metavar="N", type=_number, required=True)
    parsers["reserve"].add_argument(
        "-o", "--output", type=_path, metavar="OBJECT", default="got1.o"
    )
    parsers["report"].add_argument("files", metavar="FILE", nargs="+")
    parsers["report"].add_argument("--json", action="store_true", help="list everything, as JSON")
    parsers["verify"].add_argument("file", metavar="ELF")
    parsers["verify"].add_argument(
        "--original", type=_path, metavar="FILE", help="the file before the patch"
    )
    parsers["probe"].add_argument(
        "-o", "--output", type=_path, metavar="FILE", help="save it, for --isa"
    )
    for name, (flags, _) in COMMANDS.items():
        for flag in flags:
            _add_flag(parsers[name], flag, is_listed=name != "include-dir")

    arguments, unknown = root.parse_known_args(words)
    if not arguments.command:
        root.error("no command; try `swlink sw5g++ host.o slave.o -o app`")
    if unknown:
        parsers[arguments.command].error(f"unknown argument {unknown[0]}")
    given = {name: value for name, value in vars(arguments).items() if name in Options._fields}
    options = Options(**given)
    if options.patch and options.no_patch:
        raise UsageError("--patch and --no-patch contradict each other; drop one")
    return options, arguments
