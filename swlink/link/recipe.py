"""What swlink adds to the user's link, and the command that results."""

from typing import List, NamedTuple, Sequence, Tuple

from swlink.elf.table import TABLE_SYMBOL
from swlink.link.line import LinkLine

# Sorted (host name, slave symbol) pairs.
Aliases = Tuple[Tuple[str, str], ...]
# tuple_spawn.hpp launches only what lies between these. Neither is the address of a function.
BOUNDS = {
    "__swlink_before_slave_code": "ADDR(.text1)-1",
    "__swlink_after_slave_code": "ADDR(.text1)+SIZEOF(.text1)",
}


class Recipe(NamedTuple):
    """The same recipe gives the same bytes."""

    aliases: Aliases = ()
    slots: int = 0
    # An input has a table already.
    own_table: bool = False
    bounds: bool = False
    # There is no slave code, so the link runs as the user wrote it.
    plain: bool = False
    # It ignores undefined symbols, and is never delivered.
    lenient: bool = False


ROUND_ONE = Recipe(lenient=True)


def link_command(
    line: LinkLine, recipe: Recipe, output: str, generated: Sequence[str]
) -> List[str]:
    # A -u pulls a member from an archive only if it comes first, and --gc-sections keeps it.
    first = [f"--undefined={TABLE_SYMBOL}"] if recipe.slots or recipe.own_table else []
    for host, slave in recipe.aliases:
        first.append(f"--undefined={slave}")
        if _is_ascii(host + slave):
            first.append(f"--defsym={host}={slave}")
    last = [] if recipe.plain else ["-q"]
    if recipe.lenient:
        # It must get past other errors too, or the link that reports them would lack the aliases.
        last += ["--unresolved-symbols=ignore-all", "--noinhibit-exec", "--no-fatal-warnings"]
        last.append("--no-demangle")
    if recipe == ROUND_ONE:
        last.append("-t")
    return [
        *line.driver,
        *generated,
        *line.for_linker(first),
        *line.arguments(),
        *(line.strip_option if recipe.plain else []),
        *line.for_linker(last),
        *("-o", output),
    ]


def link_script(recipe: Recipe) -> str:
    """What an old ld refuses in a --defsym: functions, and quotes around non-ASCII names."""
    lines = [f"{name} = {value};\n" for name, value in BOUNDS.items() if recipe.bounds]
    quoted = (pair for pair in recipe.aliases if not _is_ascii("".join(pair)))
    return "".join([*lines, *(f'"{host}" = "{slave}";\n' for host, slave in quoted)])


def _is_ascii(text: str) -> bool:
    return max(text) < "\x7f"
