"""`swlink link`: the link first, and the advice once the program is safe."""

from swlink.link import wrapper
from swlink.link.line import LinkLine
from swlink.link.request import Request
from swlink.program.job import Job
from swlink.rewrite.settings import Settings
from swlink.system.console import say, show


def run(line: LinkLine, settings: Settings, job: Job, request: Request) -> int:
    if request.dry_run:
        show("\n".join(wrapper.planned_commands(line, request, patches=not settings.no_patch)))
        return 0
    with wrapper.started(line, request) as build:
        # These load while the linker runs.
        from swlink.cli.adviser import Adviser
        from swlink.link.deliver import deliver
        from swlink.link.rounds import settle
        from swlink.link.sizing import Sizer

        adviser = Adviser(line.output, settings.strict)
        outcome = settle(build, Sizer(build.toolchain, settings, job, adviser.heaps))
        delivery = deliver(build, outcome, settings, adviser.gate)
    for warning in delivery.warnings:
        say(f"warning: {line.output}: {warning}")
    if delivery.survey:
        adviser.warn(delivery.survey)
    if delivery.summary and not request.quiet:
        say(f"{line.output}: {delivery.summary}")
    return delivery.status
