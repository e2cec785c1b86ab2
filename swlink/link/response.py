"""`@file` arguments, read and written by libiberty's rules, which gcc and ld share."""

import os

from swlink.errors import SwlinkError

_DEEPEST = 32
_SPACES = " \t\n\r\f\v"


def expand(argument: str, depth: int = 0) -> "list[str]":
    """An `@file` that cannot be read stays as it is."""
    path = argument[1:]
    if argument[:1] != "@" or not os.path.isfile(path) or not os.access(path, os.R_OK):
        return [argument]
    if depth == _DEEPEST:
        raise SwlinkError(f"{path}: response files include each other without end; remove the loop")
    with open(path, "rb") as file:
        text = os.fsdecode(file.read())
    if text.startswith(os.fsdecode(b"\xef\xbb\xbf")) or "\0" in text:
        raise SwlinkError(f"{path}: gcc cannot read this encoding; save it as UTF-8 without a BOM")
    return [word for each in _split(text) for word in expand(each, depth + 1)]


def _split(text: str) -> "list[str]":
    # Not shlex: here a backslash escapes inside either kind of quotes too.
    words = []
    word: "str | None" = None
    quote = ""
    characters = iter(text)
    for character in characters:
        if character == "\\":
            word = (word or "") + next(characters, "")
        elif character == quote:
            quote = ""
        elif not quote and character in "'\"":
            quote, word = character, word or ""
        elif quote or character not in _SPACES:
            word = (word or "") + character
        elif word is not None:
            words.append(word)
            word = None
    return words if word is None else [*words, word]


def response_text(words: "list[str]") -> bytes:
    escaped = (word.replace("\\", "\\\\").replace('"', '\\"') for word in words)
    return os.fsencode("".join(f'"{word}"\n' for word in escaped))
