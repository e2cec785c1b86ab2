"""`swlink link`."""

from typing import TYPE_CHECKING, List, Mapping

from swlink.link import wrapper
from swlink.link.line import LinkLine
from swlink.link.request import Request
from swlink.program.job import Job
from swlink.rewrite.settings import Settings

if TYPE_CHECKING:
    from swlink.analysis.facts import Facts
    from swlink.rewrite.room import Amount
    from swlink.rewrite.survey import Survey


def run(line: LinkLine, settings: Settings, job: Job, request: Request) -> int:
    def find_heaps(facts: "Facts") -> "Mapping[int, Amount]":
        from swlink.cli import adviser

        return adviser.heaps(facts)

    def advise(survey: "Survey") -> List[str]:
        from swlink.cli import adviser

        return adviser.warnings(survey.program, survey.facts, settings.strict)

    return wrapper.link(line, settings, job, request, find_heaps, advise)
