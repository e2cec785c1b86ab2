"""The answers about a program's kernels: do they fit, stay in slave code, and move data rightly?"""

from typing import Dict, Iterator, List, Tuple

from swlink.advice.answers import DMA, FIT, SIDES, WORDS, Answer
from swlink.advice.facts import MemoryFacts
from swlink.advice.findings import dma_findings, places_of
from swlink.advice.fits import DOES_NOT_FIT, FITS, Fit, too_large
from swlink.advice.hazards import find_hazards
from swlink.analysis import doubts as reasons
from swlink.analysis.stacks import StackDoubt
from swlink.names.demangle import plain_name
from swlink.opcodes.runtime import STDIO
from swlink.program.program import ANOTHER_FILES, UNDEFINED_CODE, UNDEFINED_DATA
from swlink.system.console import first_few

_MOST_DOUBTS = 5


def stack_doubts(facts: MemoryFacts, fit: Fit) -> List[Answer]:
    """One for each function whose need the user could state."""
    program = facts.program
    by_subject: Dict[int, StackDoubt] = {}
    for found in fit.stack.doubts:
        printing = [
            it for it in found.path if it in program.runtime and program.runtime[it].does == STDIO
        ]
        by_subject.setdefault((printing or found.path[-1:])[0], found)
    shown = list(by_subject.items())[:_MOST_DOUBTS]
    places = places_of(program, (found.doubt.address for _, found in shown))
    answers = []
    for subject, (doubt, path) in shown:
        cause, fix = _cause(facts, doubt.reason, path[-1])
        name = plain_name(program.labels.function(path[-2] if _is_any(facts, subject) else subject))
        fix += f"state what {name} needs, with its calls: --stack {name}=BYTES"
        kernel = program.labels.function(fit.stack.kernel)
        answers.append(
            Answer(FIT, f"{cause} in {places[doubt.address]}", fix, True, kernel, doubt.address)
        )
    return answers


def _is_any(facts: MemoryFacts, function: int) -> bool:
    return facts.program.labels.function(function) == ANOTHER_FILES


def _cause(facts: MemoryFacts, reason: reasons.Reason, function: int) -> Tuple[str, str]:
    """With the start of the fix."""
    home = facts.program.elf.holding(function)
    if reason != reasons.LEAVES_SLAVE_CODE:
        return reason.cause, ""
    if _is_any(facts, function):
        return (
            "a call through a pointer, which may go to another file,",
            "check the linked program, or ",
        )
    name = plain_name(facts.program.labels.function(function))
    if home and home.name == UNDEFINED_CODE:
        return f"a call of {name}, which is in none of the files,", "add its object, or "
    return f"{reason.cause} for {name},", "compile it with -mslave, or "


def kernel_answers(facts: MemoryFacts, fit: Fit, title: str) -> Iterator[Answer]:
    program, entry = facts.program, fit.stack.kernel
    kernel, verdict = program.labels.function(entry), fit.verdict(program.ldm)
    if verdict == DOES_NOT_FIT:
        yield Answer(FIT, too_large(program, fit), kernel=kernel)
    elif verdict == FITS:
        yield Answer(FIT, kernel=kernel)
    for doubt in stack_doubts(facts, fit) if fit.has_open_stack else ():
        yield doubt._replace(
            cause=f"{title} may not fit, since its stack has no bound: {doubt.cause}"
        )
    if fit.heap.cause:
        cause = f"{title} may not fit, since its heap has no bound: {heap_cause(facts, fit)}"
        yield Answer(FIT, cause, heap_fix(kernel), True, kernel, fit.heap.address)
    yield from _code_answers(facts, entry, title)


def heap_cause(facts: MemoryFacts, fit: Fit) -> str:
    return f"{fit.heap.cause} in {places_of(facts.program, [fit.heap.address])[fit.heap.address]}"


def heap_fix(kernel: str) -> str:
    return f"state what it takes: --heap {plain_name(kernel)}=BYTES"


def unknown_words(facts: MemoryFacts, entry: int) -> List[int]:
    """The vendor's runtime has words that no table knows, and nothing that a user could do."""
    reached = facts.graph.reached([entry, *facts.entries.kernels[entry].proxies])
    routines = map(facts.routines.at, reached)
    own = (it for it in routines if not it.is_plain and not facts.is_runtime(it.entry))
    return sorted(word for it in own for word in it.values.unknown_words)


def _code_answers(facts: MemoryFacts, entry: int, title: str) -> Iterator[Answer]:
    program, kernel = facts.program, facts.program.labels.function(entry)
    words = unknown_words(facts, entry)[:1]
    for address, place in places_of(program, words).items():
        word = program.code.word(address)
        cause = f"{title} has a word that is not understood, {word:#010x} in {place}"
        fix = "it is taken to be no branch and no DMA; please report the word"
        yield Answer(WORDS, cause, fix, True, kernel, address)
    yield from [] if words else [Answer(WORDS, kernel=kernel)]


def program_answers(facts: MemoryFacts) -> Iterator[Answer]:
    hazards = find_hazards(facts)
    yield from [Answer(SIDES, it, is_doubt=True) for it in hazards] or [Answer(SIDES)]
    symbols = facts.program.symbols
    homes = (
        {it: symbols.section(it) for it in set(facts.symbol_at.values())}
        if facts.program.open_ends
        else {}
    )
    foreign = sorted(
        plain_name(symbols.name(it))
        for it, home in homes.items()
        if home and home.name == UNDEFINED_DATA
    )
    if foreign:
        cause = f"data that is in none of the files may take LDM: {first_few(foreign)}"
        yield Answer(FIT, cause, "add its object, or check the linked program", is_doubt=True)
    yield from (Answer(DMA, it.text, address=it.address) for it in dma_findings(facts))
    for transfer in facts.transfers:
        yield from (
            []
            if transfer.mistakes or transfer.unchecked
            else [Answer(DMA, address=transfer.address)]
        )
