"""How messages reach the user, and the phrases that they share."""

import os
import sys


def say(message: str) -> None:
    note(f"swlink: {message}")


def note(line: str) -> None:
    # Bytes, so that a path comes out as it went in under any locale.
    to_stderr(os.fsencode(line + "\n"))


def to_stderr(data: bytes) -> None:
    """A log that is closed or full is no reason to fail a build."""
    try:
        while data and sys.stderr:
            data = data[os.write(sys.stderr.fileno(), data) :]
    except OSError:
        return


def show(text: str) -> None:
    to_stdout(os.fsencode(text + "\n"))


def to_stdout(data: bytes) -> None:
    while data and sys.stdout:
        data = data[os.write(sys.stdout.fileno(), data) :]


def counted(count: int, singular: str, plural: str = "") -> str:
    return f"{count} {singular if count == 1 else plural or singular + 's'}"


def first_few(items: "list[str]") -> str:
    """Three items and a count of the rest."""
    rest = f" and {len(items) - 3} more" if len(items) > 3 else ""
    return ", ".join(items[:3]) + rest


def ascii_safe(text: str) -> str:
    """For names out of files, which may hold anything, a terminal's control codes too."""
    readable = os.fsencode(text).decode("utf-8", "replace")
    return "".join(it if " " <= it <= "~" or it == "\n" else ascii(it)[1:-1] for it in readable)
