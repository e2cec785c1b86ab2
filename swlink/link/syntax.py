"""What gcc's and ld's command lines look like, and where the driver stands in one.

Every compile passes through here, so this imports nothing that Python has not already loaded.
"""

import os

DRIVER_OPTIONS_WITH_VALUE = frozenset(
    """-o -x -l -L -T -u -e -z -I -D -U -A -B -G -J -MF -MT -MQ -Xlinker -Xassembler -Xpreprocessor
    -include -imacros -isystem -iquote -idirafter -iprefix -iwithprefix -iwithprefixbefore
    -isysroot -imultilib -aux-info -dumpbase -dumpbase-ext -dumpdir -wrapper -specs -Tbss -Tdata
    -Ttext --param --sysroot --output --language --entry --for-linker""".split()
)
# Without their dashes, since ld takes long options with one or two.
LINKER_OPTIONS_WITH_VALUE = frozenset(
    """o l L T u e z m y h b c f F G R A a I Y O P Map dT output library library-path script entry
    undefined defsym wrap rpath rpath-link soname format oformat just-symbols trace-symbol plugin
    plugin-opt version-script dynamic-list dynamic-linker dependency-file default-script
    retain-symbols-file require-defined section-start sort-section exclude-libs init fini Tbss
    Tdata Ttext Ttext-segment Trodata-segment unresolved-symbols hash-style sysroot""".split()
)
DRIVER_STOPS = frozenset(
    """-c -S -E -M -MM -r -### -fsyntax-only --compile --assemble --preprocess --version --help
    --target-help -dumpversion -dumpfullversion -dumpmachine -dumpspecs -show -compile_info
    -link_info -compile-info -link-info""".split()
)
DRIVER_STOP_PREFIXES = ("-print-", "--print-", "--help=", "-showme", "--showme")
LINKER_STOPS = frozenset(("r", "i", "Ur", "relocatable", "version", "help", "target-help"))
LINKER_STRIPS = frozenset("s sx xs sX Xs sS Ss strip-a strip-al strip-all".split())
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


def unabbreviated(name: str) -> str:
    """ld takes any prefix of a long option that fits no other."""
    for option, shortest in (("Map", "Ma"), ("dependency-file", "depe"), ("script", "scr")):
        if name.startswith(shortest) and option.startswith(name):
            return option
    return name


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
