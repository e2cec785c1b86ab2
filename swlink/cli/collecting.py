"""Opening the files of a command line, for the commands that study them."""

from contextlib import contextmanager
from typing import Callable, Iterator, List, Optional

from swlink.cli import adviser
from swlink.link.request import Request
from swlink.link.toolchain import standalone_toolchain
from swlink.program.job import Job
from swlink.report.collect import Collected, collect, narrow, study_objects
from swlink.rewrite.settings import Settings
from swlink.system.console import say
from swlink.system.errors import SwlinkError


def open_files(
    paths: List[str],
    kernel: Optional[str],
    settings: Settings,
    job: Job,
    request: Request,
    complain: Optional[Callable[[SwlinkError], None]] = None,
) -> List[Collected]:
    """Objects are taken together. With `complain`, a file that is bad does not stop the others."""
    files = []
    with standalone_toolchain(request) as toolchain:
        for path in paths:
            with _unless(complain):
                files.append(
                    collect(
                        path,
                        settings,
                        job,
                        request.isa,
                        adviser.heaps,
                        lambda: toolchain.models(probe_first=False),
                    )
                )
    study_objects(files, job, kernel)
    opened = []
    for found in files:
        for skipped in found.skipped if complain else ():
            say(f"warning: skipped {skipped}")
        with _unless(complain):
            if kernel is not None:
                narrow(found, kernel)
            opened.append(found)
    return opened


@contextmanager
def _unless(complain: Optional[Callable[[SwlinkError], None]]) -> Iterator[None]:
    try:
        yield
    except SwlinkError as error:
        if not complain:
            raise
        complain(error)
