"""A user's command line: what it asks for, and the same line without its output and strip options.

Every compile passes through here, so this imports nothing that Python has not already loaded.
"""

from swlink.link import syntax
from swlink.link.response import ResponseFiles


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
        if self.is_raw:
            self._read_linker_words([([at], [word]) for at, word in enumerate(self._words)])
        else:
            self._read_linker_words(self._read_driver_words())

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
        return [
            word
            for option in options
            for word in (["-Xlinker", option] if "," in option else ["-Wl," + option])
        ]

    def arguments(self) -> "list[str]":
        """As given, less -o and -s. An @file is spelled out only if it holds one of them."""
        kept = []
        position = 0
        for argument, words in self._arguments:
            span = range(position, position + len(words))
            position = span.stop
            if any(at in self._replaced for at in span):
                kept += [word for at in span for word in self._replaced.get(at, [self._words[at]])]
            else:
                kept.append(argument)
        return kept

    def _read_driver_words(self) -> "list[tuple[list[int], list[str]]]":
        """Returns what goes to the linker: the positions that carry words, and those words."""
        carried = []
        language = "none"
        positions = iter(range(len(self._words)))
        for position in positions:
            word = name = self._words[position]
            span, value = [position], ""
            if word in syntax.DRIVER_OPTIONS_WITH_VALUE:
                span += [at for at in [next(positions, None)] if at is not None]
                value = self._words[span[-1]]
                self._stops |= len(span) == 1  # the driver will say what is missing
            elif word.startswith(("--", "-specs=", "-Ttext=", "-Tdata=", "-Tbss=")):
                name, _, value = word.partition("=")
            elif word[:2] in ("-o", "-x", "-l", "-L", "-T") and word != "-openmp":
                name, value = word[:2], word[2:]
            elif word.startswith("-MF"):
                name, value = word[:3], word[3:]

            if word in syntax.DRIVER_STOPS or word.startswith(syntax.DRIVER_STOP_PREFIXES):
                self._stops = True
            elif word.startswith("-Wl,"):
                carried.append((span, word.split(",")[1:]))
            elif name in ("-Xlinker", "--for-linker"):
                carried.append((span, [value]))
            elif name in ("-o", "--output"):
                self.output = value
                self._replaced.update({at: [] for at in span})
            elif word == "-s":
                self.strip_option = [word]
                self._replaced[position] = []
            elif name in ("-x", "--language"):
                language = value
            elif word.startswith("-") and word != "-":
                self.driver_options.append((name.lstrip("-"), value))
            elif language != "none":
                self.has_sources = True
                self.inputs += [] if language.endswith("-header") else [word]
            elif not word.endswith(syntax.HEADER_SUFFIXES):
                self.has_sources |= word.endswith(syntax.SOURCE_SUFFIXES)
                self.inputs.append(word)
        return carried

    def _read_linker_words(self, carried: "list[tuple[list[int], list[str]]]") -> None:
        words = [
            (carrier, word)
            for carrier, (_, pieces) in enumerate(carried)
            for piece in pieces
            for word in self._expand(piece)
        ]
        dropped = []
        positions = iter(range(len(words)))
        for position in positions:
            word = words[position][1]
            if not word.startswith("-"):
                self.inputs.append(word)
                continue
            span = [position]
            name, equals, value = word.lstrip("-").partition("=")
            name = syntax.unabbreviated(name)
            if name in syntax.LINKER_OPTIONS_WITH_VALUE:
                if not equals:
                    span += [at for at in [next(positions, None)] if at is not None]
                    value = words[span[-1]][1]
            elif word[1:2] in ("o", "l", "L", "T") and not name.startswith("orphan-"):
                name, value = word[1], word[2:]
            self._stops |= name in syntax.LINKER_STOPS
            if name in ("o", "output"):
                self.output = value
                dropped += span
            elif name in syntax.LINKER_STRIPS:
                self.strip_option = self.for_linker([word])
                dropped += span
            else:
                self.linker_options.append((name, value))
        for carrier in {words[position][0] for position in dropped}:
            rest = [w for at, (c, w) in enumerate(words) if c == carrier and at not in dropped]
            span = carried[carrier][0]
            self._replaced.update({at: [] for at in span})
            self._replaced[span[0]] = self.for_linker(rest)
