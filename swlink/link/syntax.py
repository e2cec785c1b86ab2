"""What gcc's and ld's command lines look like, and where the driver stands in one.

Every compile passes through here, so this imports nothing that Python has not already loaded.
"""

import os

DRIVER_OPTIONS_WITH_VALUE = frozenset(
    """-o -x -l -L -T -u -e -z -I -D -U -A -B -G -J -MF -MT -MQ -Xlinker -Xassembler -Xpreprocessor
    -include -imacros -isystem -iquote -idirafter -iprefix -iwithprefix -iwithprefixbefore
    -isysroot -imultilib -aux-info -dumpbase -dumpbase-ext -dumpdir -wrapper -specs -Tbss -Tdata
    -Ttext --assert --define-macro --dump --dumpbase --dumpdir --entry --for-assembler --for-linker
    --force-link --imacros --include --include-directory --include-directory-after --include-prefix
    --include-with-prefix --language --library-directory --output --param --prefix --specs
    --sysroot --undefine-macro""".split()
)
DRIVER_STOPS = frozenset(
    """-c -S -E -M -MM -r -### -fsyntax-only --compile --assemble --preprocess --version --help
    --dependencies --user-dependencies
    --target-help -dumpversion -dumpfullversion -dumpmachine -dumpspecs -show -compile_info
    -link_info -compile-info -link-info""".split()
)
DRIVER_STOP_PREFIXES = ("-print-", "--print-", "--help=", "-showme", "--showme")
LINKER_STOPS = frozenset(("r", "i", "Ur", "relocatable", "version", "help", "target-help"))
# Options that name a file to write.
REPORTS = ("Map", "dependency-file", "MF")

HEADER_SUFFIXES = (".h", ".hh", ".hpp", ".hxx", ".H")
SOURCE_SUFFIXES = tuple(
    """.c .i .ii .cc .cp .cxx .cpp .CPP .c++ .C .s .S .sx .f .F .for .FOR .ftn .FTN .fpp .FPP
    .f90 .F90 .f95 .F95 .f03 .F03 .f08 .F08""".split()
)
_INPUT_SUFFIXES = (".o", ".a", ".so", *SOURCE_SUFFIXES)
_COMPILER_ENDINGS = ("gcc", "g++", "c++", "gfortran")
# Programs that run another, with those of their options that take a value.
_LAUNCHERS = {
    "env": ("-u", "--unset"),
    "nice": ("-n", "--adjustment"),
    "time": ("-o", "-f"),
    "ionice": ("-c", "-n"),
    "stdbuf": ("-i", "-o", "-e"),
    "timeout": ("-s", "-k"),
    "taskset": (),
}


def read_driver_word(word: str) -> "tuple[str, str | None]":
    """The option's full name and its value. None if the next word is the value."""
    if word.startswith("--") and "=" not in word:
        word = _unabbreviated(word)
    if word in DRIVER_OPTIONS_WITH_VALUE:
        return word, None
    if word.startswith("-Wl,"):
        return "-Wl", word[4:]
    if word.startswith(("--", "-specs=", "-Ttext=", "-Tdata=", "-Tbss=")):
        name, _, value = word.partition("=")
        return name, value
    if word.startswith(("-o", "-x", "-l", "-L", "-T")) and word != "-openmp":
        return word[:2], word[2:]
    if word.startswith("-MF"):
        return word[:3], word[3:]
    return word, ""


def _unabbreviated(word: str) -> str:
    """gcc takes any prefix of an option with two dashes that fits no other."""
    # The last few are here only to make a prefix as ambiguous as it is for gcc.
    options = (*DRIVER_OPTIONS_WITH_VALUE, *DRIVER_STOPS, "--comments", "--optimize", "--verbose")
    matches = [option for option in options if option.startswith(word)]
    return matches[0] if len(matches) == 1 else word


def is_raw_linker(program: str) -> bool:
    """`sw5ld` and `swld` are; `swld453` is a driver."""
    name = os.path.basename(program).rpartition("-")[2].partition(".")[0]
    return name == "ld" or (name.startswith("sw") and name.endswith("ld"))


def _is_known_driver(word: str) -> bool:
    name = os.path.basename(word)
    if word.startswith("-") or "=" in word or name.startswith("mpirun"):
        return False
    is_sunway = name.startswith("sw") and any(
        part in name for part in ("cc", "CC", "++", "f90", "fort", "ld")
    )
    is_known = is_sunway or name.startswith("mpi") or name.endswith(_COMPILER_ENDINGS)
    return is_known or is_raw_linker(word)


def find_driver(command: "list[str]") -> int:
    """The position of the last word before the driver's arguments."""
    driver = None
    launcher: "tuple[str, ...] | None" = None
    in_options = is_value = False
    for position, word in enumerate(command):
        if is_value:
            is_value = False
        elif launcher is not None and (word[:1] in "-0123456789" or "=" in word):
            is_value = word in launcher
        elif position and (word.startswith(("-o", "@")) or word.endswith(_INPUT_SUFFIXES)):
            break
        elif in_options and command[position - 1] in DRIVER_OPTIONS_WITH_VALUE:
            continue
        elif _is_known_driver(word):
            return position
        elif word.startswith("-"):
            in_options = True
        elif not in_options:
            driver, launcher = position, _LAUNCHERS.get(os.path.basename(word))
    return driver or 0
