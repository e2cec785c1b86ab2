"""swlink's own commands and options, as data that is cheap to import."""

# Name: (the value's placeholder, or "" for a switch; help).
FLAGS = {
    "--slave-cc": ("CC", "the slave compiler (default: sw5gcc or swgcc on PATH, else the driver)"),
    "--isa": ("NAME|FILE", "use this opcode model: sw26010, sw26010-pro or a saved one"),
    "--ldm-base": ("ADDRESS", "the address that stands for LDM address 0"),
    "--ldm-size": ("BYTES", "the LDM's capacity (default: 64K; on Pro 256K)"),
    "--ldm-budget": ("BYTES", "the largest table allowed; may be 0"),
    "--prefer": ("SYMBOL", "give this symbol a slot first; may be repeated"),
    "--relax": ("", "turn calls into direct branches where that is proved sound"),
    "--patch": ("", "patch on SW26010-Pro too"),
    "--strict": ("", "fail if a GOT load is left"),
    "--quiet": ("", "print no summary line"),
    "--dry-run": ("", "show what would be done, and do none of it"),
    "--verbose": ("", "show each command as it runs, with its time"),
    "--no-patch": ("", "only add aliases"),
    "--no-rename": ("", "add no aliases but those of --alias"),
    "--alias": ("HOST=SLAVE", "join two symbols by hand; @FILE holds one pair a line"),
    "--keep-temps": ("", "keep the files of the rounds"),
}
SHORT_FLAGS = {"-v": "--verbose"}

_TOOLCHAIN = ("--slave-cc", "--verbose")
_READING = (*_TOOLCHAIN, "--isa", "--ldm-base", "--ldm-size")
_PLANNING = (*_READING, "--ldm-budget", "--relax")
# Name: (its options, help).
COMMANDS = {
    "link": (tuple(FLAGS), "run a link, add the aliases and patch the result (the default)"),
    "patch": (
        (*_PLANNING, "--prefer", "--patch", "--strict", "--quiet", "--dry-run"),
        "patch an executable that was linked with -Wl,-q and a table",
    ),
    "reserve": (_TOOLCHAIN, "make the table object for such a link"),
    "report": (_PLANNING, "show the GOT loads of slave code, and what fills the LDM"),
    "verify": ((*_READING, "--quiet"), "check every patched instruction and slot"),
    "probe": ((*_TOOLCHAIN, "--isa"), "show the opcode model of the slave assembler"),
    # So that a makefile's `$(SWLINK) include-dir` works whatever options $(SWLINK) holds.
    "include-dir": (tuple(FLAGS), "print the folder of tuple_spawn.hpp"),
}


def flag_length(word: str) -> int:
    """How many words the option that starts with `word` takes up; 0 if it is none of ours."""
    name, equals, _ = SHORT_FLAGS.get(word, word).partition("=")
    if name not in FLAGS:
        return 0
    return 2 if FLAGS[name][0] and not equals else 1
