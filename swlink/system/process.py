"""Child processes. None outlasts the block that started it, or a fatal signal."""

import os
import select
import shlex
import shutil
import signal
import subprocess
import time
from contextlib import ExitStack, suppress
from typing import List, NamedTuple, Optional, Sequence, Tuple

from swlink.system.console import say
from swlink.system.errors import SwlinkError, UsageError, cannot_run
from swlink.system.signals import cleaning_up, signal_for_children, signals_held

_GRACE_SECONDS = 2.0


class Finished(NamedTuple):
    status: int
    stdout: bytes
    stderr: bytes

    @property
    def complaint(self) -> str:
        lines = os.fsdecode(self.stderr).strip().splitlines()
        # `collect2: error: ld returned 1 exit status` only follows the cause.
        causes = [it for it in lines if "error:" in it and not it.startswith("collect2")]
        lines = causes or [it for it in lines if not it.endswith(":")] or lines
        return lines[0] if lines else f"exit status {self.status}"


def shown(command: Sequence[str]) -> str:
    return " ".join(map(shlex.quote, command))


def command_words(option: str, line: str) -> List[str]:
    """The value of an option that names a program. No shell sees it."""
    try:
        words = [line] if shutil.which(line) else shlex.split(line)
    except ValueError as error:
        raise UsageError(f"{option} {line}: {error}") from None
    if not words or not shutil.which(words[0]):
        raise SwlinkError(f"{option} {line}: no such program; check its name and PATH")
    return words


class Child:
    """A running child. It leads a process group, since gcc does not pass signals on to ld."""

    def __init__(self, command: Sequence[str], verbose: bool, in_english: bool) -> None:
        self._program = command[0]
        self._verbose, self.has_timed_out = verbose, False
        if verbose:
            say(f"run: {shown(command)}")
        self._started = time.monotonic()
        try:
            self._process = subprocess.Popen(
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

    def wait(self, stdin: bytes = b"", timeout: Optional[float] = None) -> Finished:
        try:
            stdout, stderr = self._process.communicate(stdin, timeout)
        except subprocess.TimeoutExpired:
            self.has_timed_out = True
            stdout, stderr = self._end()
        status = self._process.wait()
        if self._verbose:
            seconds = time.monotonic() - self._started
            say(f"{os.path.basename(self._program)}: {seconds:.2f} s, exit status {status}")
        return Finished(status, stdout, stderr)

    def _end(self) -> Tuple[bytes, bytes]:
        """First so that it can clean up: `bsub` then takes its job off the queue."""
        for number in (signal.SIGTERM, signal.SIGKILL):
            with suppress(ProcessLookupError):
                os.killpg(self._process.pid, number)
            with suppress(subprocess.TimeoutExpired):
                return self._process.communicate(timeout=_GRACE_SECONDS)
        return b"", b""

    def stop(self) -> None:
        """With all its descendants. It uses nothing of Popen's, which a signal may interrupt."""
        if self._process.returncode is not None:
            return
        group, pipe = self._process.pid, self._process.stderr
        with suppress(ProcessLookupError):
            os.killpg(group, signal_for_children())
            if pipe and not pipe.closed:
                _await_end(pipe.fileno())
            os.killpg(group, signal.SIGKILL)
        with suppress(ChildProcessError):
            os.waitpid(group, 0)


def _await_end(pipe: int) -> None:
    """It closes when the last process that could write to it is gone."""
    deadline = time.monotonic() + _GRACE_SECONDS
    while select.select([pipe], [], [], max(deadline - time.monotonic(), 0))[0]:
        if not os.read(pipe, 1 << 16) or time.monotonic() > deadline:
            return


class Runner(ExitStack):
    """Starts children, and leaves none running when its `with` block ends."""

    def __init__(self, verbose: bool = False) -> None:
        super().__init__()
        self._verbose = verbose

    def start(self, command: Sequence[str], in_english: bool = False) -> Child:
        with signals_held():
            child = Child(command, self._verbose, in_english)
            self.enter_context(cleaning_up(child.stop))
        return child

    def run(self, command: Sequence[str], stdin: bytes = b"") -> Finished:
        return self.start(command).wait(stdin)
