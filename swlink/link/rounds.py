"""Link with a guess, derive the next guess from the result, and stop when it is the same.

A clean build starts with a lenient link, which ignores undefined symbols and is never delivered.
A rebuild starts from the previous output's guess, and keeps it only on proof.
"""

import importlib
import os
from typing import TYPE_CHECKING, List, NamedTuple, Optional, Tuple

from swlink.elf.image import MAGIC, Elf
from swlink.elf.symbols import Symbols
from swlink.errors import SwlinkError
from swlink.files import read_file
from swlink.link.inputs import Inputs
from swlink.link.line import LinkLine
from swlink.link.linker import Attempt, Guess, Linker
from swlink.link.naming import Naming
from swlink.link.previous import previous_guess
from swlink.options import Options
from swlink.process import Runner
from swlink.table import GC_CANARY, TABLE_SYMBOL
from swlink.toolchain import Toolchain

if TYPE_CHECKING:
    from swlink.link.sizing import Sizer
    from swlink.rewrite.pipeline import Survey

# Aliases settle, as each is dropped once at most. Sizes do too, unless a linker surprises us.
_MOST_RESIZES = 4


class Outcome(NamedTuple):
    guess: Guess
    attempt: Attempt
    # None where the link failed or has no slave code.
    survey: Optional["Survey"]
    hints: List[str]


class Rounds:
    def __init__(self, line: LinkLine, options: Options, runner: Runner, scratch: str) -> None:
        self._line, self._options, self._scratch = line, options, scratch
        self.toolchain = Toolchain(options, runner, scratch, line.driver)
        self.naming = Naming(options, self.toolchain)
        self.linker = Linker(line, runner, scratch, self._while_linking)
        self._expects_slave_code = True
        self._last_lenient: Optional[Tuple[Guess, Attempt]] = None
        self.sizer: Sizer

    def settle(self) -> Outcome:
        guess = previous_guess(self._line, self._options, self.naming)
        return (guess and self._rebuild(guess)) or self._clean_build()

    def _while_linking(self) -> None:
        """Work that needs no result, done while the linker has the other core."""
        if self._expects_slave_code:
            self.toolchain.start_probe()
        importlib.import_module("swlink.link.sizing")

    def _start(self, attempt: Attempt) -> Inputs:
        from swlink.link.sizing import Sizer

        self.sizer = Sizer(self._line, self._options, self.toolchain)
        inputs = Inputs(self._line, attempt.trace, self._scratch)
        self.naming.start_from(inputs)
        return inputs

    def _clean_build(self) -> Outcome:
        self._start(self._link(Guess(), lenient=True, trace=True))
        return self._converge(self._explore(Guess()))

    def _rebuild(self, guess: Guess) -> Optional[Outcome]:
        self._expects_slave_code = not guess.plain
        if guess.slots and not self.toolchain.table_object(guess.slots):
            return None
        attempt = self._link(guess, trace=True)
        elf = self._open(attempt)
        if not elf or not self._is_proved(guess, self._start(attempt), elf):
            return None
        self.naming.certain.update(host for host, _ in guess.aliases)
        outcome = self._converge(guess, elf)
        # A clean build might not have tried a table, and so not have met what stands in its way.
        obstructed = guess.slots and outcome.survey and outcome.survey.obstacle
        if outcome.attempt.finished.status or obstructed or self.sizer.depends_on_history:
            return None
        return outcome

    def _is_proved(self, guess: Guess, inputs: Inputs, elf: Elf) -> bool:
        """Whether each alias is still undefined, still means the same, and is still wanted."""
        from swlink.link.proof import Reach

        hosts = [host for host, _ in guess.aliases]
        if guess.plain:
            # Without -q the output does not list the weak references that stayed undefined.
            return (
                inputs.is_transparent and not elf.slave_sections and not inputs.mention_a_kernel()
            )
        if not hosts:
            return True
        if not inputs.is_transparent or self.naming.extended((), hosts) != guess.aliases:
            return False
        assigned = inputs.assigned_names()
        if assigned is None:
            return False
        symbols = Symbols(elf)
        whole_objects = symbols.find(GC_CANARY) is not None and not self._line.values("gc-sections")
        at_entry = (
            symbols.name(at) for at, value in enumerate(symbols.values) if value == elf.entry
        )
        try:
            reach = Reach(inputs, whole_objects, assigned.union(self._line.values("wrap")))
            return reach.finds_all(dict(guess.aliases), at_entry)
        except SwlinkError:
            return False

    def _explore(self, guess: Guess) -> Guess:
        attempt = self._link(guess, lenient=True)
        self._last_lenient = guess, attempt
        if attempt.finished.status:
            aliases = self.naming.after_failure(guess.aliases, attempt.finished.stderr)
            return guess._replace(aliases=aliases)
        return self._derive(guess, self._open(attempt))[0]

    def _converge(self, guess: Guess, linked: Optional[Elf] = None) -> Outcome:
        resizes = 0
        while True:
            attempt = self._link(guess)
            if attempt.finished.status:
                # The code that the aliases brought in may want more of them.
                explored = self._last_lenient and self._last_lenient[0].aliases == guess.aliases
                better = guess if explored else self._explore(guess)
                if better.aliases == guess.aliases:
                    lenient = self._open(self._last_lenient[1]) if self._last_lenient else None
                    return Outcome(guess, attempt, None, self.naming.hints(guess.aliases, lenient))
            else:
                better, found = self._derive(guess, linked or self._open(attempt))
                resizes = resizes + 1 if better.aliases == guess.aliases else 0
                if better == guess or resizes > _MOST_RESIZES:
                    return Outcome(guess, attempt, found, [])
                del found  # a whole image, not to be held during the next round
            guess, linked = better, None

    def _derive(self, guess: Guess, elf: Optional[Elf]) -> Tuple[Guess, Optional["Survey"]]:
        if not elf:
            return Guess(plain=True), None
        aliases = self.naming.after_link(guess.aliases, elf, Symbols(elf))
        if not elf.slave_sections:
            return Guess(aliases, plain=not aliases), None
        own_table = TABLE_SYMBOL in self.naming.defined
        found, slots = self.sizer.measure(elf, guess.slots, own_table)
        return Guess(aliases, slots, own_table), found

    def _link(self, guess: Guess, lenient: bool = False, trace: bool = False) -> Attempt:
        table = self.toolchain.table_object(guess.slots) if guess.slots else None
        return self.linker.link(guess, table, lenient, trace)

    def _open(self, attempt: Attempt) -> Optional[Elf]:
        """None where there is no 64-bit ELF output, and so no slave code."""
        if attempt.finished.status or not os.path.isfile(attempt.output):
            return None
        data = read_file(attempt.output)
        return (
            Elf(self._line.output, memoryview(data)) if data.startswith(MAGIC + b"\2\1") else None
        )
