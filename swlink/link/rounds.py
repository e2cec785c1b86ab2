"""Link with a guess, derive the next guess from the result, and stop when it is the same.

Round one is lenient, and always runs. A rebuild has the bytes of a clean build: it starts from the
previous output's recipe only where the rounds can end at no other table.
"""

import gc
from functools import lru_cache
from typing import Dict, Iterable, List, NamedTuple, Optional, Sequence, Tuple

from swlink.analysis.loads import DYNAMIC
from swlink.elf.image import MAGIC, Elf
from swlink.elf.symbols import Symbols
from swlink.elf.table import TABLE_SYMBOL
from swlink.link import naming
from swlink.link.generated import proxy_source, table_source
from swlink.link.inputs import Definitions
from swlink.link.line import LinkLine
from swlink.link.linker import Attempt, Linker
from swlink.link.naming import Names, Rules
from swlink.link.previous import previous_recipe
from swlink.link.recipe import BOUNDS, ROUND_ONE, Recipe
from swlink.link.request import Request
from swlink.link.sizing import Limits, Sized, size_table
from swlink.link.toolchain import Compiled, Toolchain
from swlink.names.demangle import run_demangler
from swlink.names.launches import is_generated_proxy
from swlink.names.remangle import Demangler
from swlink.program.job import Job
from swlink.rewrite.room import HeapFinder
from swlink.rewrite.settings import Settings
from swlink.system.console import to_stderr
from swlink.system.errors import SwlinkError
from swlink.system.files import read_file

# Aliases settle, as each is dropped once at most. Sizes do too, unless a linker surprises us.
_MOST_RESIZES = 4


class Guess(NamedTuple):
    recipe: Recipe
    names: Names
    limits: Limits
    # The last lenient link.
    explored: Recipe = ROUND_ONE
    resizes: int = 0


class Outcome(NamedTuple):
    guess: Guess
    attempt: Attempt
    # None where the link failed or has no slave code.
    sized: Optional[Sized]
    hints: List[str]


class Build(NamedTuple):
    """What no round changes."""

    line: LinkLine
    settings: Settings
    job: Job
    request: Request
    find_heaps: HeapFinder
    toolchain: Toolchain
    linker: Linker
    scratch: str


def settle(build: Build, given: Dict[str, str]) -> Outcome:
    """Round one is running already."""
    rules = Rules(given, not build.request.no_rename, _demangler(build.toolchain))
    early = previous_recipe(build.line, rules)
    if early:
        objects = [compiled.path for compiled in _generated(build, early)]
        if all(objects):
            build.linker.start(early, list(filter(None, objects)))
    definitions = Definitions(build.line, [TABLE_SYMBOL, *given, *given.values()])
    defined = definitions.in_link(build.linker.finish(ROUND_ONE).trace, build.scratch)
    limits = Limits(obstacle=DYNAMIC if build.line.values("mdynamic") else None)
    first = Guess(ROUND_ONE, Names(frozenset(defined)), limits)
    hinted = _from_hint(early, first, build, rules) if early else None
    outcome = _rounds(hinted, build, rules) if hinted else None
    if outcome and outcome.sized and outcome.sized.is_the_only_size:
        return outcome
    return _rounds(first, build, rules)


def _from_hint(hint: Recipe, first: Guess, build: Build, rules: Rules) -> Optional[Guess]:
    """Round one's names are enough to try it. Its code need not be analysed."""
    attempt = build.linker.finish(ROUND_ONE)
    elf = _open(attempt, build) if hint.slots and not build.settings.tables else None
    if not elf or not elf.slave_sections or TABLE_SYMBOL in first.names.defined:
        return None
    names = naming.after_link(first.names, rules, elf, Symbols(elf))
    return first._replace(recipe=hint, names=names) if names.aliases == hint.aliases else None


def _rounds(guess: Guess, build: Build, rules: Rules) -> Outcome:
    while True:
        attempt = _link(build, guess.recipe)
        if attempt.finished.status:
            better, sized = _after_failure(guess, attempt, rules), None
        else:
            better, sized = _after_success(guess, attempt, build, rules)
        if better.recipe == guess.recipe or better.resizes > _MOST_RESIZES:
            break
        del sized  # a whole image, not to be held during the next round
        guess = better
    hints = []
    if attempt.finished.status:
        hints = naming.hints(guess.names, rules, _open(build.linker.finish(guess.explored), build))
    return Outcome(better._replace(recipe=guess.recipe), attempt, sized, hints)


