"""`@file` arguments, read and written by libiberty's rules, which gcc and ld share."""

import os

from swlink.system.errors import SwlinkError

_DEEPEST = 32
# gcc's own limit on the files, and far more text than any link line has.
_MOST_FILES, _MOST_BYTES = 2000, 16 << 20
_SPACES = " \t\n\r\f\v"


class ResponseFiles:
    """The limits hold for a whole command line."""

    def __init__(self) -> None:
        self._files = self._bytes = 0

    def expand(self, argument: str, depth: int = 0) -> "list[str]":
        """An `@file` that cannot be read stays as it is."""
        path = argument[1:]
        if argument[:1] != "@" or not os.path.isfile(path) or not os.access(path, os.R_OK):
            return [argument]
        self._files += 1
        self._bytes += os.path.getsize(path)
        if depth == _DEEPEST:
            raise SwlinkError(
                f"{path}: response files include each other without end; remove the loop"
            )
        if self._files > _MOST_FILES or self._bytes > _MOST_BYTES:
            raise SwlinkError(
                f"{path}: the limit for response files is {_MOST_FILES} files and "
                f"{_MOST_BYTES >> 20} MiB in all; check what they name"
            )
        with open(path, "rb") as file:
            text = os.fsdecode(file.read())
        if text.startswith(os.fsdecode(b"\xef\xbb\xbf")) or "\0" in text:
            raise SwlinkError(
                f"{path}: gcc cannot read this encoding; save it as UTF-8 without a BOM"
            )
        return [word for each in _split(text) for word in self.expand(each, depth + 1)]


def _split(text: str) -> "list[str]":
    # Not shlex: here a backslash escapes inside either kind of quotes too.
    words = []
    word: "list[str] | None" = None
    quote = ""
    characters = iter(text)
    for character in characters:
        if character in _SPACES and not quote:
            word = None
            continue
        if word is None:
            word = []
            words.append(word)
        if character == "\\":
            word.append(next(characters, ""))
        elif character == quote:
            quote = ""
        elif not quote and character in "'\"":
            quote = character
        else:
            word.append(character)
    return ["".join(letters) for letters in words]


def response_text(words: "list[str]") -> bytes:
    escaped = (word.replace("\\", "\\\\").replace('"', '\\"') for word in words)
    return os.fsencode("".join(f'"{word}"\n' for word in escaped))
