"""A user's command line: what it asks for, and the same line without its output and strip options.

Every compile passes through here, so this imports nothing that Python has not already loaded.
"""

from swlink.link import syntax
from swlink.link.ld_options import read_linker_word
from swlink.link.response import ResponseFiles


class _Carrier:
    """Words of the line that carry words to the linker, as `-Wl,-z,now` or `-Xlinker -s` do."""

    def __init__(self, positions: "list[int]", words: "list[str]") -> None:
        self.positions, self.words = positions, words
        # What it carries beside the output and strip options.
        self.kept: "list[str]" = []
        self.has_lost_words = False


class LinkLine:
    def __init__(self, command: "list[str]") -> None:
        driver = syntax.find_driver(command)
        self.driver = command[: driver + 1]
        self.is_raw = syntax.is_raw_linker(command[driver])
        self.output = "a.out"
        self.strip_option: "list[str]" = []
        self.inputs: "list[str]" = []
        self.has_sources = False
        # Options as (name without dashes, value or ""), in order.
        self.driver_options: "list[tuple[str, str]]" = []
        self.linker_options: "list[tuple[str, str]]" = []
        self._stops = False
        self._expand = ResponseFiles().expand
        self._arguments = [(word, self._expand(word)) for word in command[driver + 1 :]]
        self._words = [word for _, words in self._arguments for word in words]
        # What stands in the place of a word, by its position in `_words`.
        self._replaced: "dict[int, list[str]]" = {}
        self._carriers: "list[_Carrier]" = []
        if self.is_raw:
            self._carriers = [_Carrier([at], [word]) for at, word in enumerate(self._words)]
        else:
            self._read_driver_words()
        self._read_linker_words()

    @property
    def is_final_link(self) -> bool:
        return not self._stops and bool(self.inputs or self.values("l", "library"))

    @property
    def may_read(self) -> "list[str]":
        """The inputs, and the options' values, of which some are scripts and lists."""
        options = self.driver_options + self.linker_options
        return self.inputs + [value for name, value in options if name not in syntax.REPORTS]

    def values(self, *names: str) -> "list[str]":
        """Of options that mean the same to the driver and the linker."""
        options = self.driver_options + self.linker_options
        return [value for name, value in options if name in names]

    def for_linker(self, options: "list[str]") -> "list[str]":
        if self.is_raw:
            return options
        words = []
        for option in options:
            words += ["-Xlinker", option] if "," in option else ["-Wl," + option]
        return words

    def arguments(self) -> "list[str]":
        """As given, less -o and -s. An @file is spelled out only if it holds one of them."""
        kept = []
        position = 0
        for argument, words in self._arguments:
            span = range(position, position + len(words))
            position = span.stop
            if any(at in self._replaced for at in span):
                for at in span:
                    kept += self._replaced.get(at, [self._words[at]])
            else:
                kept.append(argument)
        return kept

    def _replace(self, positions: "list[int]", words: "list[str]") -> None:
        self._replaced.update({at: [] for at in positions})
        self._replaced[positions[0]] = words

    def _read_driver_words(self) -> None:
        language, position = "none", 0
        while position < len(self._words):
            word, positions = self._words[position], [position]
            name, value = syntax.read_driver_word(word)
            if value is None:
                positions.append(position + 1)
                if position + 1 == len(self._words):
                    self._stops = True  # the driver will say what is missing
                    return
                value = self._words[position + 1]
            position += len(positions)

            if name in ("-x", "--language"):
                language = value
            elif word.startswith("-") and word != "-":
                self._take_driver_option(name, value, positions)
            elif language != "none":
                self.has_sources = True
                if not language.endswith("-header"):
                    self.inputs.append(word)
            elif not word.endswith(syntax.HEADER_SUFFIXES):
                self.has_sources |= word.endswith(syntax.SOURCE_SUFFIXES)
                self.inputs.append(word)

    def _take_driver_option(self, name: str, value: str, positions: "list[int]") -> None:
        if name in syntax.DRIVER_STOPS or name.startswith(syntax.DRIVER_STOP_PREFIXES):
            self._stops = True
        elif name == "-Wl":
            self._carriers.append(_Carrier(positions, value.split(",")))
        elif name in ("-Xlinker", "--for-linker"):
            self._carriers.append(_Carrier(positions, [value]))
        elif name in ("-o", "--output"):
            self.output = value
            self._replace(positions, [])
        elif name == "-s":
            self.strip_option = [name]
            self._replace(positions, [])
        else:
            self.driver_options.append((name.lstrip("-"), value))

    def _read_linker_words(self) -> None:
        words = (
            (carrier, word)
            for carrier in self._carriers
            for carried in carrier.words
            for word in self._expand(carried)
        )
        for carrier, word in words:
            if not word.startswith("-"):
                self.inputs.append(word)
                carrier.kept.append(word)
                continue
            for option in read_linker_word(word):
                spelled = [(carrier, option.word)]
                if option.value is None:
                    following = next(words, None)
                    option.value = following[1] if following else ""
                    spelled += [following] if following else []
                is_kept = self._take_linker_option(option.name, option.value)
                for its_carrier, its_word in spelled:
                    if is_kept:
                        its_carrier.kept.append(its_word)
                    else:
                        its_carrier.has_lost_words = True
        for carrier in self._carriers:
            if carrier.has_lost_words:
                self._replace(carrier.positions, self.for_linker(carrier.kept))

    def _take_linker_option(self, name: str, value: str) -> bool:
        """Whether it stays on the line."""
        if name in ("o", "output"):
            self.output = value
            return False
        if name in ("s", "strip-all"):
            self.strip_option = self.for_linker(["-s"])
            return False
        self._stops |= name in syntax.LINKER_STOPS
        self.linker_options.append((name, value))
        return True