def _after_failure(guess: Guess, attempt: Attempt, rules: Rules) -> Guess:
    recipe = guess.recipe
    if recipe.lenient:
        names = naming.after_failure(guess.names, rules, attempt.finished.stderr)
        strict = recipe._replace(lenient=False, aliases=names.aliases)
        return guess._replace(recipe=strict, names=names)
    if recipe.aliases == guess.explored.aliases:
        return guess
    # The code that the aliases brought in may want more of them.
    lenient = recipe._replace(lenient=True)
    return guess._replace(recipe=lenient, explored=lenient)


def _after_success(
    guess: Guess, attempt: Attempt, build: Build, rules: Rules
) -> Tuple[Guess, Optional[Sized]]:
    recipe, elf = guess.recipe, _open(attempt, build)
    if not elf:
        return guess._replace(recipe=Recipe(plain=True)), None
    symbols = Symbols(elf)
    guess = guess._replace(names=naming.after_link(guess.names, rules, elf, symbols))
    aliases = guess.names.aliases
    if recipe.lenient and recipe != ROUND_ONE and aliases == recipe.aliases:
        # Back to the failure, which stands.
        return guess._replace(recipe=recipe._replace(lenient=False)), None
    if not elf.slave_sections:
        return guess._replace(recipe=Recipe(aliases, plain=not aliases)), None
    return _with_table(guess, elf, symbols, build)


def _with_table(guess: Guess, elf: Elf, symbols: Symbols, build: Build) -> Tuple[Guess, Sized]:
    recipe, aliases = guess.recipe, guess.names.aliases
    own_table = TABLE_SYMBOL in guess.names.defined
    sized = size_table(
        elf,
        recipe,
        aliases,
        own_table,
        guess.limits,
        build.settings,
        build.toolchain,
        build.job,
        build.find_heaps,
    )
    if sized.complaint and build.request.slave_cc:
        raise SwlinkError(f"cannot build the table: {sized.complaint}; check --slave-cc")
    better = Recipe(aliases, sized.slots, own_table, _wants_bounds(elf, symbols))
    resizes = guess.resizes + 1 if aliases == recipe.aliases and not recipe.lenient else 0
    return guess._replace(recipe=better, limits=sized.limits, resizes=resizes), sized


def _wants_bounds(elf: Elf, symbols: Symbols) -> bool:
    """Where a shared library or a second section may hold a kernel, the header checks nothing."""
    is_one_section = [section.name for section in elf.slave_sections] == [".text1"]
    return is_one_section and not elf.is_dynamic and any(symbols.named(BOUNDS))


def _generated(build: Build, recipe: Recipe) -> List[Compiled]:
    proxies = sorted({slave for _, slave in recipe.aliases if is_generated_proxy(slave)})
    sources = [table_source(recipe.slots)] if recipe.slots else []
    sources += [proxy_source(proxies, build.request.copy_pack, build.line)] if proxies else []
    for source in sources:
        build.toolchain.start(source)
    return list(map(build.toolchain.compile, sources))


def _link(build: Build, recipe: Recipe) -> Attempt:
    objects = []
    for path, complaint, messages in _generated(build, recipe):
        if not path:
            to_stderr(messages)
            option = "--copy-pack" if build.request.copy_pack else "--slave-cc"
            raise SwlinkError(
                f"cannot build the kernels' proxies: {complaint}; check {option}, "
                "or put ATHREAD_VISIBLE after each kernel"
            )
        objects.append(path)
    build.linker.start(recipe, objects)
    # The last round's analysis has cycles. It is freed while the linker runs.
    gc.collect()
    return build.linker.finish(recipe)


def _open(attempt: Attempt, build: Build) -> Optional[Elf]:
    """None where there is no 64-bit ELF output, and so no slave code."""
    data = read_file(attempt.output) if attempt.made_output else b""
    return Elf(build.line.output, memoryview(data)) if data.startswith(MAGIC + b"\2\1") else None


def _demangler(toolchain: Toolchain) -> Demangler:
    @lru_cache(maxsize=None)
    def program() -> str:
        # The toolchain's own knows its compiler's manglings; an old login node's may not.
        return next(toolchain.helper_programs("c++filt"), "")

    def demangler(names: Iterable[str], options: Sequence[str]) -> Dict[str, str]:
        return run_demangler(names, options, program())

    return demangler
