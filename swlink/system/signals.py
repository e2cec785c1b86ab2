"""A fatal signal, at any moment: clean up, and die by that signal.

The handler does all of it. An exception could land in a destructor, or after the last `try`.
"""

import os
import signal
from contextlib import contextmanager, suppress
from typing import Callable, Iterator, List

_FATAL = (
    *(signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM),
    # From batch systems and resource limits.
    *(signal.SIGUSR1, signal.SIGUSR2, signal.SIGALRM, signal.SIGXCPU),
)

_received: List[int] = []
_holds: List[None] = []
_cleanups: List[Callable[[], object]] = []


def catch_signals() -> None:
    for number in _FATAL:
        if signal.getsignal(number) != signal.SIG_IGN:  # nohup stays in force
            signal.signal(number, _on_signal)


def signal_for_children() -> int:
    return _received[0] if _received else signal.SIGTERM


@contextmanager
def signals_held() -> Iterator[None]:
    """Put off the end. Unlike a signal mask, this is not inherited by children."""
    _holds.append(None)
    try:
        yield
    finally:
        _holds.pop()
        if _received and not _holds:
            die_by(_received[0])


@contextmanager
def cleaning_up(cleanup: Callable[[], object]) -> Iterator[None]:
    """It runs when the block ends, in whatever way."""
    _cleanups.append(cleanup)
    try:
        yield
    finally:
        with signals_held():
            _cleanups.remove(cleanup)
            cleanup()


def die_by(number: int) -> None:
    _holds.append(None)  # a second signal must not cut the clean-up short
    while _cleanups:
        with suppress(Exception):
            _cleanups.pop()()
    # Python would print an error for a signal that came just as its handler went.
    signal.pthread_sigmask(signal.SIG_BLOCK, _FATAL)
    if number != signal.SIGKILL:
        signal.signal(number, signal.SIG_DFL)
    os.kill(os.getpid(), number)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [number])
    os._exit(128 + number)


def _on_signal(number: int, _frame: object) -> None:
    _received.append(number)
    if not _holds:
        die_by(_received[0])
