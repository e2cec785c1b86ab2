"""Child processes and signals: forward the signal, clean up, and die by the same signal."""

import os
import shlex
import signal
import subprocess
import time
from contextlib import contextmanager, suppress
from typing import Iterator, List, NamedTuple, Sequence

from swlink.system.console import say
from swlink.system.errors import cannot_run

_FATAL_SIGNALS = (
    *(signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM),
    # From batch systems and resource limits.
    *(signal.SIGUSR1, signal.SIGUSR2, signal.SIGALRM, signal.SIGXCPU),
)
_GRACE_SECONDS = 2.0

_received: List[int] = []
_holds: List[None] = []


class Interrupted(BaseException):
    def __init__(self, number: int) -> None:
        super().__init__(number)
        self.number = number


class Finished(NamedTuple):
    status: int
    stdout: bytes
    stderr: bytes

    @property
    def complaint(self) -> str:
        lines = os.fsdecode(self.stderr).strip().splitlines()
        lines = [it for it in lines if "error:" in it] or lines
        return lines[0] if lines else f"exit status {self.status}"


def catch_signals() -> None:
    for number in _FATAL_SIGNALS:
        if signal.getsignal(number) != signal.SIG_IGN:  # nohup stays in force
            signal.signal(number, _on_signal)


def _on_signal(number: int, _frame: object) -> None:
    _received.append(number)
    # A second signal must not cut the clean-up short.
    if len(_received) == 1 and not _holds:
        raise Interrupted(number)


@contextmanager
def signals_held() -> Iterator[None]:
    """Put off an interruption. Unlike a signal mask, this is not inherited by children."""
    was_quiet = not _received
    _holds.append(None)
    try:
        yield
    finally:
        _holds.pop()
    if was_quiet and _received and not _holds:
        raise Interrupted(_received[0])


def die_by(number: int) -> None:
    if number != signal.SIGKILL:
        signal.signal(number, signal.SIG_DFL)
    os.kill(os.getpid(), number)


def shown(command: Sequence[str]) -> str:
    return " ".join(map(shlex.quote, command))


class Job:
    """A running child. It leads a process group, since gcc does not pass signals on to ld."""

    def __init__(self, command: Sequence[str], verbose: bool, in_english: bool) -> None:
        self._program = command[0]
        self._verbose = verbose
        if verbose:
            say(f"run: {shown(command)}")
        self._started = time.monotonic()
        try:
            self.child = subprocess.Popen(
                command,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                env={**os.environ, "LANGUAGE": "C"} if in_english else None,
                close_fds=False,  # make's jobserver
                start_new_session=True,
            )
        except OSError as error:
            raise cannot_run(command[0], error) from None

    def wait(self, stdin: bytes = b"") -> Finished:
        stdout, stderr = self.child.communicate(stdin)
        status = self.child.returncode
        if self._verbose:
            seconds = time.monotonic() - self._started
            say(f"{os.path.basename(self._program)}: {seconds:.2f} s, exit status {status}")
        return Finished(status, stdout, stderr)

    def stop(self, number: int) -> None:
        with suppress(ProcessLookupError):
            os.killpg(self.child.pid, number)
            with suppress(subprocess.TimeoutExpired):
                # The pipes close when the last of its descendants is gone.
                self.child.communicate(timeout=_GRACE_SECONDS)
            os.killpg(self.child.pid, signal.SIGKILL)
        self.child.wait()


class Runner:
    """Starts children, and leaves none running when its `with` block ends."""

    def __init__(self, verbose: bool = False) -> None:
        self._verbose = verbose
        self._jobs: List[Job] = []

    def __enter__(self) -> "Runner":
        return self

    def __exit__(self, *_exception: object) -> None:
        with signals_held():
            for job in self._jobs:
                if job.child.returncode is None:
                    job.stop(_received[0] if _received else signal.SIGTERM)

    def start(self, command: Sequence[str], in_english: bool = False) -> Job:
        with signals_held():
            self._jobs.append(Job(command, self._verbose, in_english))
        return self._jobs[-1]

    def run(self, command: Sequence[str], stdin: bytes = b"") -> Finished:
        return self.start(command).wait(stdin)
