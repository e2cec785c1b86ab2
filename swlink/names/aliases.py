"""The aliases that a link needs: those that the rule finds, and those that the user gave."""

import codecs
import os
import re
from typing import Collection, Dict, Iterable, List, NamedTuple, Optional, Sequence

from swlink.names.demangle import PREFIX, without_prefix
from swlink.names.launches import Launch, launched_type, parse_launch
from swlink.names.remangle import Demangler, find_kernels
from swlink.system.console import ascii_safe
from swlink.system.errors import UsageError
from swlink.system.files import read_file

_PAIR = re.compile(r"\s*([A-Za-z_$][\w.$]*)\s*=\s*([A-Za-z_$][\w.$]*)\s*", re.ASCII)
_LARGEST_FILE = 1 << 22
RUNTIME_PREFIX = "athread_"
_MANGLED_RUNTIME = re.compile(rf"({PREFIX}|)_Z(\d+)((?:__real_)?{RUNTIME_PREFIX}.+)")


class Resolution(NamedTuple):
    aliases: Dict[str, str]
    warnings: List[str]


def parse_aliases(values: Sequence[str]) -> Dict[str, str]:
    """The values of --alias: HOST=SLAVE, or @file with one a line."""
    aliases: Dict[str, str] = {}
    for value in values:
        lines = {"--alias": value}
        if value.startswith("@"):
            text = os.fsdecode(read_file(value[1:], _LARGEST_FILE).replace(codecs.BOM_UTF8, b""))
            if "\0" in text:
                raise UsageError(f"{value[1:]}: not plain text (UTF-16?); save it as UTF-8")
            numbered = enumerate((line.partition("#")[0] for line in text.splitlines()), 1)
            lines = {f"{value[1:]}:{number}": line for number, line in numbered if line.strip()}
        for place, line in lines.items():
            pair = _PAIR.fullmatch(line)
            if not pair:
                shown = ascii_safe(line.strip()[:80])
                raise UsageError(f"{place}: '{shown}' is not HOST=SLAVE, two symbols")
            host, slave = pair.groups()
            if aliases.setdefault(host, slave) != slave:
                raise UsageError(
                    f"{place}: {host} is already an alias of {aliases[host]}; drop one"
                )
    return aliases


def resolve(
    undefined: Iterable[str],
    defined: Collection[str],
    given: Dict[str, str],
    by_rule: bool,
    demangler: Demangler,
) -> Resolution:
    # A --defsym would silently override a definition, even one in a member that comes in later.
    wanted = sorted(name for name in set(undefined) if name not in defined)
    aliases = {name: given[name] for name in wanted if given.get(name) in defined}
    warnings = [
        f"--alias {host}={slave} is not used, since an input defines {host}"
        for host, slave in given.items()
        if host in defined
    ]
    others = [name for name in wanted if name not in given and by_rule]
    for name, symbols in find_kernels(others, defined, demangler).items():
        aliases[name] = symbols[0]
        if len(symbols) > 1:
            warnings.append(
                f"{name} can mean {' or '.join(symbols)}; took the first; choose with --alias"
            )
    unserved = [name for name in others if name not in aliases]
    aliases.update(_runtime_functions(unserved))
    return Resolution({**aliases, **_generated_proxies(unserved, defined, demangler)}, warnings)


def _runtime_functions(wanted: List[str]) -> Dict[str, str]:
    """The vendor's headers lack extern "C", so C++ asks for the runtime by mangled names.

    It is taken to be there: an old ld does not show a library from which nothing was taken yet.
    """
    matches = filter(None, map(_MANGLED_RUNTIME.fullmatch, wanted))
    return {it.group(): it.group(1) + it.group(3)[: int(it.group(2))] for it in matches}


def _generated_proxies(
    wanted: List[str], defined: Collection[str], demangler: Demangler
) -> Dict[str, str]:
    proxies = {}
    for name in wanted:
        launch = parse_launch(name)
        if launch and launch.proxy and not rival_launch(name, defined, demangler):
            proxies[name] = launch.proxy
    return proxies


def rival_launch(name: str, defined: Collection[str], demangler: Demangler) -> Optional[Launch]:
    """A slave's proxy for the same parameters. The two sides then disagree on a size or result."""
    visible = sorted(it for it in defined if it.startswith(PREFIX) and parse_launch(it))
    if not visible:
        return None
    readable = demangler([name, *map(without_prefix, visible)], [])
    wanted = launched_type(readable[name]).partition("(")[2]
    for symbol in visible if wanted else ():
        if launched_type(readable[without_prefix(symbol)]).partition("(")[2] == wanted:
            return parse_launch(symbol)
    return None
