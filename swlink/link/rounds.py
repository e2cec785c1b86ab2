"""Link with a guess, derive the next guess from the result, and stop when it is the same.

Round one is lenient, and always runs. A rebuild has the bytes of a clean build: it starts from the
previous output's recipe only where the rounds can end at no other table.

    after a link that      the next is
    succeeded              strict, with the aliases and the table that its output wants
    failed, if lenient     strict, with the aliases that its errors show
    failed, if strict      lenient, to see what its new aliases have brought in; or it is the last
"""

from typing import List, NamedTuple, Optional, Tuple

from swlink.analysis.loads import DYNAMIC
from swlink.elf.image import Elf
from swlink.elf.symbols import Symbols
from swlink.elf.table import TABLE_SYMBOL
from swlink.link import naming
from swlink.link.build import Build
from swlink.link.inputs import Definitions
from swlink.link.linker import Attempt
from swlink.link.naming import Names
from swlink.link.recipe import BOUNDS, ROUND_ONE, Recipe
from swlink.link.sizing import Limits, Sized, Sizer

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
    recipe: Recipe
    attempt: Attempt
    # None where the link failed or has no slave code.
    sized: Optional[Sized]
    warnings: List[str]
    # Why it failed.
    hints: List[str]


def settle(build: Build, sizer: Sizer) -> Outcome:
    """Round one is running already."""
    given = build.rules.given
    definitions = Definitions(build.line, [TABLE_SYMBOL, *given, *given.values()])
    defined = definitions.in_link(build.linker.finish(ROUND_ONE).trace, build.scratch)
    limits = Limits(obstacle=DYNAMIC if build.line.values("mdynamic") else None)
    first = Guess(ROUND_ONE, Names(frozenset(defined)), limits)
    # With --tables, what a table holds depends on its size, so only a clean start is repeatable.
    repeated = None if sizer.settings.tables else _from_previous(first, build)
    if repeated:
        outcome = _rounds(repeated, build, sizer)
        if outcome.sized and outcome.sized.is_the_only_size:
            return outcome
        del outcome  # a whole image, not to be held during the next round
    return _rounds(first, build, sizer)


def _from_previous(first: Guess, build: Build) -> Optional[Guess]:
    """Round one's names are enough to try the previous recipe. Its code need not be analysed."""
    previous = build.previous
    if not previous or not previous.slots or TABLE_SYMBOL in first.names.defined:
        return None
    elf = build.open(build.linker.finish(ROUND_ONE))
    if not elf or not elf.slave_sections:
        return None
    names = naming.after_link(first.names, build.rules, elf, Symbols(elf))
    return (
        first._replace(recipe=previous, names=names) if names.aliases == previous.aliases else None
    )


def _rounds(guess: Guess, build: Build, sizer: Sizer) -> Outcome:
    while True:
        attempt = build.link(guess.recipe)
        if attempt.finished.status:
            better, sized = _after_failure(guess, attempt, build), None
        else:
            better, sized = _after_success(guess, attempt, build, sizer)
        if better.recipe == guess.recipe or better.resizes > _MOST_RESIZES:
            break
        del sized  # a whole image too
        guess = better
    hints = []
    if attempt.finished.status:
        explored = build.open(build.linker.finish(guess.explored))
        hints = naming.hints(guess.names, build.rules, explored)
    return Outcome(guess.recipe, attempt, sized, sorted(better.names.warnings), hints)


def _after_failure(guess: Guess, attempt: Attempt, build: Build) -> Guess:
    recipe = guess.recipe
    if recipe.lenient:
        names = naming.after_failure(guess.names, build.rules, attempt.finished.stderr)
        strict = recipe._replace(lenient=False, aliases=names.aliases)
        return guess._replace(recipe=strict, names=names)
    if recipe.aliases == guess.explored.aliases:
        return guess
    # The code that the aliases brought in may want more of them.
    lenient = recipe._replace(lenient=True)
    return guess._replace(recipe=lenient, explored=lenient)


def _after_success(
    guess: Guess, attempt: Attempt, build: Build, sizer: Sizer
) -> Tuple[Guess, Optional[Sized]]:
    linked, elf = guess.recipe, build.open(attempt)
    if not elf:
        return guess._replace(recipe=Recipe(plain=True)), None
    symbols = Symbols(elf)
    names = naming.after_link(guess.names, build.rules, elf, symbols)
    guess, aliases = guess._replace(names=names), names.aliases
    if linked.lenient and linked != ROUND_ONE and aliases == linked.aliases:
        # It explored a strict link that had failed, and found no new name. So that failure stands.
        return guess._replace(recipe=linked._replace(lenient=False)), None
    if not elf.slave_sections:
        return guess._replace(recipe=Recipe(aliases, plain=not aliases)), None

    own_table = TABLE_SYMBOL in names.defined
    sized = sizer.size(elf, linked, [slave for _, slave in aliases], own_table, guess.limits)
    better = Recipe(aliases, sized.slots, own_table, _wants_bounds(elf, symbols))
    resizes = guess.resizes + 1 if aliases == linked.aliases and not linked.lenient else 0
    return guess._replace(recipe=better, limits=sized.limits, resizes=resizes), sized


def _wants_bounds(elf: Elf, symbols: Symbols) -> bool:
    """Where a shared library or a second section may hold a kernel, the header checks nothing."""
    is_one_section = [section.name for section in elf.slave_sections] == [".text1"]
    return is_one_section and not elf.is_dynamic and any(symbols.named(BOUNDS))
