"""Doubts about what could not be read: words that no table knows, and data of other files."""

from typing import Iterator

from swlink.advice.findings import FIT, HOLDS, UNDECIDED, WORDS, Finding
from swlink.advice.reach import Reach
from swlink.analysis.facts import Facts
from swlink.names.demangle import plain_name
from swlink.opcodes.runtime import is_its_data
from swlink.program.program import UNDEFINED_DATA
from swlink.system.console import first_few


def unknown_words(facts: Facts, reach: Reach) -> Iterator[Finding]:
    """The vendor's runtime has some too, about which a user can do nothing."""
    name, clean = facts.program.labels.function, set(facts.entries.kernels)
    for entry, usage in sorted(reach.by_routine().items()):
        routine = facts.routines.at(entry)
        if routine.is_plain or facts.is_runtime(entry) or not routine.values.unknown_words:
            continue
        address = min(routine.values.unknown_words)
        word, function = facts.program.code.word(address), plain_name(name(address))
        cause = f"a word that is not understood, {word:#010x} in {function}"
        fix = "it is taken to be no branch and no DMA; please report the word"
        doubt = Finding(WORDS, UNDECIDED, cause, fix, address=address)
        yield from reach.for_each_kernel(doubt, usage)
        clean.difference_update(reach.kernels(usage))
    yield from (Finding(WORDS, HOLDS, kernel=name(kernel)) for kernel in clean)


def foreign_data(facts: Facts) -> Iterator[Finding]:
    """The runtime's own few bytes, such as _MYID, are known to be small."""
    symbols, home = facts.program.symbols, facts.program.elf.named(UNDEFINED_DATA)
    if not home:
        return
    used = map(symbols.name, set(facts.symbol_at.values()).intersection(symbols.inside([home])))
    names = sorted(plain_name(symbol) for symbol in used if not is_its_data(symbol))
    if names:
        cause = f"data that is in none of the files may take LDM: {first_few(names)}"
        yield Finding(FIT, UNDECIDED, cause, "add its object, or check the linked program")
