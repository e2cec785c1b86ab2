"""Opening the files of a command line, for the commands that study them."""

from contextlib import contextmanager
from functools import partial
from typing import Callable, Iterator, List, Optional

from swlink.link.request import Request
from swlink.link.toolchain import standalone_toolchain
from swlink.program.job import Job
from swlink.report.inputs import open_input
from swlink.report.report import Report
from swlink.report.subjects import find_subjects
from swlink.system.errors import SwlinkError


def open_reports(
    paths: List[str],
    kernel: Optional[str],
    job: Job,
    request: Request,
    complain: Optional[Callable[[SwlinkError], None]] = None,
) -> List[Report]:
    """Objects are taken together. With `complain`, a file that is bad does not stop the others."""
    files, reports = [], []
    with standalone_toolchain(request) as toolchain:
        models = partial(toolchain.models, probe_first=False)
        for path in paths:
            with _unless(complain):
                files.append(open_input(path, job, request.isa, models))
    for file, subject in zip(files, find_subjects(files, job, kernel)):
        with _unless(complain):
            reports.append(Report(file, subject, kernel))
    return reports


@contextmanager
def _unless(complain: Optional[Callable[[SwlinkError], None]]) -> Iterator[None]:
    try:
        yield
    except SwlinkError as error:
        if not complain:
            raise
        complain(error)
