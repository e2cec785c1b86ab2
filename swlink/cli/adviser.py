"""The advice that goes with a link or a patch. Its failure never costs the user a program."""

from typing import TYPE_CHECKING, Dict, List, Optional

from swlink.analysis.facts import Facts
from swlink.opcodes.runtime import block_margin
from swlink.rewrite.pipeline import Rewrite
from swlink.rewrite.room import Amount
from swlink.rewrite.summary import left_loads
from swlink.rewrite.survey import Survey
from swlink.system.console import ascii_safe, counted, note, say
from swlink.system.errors import SwlinkError

if TYPE_CHECKING:
    from swlink.advice.study import Study

# How many instructions the advice may follow. It is a count, so that every run agrees.
_MOST_STEPS = 20_000
_UNKNOWN = Amount(0, is_bounded=False)


def heap_amounts(study: "Study") -> Dict[int, Amount]:
    """A block that some kernel keeps is there when any other runs."""
    return {
        fit.stack.kernel: Amount(
            kept=fit.heap.size + block_margin() * fit.heap.blocks,
            is_bounded=not fit.heap.cause and not study.leak,
            is_hopeless=fit.least - fit.ldm.table_bytes > fit.ldm.capacity,
        )
        for fit in study.fits
    }


class Adviser:
    """It imports the advice late, so that even a failure to load it is caught."""

    def __init__(self, path: str, is_strict: bool) -> None:
        self._path, self._is_strict = path, is_strict
        self._last: Optional[Study] = None
        self._failure: Optional[Exception] = None

    def heaps(self, facts: Facts) -> Dict[int, Amount]:
        try:
            return heap_amounts(self._study(facts))
        except Exception as error:
            self._failure = error
            return dict.fromkeys(facts.entries.kernels, _UNKNOWN)

    def gate(self, survey: Survey, patch: Rewrite) -> None:
        """Only --strict waits for the advice."""
        if not self._is_strict:
            return
        causes, mistakes = left_loads(survey.program, patch.plan), self._mistakes(survey, "error")
        for line in mistakes:
            note(line)
        if mistakes:
            causes.append(counted(len(mistakes), "mistake"))
        if self._failure:
            causes.append(self._apology)
        if causes:
            raise SwlinkError(f"{self._path}: --strict: " + "; and ".join(causes))

    def warn(self, survey: Survey) -> None:
        """Once the program is safe."""
        if self._is_strict:
            return
        for line in self._mistakes(survey, "warning"):
            note(line)
        if self._failure:
            say(f"warning: {self._path}: the program is complete, but {self._apology}")
        elif self._last and self._last.scope.is_cut_short:
            say(f"{self._path}: it is large, so `swlink check` will do the rest of the checks")

    @property
    def _apology(self) -> str:
        return f"swlink's checks of it failed ({self._failure!r}); please report that"

    def _study(self, facts: Facts) -> "Study":
        from swlink.advice.study import Study

        if not self._last or self._last.facts is not facts:
            self._last = Study(facts, None if self._is_strict else _MOST_STEPS)
        return self._last

    def _mistakes(self, survey: Survey, severity: str) -> List[str]:
        try:
            from swlink.advice.findings import HOLDS, as_a_compilers, located
            from swlink.advice.fit import static_findings

            if survey.facts:
                findings = self._study(survey.facts).mistakes()
            else:
                findings = static_findings(survey.program)
            findings = located(survey.program, [it for it in findings if it.status != HOLDS])
            return list(map(ascii_safe, as_a_compilers(findings, self._path, severity)))
        except Exception as error:
            self._failure = error
            return []
