"""Demangling by c++filt, one call for all names. Without one, names stay mangled."""

import os
import re
import shutil
from typing import Dict, Iterable, Optional, Sequence

from swlink.system.process import Runner

PREFIX = "slave_"
_LONG_NAME = 1000


def without_prefix(name: str) -> str:
    return name[len(PREFIX) :] if name.startswith(PREFIX) else name


def run_demangler(
    names: Iterable[str], options: Sequence[str] = (), program: Optional[str] = None
) -> Dict[str, str]:
    readable = {name: name for name in names}
    mangled = [name for name in readable if name.startswith("_Z") and name.isprintable()]
    program = program or (shutil.which("c++filt") if mangled else None)
    if mangled and program:
        text = os.fsencode("\n".join(mangled) + "\n")
        # Since 2.32 c++filt skips long names unless told otherwise; older ones refuse the option.
        unlimited = ["--no-recurse-limit"] if max(map(len, mangled)) > _LONG_NAME else []
        with Runner() as runner:
            answer = runner.run([program, *options, *unlimited], text)
            if answer.status and unlimited:
                answer = runner.run([program, *options], text)
        lines = os.fsdecode(answer.stdout).splitlines()
        if len(lines) == len(mangled):
            readable.update(zip(mangled, lines))
    return readable


def demangle(names: Iterable[str], keep_prefix: bool = False) -> Dict[str, str]:
    """Each symbol as its source spells it. `keep_prefix` keeps the two sides apart."""
    bare = {name: without_prefix(name) for name in names}
    readable = run_demangler(bare.values())
    return {
        name: (PREFIX if keep_prefix and plain != name else "") + readable[plain]
        for name, plain in bare.items()
    }


_plain_names: Dict[str, str] = {}


def plain_names(symbols: Iterable[str]) -> Dict[str, str]:
    """For a message: with no parameters, and without the number of a function's static."""
    bare = {it: re.sub(r"\.\d+$", "", without_prefix(it)) for it in symbols}
    for name in bare.values():
        simple = re.match(r"_ZL?(\d+)", name)
        if simple and name[simple.end() + int(simple.group(1)) :][:1] != "I":
            _plain_names[name] = name[simple.end() :][: int(simple.group(1))]
    missing = [it for it in bare.values() if it not in _plain_names]
    _plain_names.update(run_demangler(missing, ["--no-params"]))
    return {symbol: _plain_names[name] for symbol, name in bare.items()}


def plain_name(symbol: str) -> str:
    return plain_names([symbol])[symbol]
