"""Link with a guess, derive the next guess from the result, and stop when it is the same.

Round one is lenient, and always runs. So the guesses depend on the inputs alone, and a rebuild has
the bytes of a clean build.
"""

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
from swlink.rewrite.settings import Settings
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
    request: Request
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
    guess = Guess(ROUND_ONE, Names(frozenset(defined)), limits)
    while True:
        attempt = _link(build, guess.recipe)
        better, sized = next_guess(guess, attempt, build, rules)
        if better.recipe == guess.recipe or better.resizes > _MOST_RESIZES:
            break
        del sized  # a whole image, not to be held during the next round
        guess = better
    hints = []
    if attempt.finished.status:
        hints = naming.hints(guess.names, rules, _open(build.linker.finish(guess.explored), build))
    return Outcome(better._replace(recipe=guess.recipe), attempt, sized, hints)


def next_guess(
    guess: Guess, attempt: Attempt, build: Build, rules: Rules
) -> Tuple[Guess, Optional[Sized]]:
    recipe = guess.recipe
    if attempt.finished.status and not recipe.lenient:
        if recipe.aliases == guess.explored.aliases:
            return guess, None
        # The code that the aliases brought in may want more of them.
        lenient = recipe._replace(lenient=True)
        return guess._replace(recipe=lenient, explored=lenient), None
    strict = recipe._replace(lenient=False)
    if attempt.finished.status:
        names = naming.after_failure(guess.names, rules, attempt.finished.stderr)
        return guess._replace(recipe=strict._replace(aliases=names.aliases), names=names), None
    elf = _open(attempt, build)
    if not elf:
        return guess._replace(recipe=Recipe(plain=True)), None

    symbols = Symbols(elf)
    names = naming.after_link(guess.names, rules, elf, symbols)
    guess = guess._replace(names=names)
    has_same_aliases = names.aliases == recipe.aliases
    if recipe.lenient and recipe != ROUND_ONE and has_same_aliases:
        return guess._replace(recipe=strict), None  # back to the failure, which stands
    if not elf.slave_sections:
        return guess._replace(recipe=Recipe(names.aliases, plain=not names.aliases)), None
    own_table = TABLE_SYMBOL in names.defined
    sized = size_table(
        elf, recipe, names.aliases, own_table, guess.limits, build.settings, build.toolchain
    )
    if sized.complaint and build.request.slave_cc:
        raise SwlinkError(f"cannot build the table: {sized.complaint}; check --slave-cc")
    better = Recipe(names.aliases, sized.slots, own_table, _wants_bounds(elf, symbols))
    resizes = guess.resizes + 1 if has_same_aliases and not recipe.lenient else 0
    return guess._replace(recipe=better, limits=sized.limits, resizes=resizes), sized


def _wants_bounds(elf: Elf, symbols: Symbols) -> bool:
    """Where a shared library or a second section may hold a kernel, the header checks nothing."""
    is_one_section = [section.name for section in elf.slave_sections] == [".text1"]
    return is_one_section and not elf.is_dynamic and any(symbols.named(BOUNDS))


def _generated(build: Build, recipe: Recipe) -> List[Compiled]:
    proxies = sorted({slave for _, slave in recipe.aliases if is_generated_proxy(slave)})
    sources = [table_source(recipe.slots)] if recipe.slots else []
    sources += [proxy_source(proxies, build.request.copy_pack)] if proxies else []
    for source in sources:
        build.toolchain.start(source)
    return list(map(build.toolchain.compile, sources))


def _link(build: Build, recipe: Recipe) -> Attempt:
    objects = []
    for path, complaint in _generated(build, recipe):
        if not path:
            option = "--copy-pack" if build.request.copy_pack else "--slave-cc"
            raise SwlinkError(
                f"cannot build the kernels' proxies: {complaint}; check {option}, "
                "or put ATHREAD_VISIBLE after each kernel"
            )
        objects.append(path)
    build.linker.start(recipe, objects)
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
