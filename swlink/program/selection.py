"""The functions and tables that a user names: mangled, demangled, or by a glob."""

from difflib import get_close_matches
from fnmatch import fnmatchcase
from typing import Callable, Dict, Iterable, List, NamedTuple, Sequence, Set

from swlink.names.demangle import PREFIX, demangle, run_demangler, without_prefix
from swlink.names.remangle import outline
from swlink.program.job import StatedSize
from swlink.program.program import Program
from swlink.system.errors import SwlinkError


class Matches(NamedTuple):
    symbols: Set[str]
    # The patterns that match nothing.
    unknown: List[str]


def match(patterns: Sequence[str], symbols: Iterable[str]) -> Matches:
    spellings = _spellings(set(symbols)) if patterns else {}
    matches = Matches(set(), [])
    for pattern in patterns:
        # A signature may hold a `*` or a `[`, so the exact spelling comes first.
        matching = [pattern] if pattern in spellings else []
        matching = matching or [it for it in spellings if fnmatchcase(it, pattern)]
        matches.symbols.update(*map(spellings.__getitem__, matching))
        if not matching:
            matches.unknown.append(pattern)
    return matches


def _spellings(symbols: Set[str]) -> Dict[str, Set[str]]:
    by_spelling: Dict[str, Set[str]] = {}
    # A .cold or .constprop part goes with its function.
    whole = {symbol: symbol.partition(".")[0] or symbol for symbol in symbols}
    signatures = demangle(whole.values())
    qualified = run_demangler(map(without_prefix, signatures), ["--no-params"])
    for symbol, name in whole.items():
        full = qualified[without_prefix(name)]
        parts = outline(full)
        spelled = (symbol, without_prefix(symbol), without_prefix(name), signatures[name], full)
        for spelling in (*spelled, "::".join(parts), parts[-1]):
            for prefix in ("", PREFIX):
                by_spelling.setdefault(prefix + spelling, set()).add(symbol)
    return by_spelling


class Scope(NamedTuple):
    # Of some addresses, those that may not be patched.
    left_out: Callable[[Sequence[int]], List[int]]
    warnings: List[str]


def scope(program: Program, only: Sequence[str], skip: Sequence[str]) -> Scope:
    """Where --only and --skip allow a patch."""
    if not only and not skip:
        return Scope(lambda _: [], [])
    name = program.labels.function
    starts = [it.start for it in program.code.functions] + [it.address for it in program.code.sites]
    functions = set(map(name, starts))
    chosen, skipped = match(only, functions), match(skip, functions)
    warnings = [
        f"{option} {pattern}: no slave function has that name; see `swlink report`"
        for option, matches in (("--only", chosen), ("--skip", skipped))
        for pattern in matches.unknown
    ]
    allowed = (chosen.symbols if only else functions) - skipped.symbols
    return Scope(lambda addresses: [it for it in addresses if name(it) not in allowed], warnings)


def declared(program: Program, needs: Sequence[StatedSize]) -> Dict[int, int]:
    """The size that is stated for each function, by its address."""
    addresses = program.function_addresses if needs else {}
    sizes = {}
    for need in needs:
        for symbol in match([need.name], addresses).symbols:
            sizes.update(dict.fromkeys(addresses[symbol], need.size))
    return sizes


def require_known(option: str, patterns: Sequence[str], noun: str, symbols: Iterable[str]) -> None:
    symbols = set(symbols) if patterns else set()
    for pattern in match(patterns, symbols).unknown:
        advice = nearest(pattern, symbols)
        raise SwlinkError(f"{option} {pattern}: no {noun} has that name; {advice}")


def nearest(pattern: str, symbols: Iterable[str]) -> str:
    names = sorted({name.partition("(")[0] for name in demangle(symbols).values()})
    closest = get_close_matches(pattern, names, cutoff=0)
    return f"the nearest: {', '.join(closest)}" if closest else "the file has none"
