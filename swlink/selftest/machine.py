"""What the programs' answers show of the machine."""

from typing import Callable, Iterator, List, NamedTuple, Optional, Sequence, Set

from swlink.opcodes.runtime import stack_margin
from swlink.selftest.jobs import CORES, Answer, Values, run_job
from swlink.selftest.rows import FAILED, NOT_CHECKED, OK, Result
from swlink.selftest.toolchain import DO_NOT_PATCH, MODES, PLAIN, TYPED, Builder, Mode, PlainFacts
from swlink.selftest.workshop import MARKER, Workshop
from swlink.system.console import first_few, say

_JOB, _GAIN = "a job", "the gain"
_ADDRESS, _TABLE = "a variable's LDM address", "the table on every core"
_MARGIN, _DEPTH = "the runtime's stack", "a kernel's stack"
_TYPED_ARGUMENTS = [ord("A"), -5, 25, 1 << 40]
# The kernel's deepest callee has an array of this size.
_LEAST_DEPTH = 2048
_NO_FITS = 'do not trust "fits" here'


class _Check(NamedTuple):
    name: str
    # The part of the plain program's answer that it reads.
    part: str
    judge: Callable[[Values, PlainFacts], Result]


def _judge_margin(cores: Values, layout: PlainFacts) -> Result:
    frames = [frame for frame, *_ in cores]
    if max(frames) >= layout.capacity:
        fix = "add -b to bsub; on the Pro, pass the job's --cache-size and --ldm-share-size"
        return Result(
            _MARGIN, NOT_CHECKED, f"a kernel's frame is at {max(frames):#x}, past the LDM; {fix}"
        )
    taken = layout.capacity - min(frames)
    seen = f"{taken} bytes below a kernel, and swlink keeps {stack_margin()}"
    if taken > stack_margin():
        size = layout.capacity - taken + stack_margin()
        return Result(_MARGIN, FAILED, f"{seen}; pass --ldm-size {size} to swlink here")
    return Result(_MARGIN, OK, seen)


def _judge_depth(cores: Values, layout: PlainFacts) -> Result:
    depth = max(depth for _, depth, *_ in cores)
    if layout.stack_bound is None:
        return Result(
            _DEPTH, FAILED, "swlink finds no bound for a plain kernel; expect doubts here"
        )
    seen = f"{depth} bytes were used, and the bound is {layout.stack_bound}"
    if not _LEAST_DEPTH <= depth <= layout.stack_bound:
        return Result(_DEPTH, FAILED, f"{seen}; {_NO_FITS}")
    return Result(_DEPTH, OK, seen)


def _judge_address(cores: Values, layout: PlainFacts) -> Result:
    """A compiler may name it from 0, or by its place in the image that the loader copies."""
    if not layout.marker:
        return Result(_ADDRESS, NOT_CHECKED, "the report does not have it in the LDM")
    for core, (address, word, *_) in enumerate(cores):
        if address not in (layout.marker, layout.base + layout.marker):
            seen = f"core {core} has it at {address:#x}, and the report at {layout.marker:#x}"
            return Result(_ADDRESS, FAILED, f"{seen}; {DO_NOT_PATCH}, or give the right --ldm-base")
        if word != MARKER:
            seen = f"core {core} does not find its value at {layout.marker:#x}"
            return Result(_ADDRESS, FAILED, f"{seen}; {DO_NOT_PATCH}, or give the right --ldm-base")
    return Result(_ADDRESS, OK, f"{layout.marker:#x}, as the report says")


def _judge_table(cores: Values, layout: PlainFacts) -> Result:
    if not any(layout.slots):
        return Result(_TABLE, NOT_CHECKED, "the link made no table")
    expected = sum(number * slot for number, slot in enumerate(layout.slots, 1))
    wrong = [core for core, (_, _, total, _) in enumerate(cores) if total != expected]
    if wrong:
        return Result(_TABLE, FAILED, f"it is missing on {_cores(wrong)}; {DO_NOT_PATCH}")
    return Result(_TABLE, OK, f"all {CORES} have its contents")


def _judge_typed(cores: Values, _: PlainFacts) -> Result:
    wrong = [core for core, arguments in enumerate(cores) if arguments != _TYPED_ARGUMENTS]
    if wrong:
        fix = "do not use tuple_spawn.hpp here"
        return Result(TYPED, FAILED, f"the arguments are wrong on {_cores(wrong)}; {fix}")
    return Result(TYPED, OK, "the C++ name is found, and every core gets the arguments")


# In the order in which the program prints their parts.
_CHECKS = [
    _Check(_MARGIN, "stack", _judge_margin),
    _Check(_DEPTH, "stack", _judge_depth),
    _Check(_ADDRESS, "ldm", _judge_address),
    _Check(_TABLE, "ldm", _judge_table),
    _Check(TYPED, "typed", _judge_typed),
]


def try_on_the_machine(
    shop: Workshop, builder: Builder, command: Optional[Sequence[str]], seconds: int
) -> Iterator[Result]:
    """A job for the unpatched program, and one for each mode: a crash in one hides no other."""
    mode_rows = [*(mode.title for mode in MODES), _GAIN]
    if not command or not builder.plain:
        cause = "the programs did not build" if command else "give --run"
        names = [_JOB, *(check.name for check in _CHECKS), *mode_rows]
        yield from (builder.settled.get(it, Result(it, NOT_CHECKED, cause)) for it in names)
        return
    modes = [mode for mode in MODES if mode.title not in builder.settled]
    say(f"job 1 of {1 + len(modes)}: the unpatched program")
    plain = run_job(shop, command, PLAIN, seconds)
    yield from (builder.settled.get(it.name, it) for it in judge_plain(plain, builder.plain))
    if _missing_part(plain) or plain.status is None:
        yield from (Result(it, NOT_CHECKED, "the unpatched job failed") for it in mode_rows)
        return
    yield from (builder.settled[mode.title] for mode in MODES if mode not in modes)
    times = [_time_of_calls("unpatched", plain)]
    for number, mode in enumerate(modes, 2):
        say(f"job {number} of {1 + len(modes)}: {mode.title}")
        answer = run_job(shop, command, mode.program, seconds)
        yield _judge_mode(mode, answer, plain, shop.kinds_of_edit(mode.program))
        times.append(_time_of_calls(f"with {mode.title}", answer))
    yield Result(_GAIN, OK, f"a loop of calls takes {', '.join(filter(None, times))}")


def judge_plain(answer: Answer, layout: PlainFacts) -> Iterator[Result]:
    """The first part with no answer has failed. It hides those after it."""
    failed_part = _missing_part(answer)
    if answer.status is None:
        fix = "if it was still queued, raise --timeout"
        yield Result(_JOB, FAILED, f"no whole answer, and {answer.ending}; {fix}")
    elif failed_part:
        fix = "--run must wait for the job, show its output, and give it 64 cores"
        yield Result(_JOB, FAILED, f"{answer.why_not(failed_part)}; {fix}")
    elif not answer.has_ended and answer.values("typed"):
        yield Result(_JOB, FAILED, f"the program did not get to its end, and {answer.ending}")
    else:
        yield Result(_JOB, OK, f"the unpatched program runs on {CORES} cores")
    for name, part, judge in _CHECKS:
        cores = answer.values(part)
        if cores:
            yield judge(cores, layout)
        elif failed_part in (None, part):
            failed_part = part
            yield Result(name, FAILED, f"{answer.why_not(part)}; please report that")
        else:
            yield Result(name, NOT_CHECKED, "the job did not get so far")


def _missing_part(answer: Answer) -> Optional[str]:
    """Of those that every program prints."""
    return next((part for part in ("work", "calls") if not answer.values(part)), None)


def _judge_mode(mode: Mode, answer: Answer, plain: Answer, kinds: Set[str]) -> Result:
    """`kinds` are the kinds of edit that its program has."""
    missing = _missing_part(answer)
    if missing:
        return Result(mode.title, FAILED, f"{answer.why_not(missing)}; {mode.otherwise}")
    if not answer.has_ended or answer.status not in (0, plain.status):
        return Result(mode.title, FAILED, f"after its results, {answer.ending}; {mode.otherwise}")
    pairs = enumerate(zip(_results(answer), _results(plain)))
    wrong = [core for core, (patched, unpatched) in pairs if patched != unpatched]
    if wrong:
        return Result(mode.title, FAILED, f"wrong results on {_cores(wrong)}; {mode.otherwise}")
    absent = [kind for kind in mode.kinds if kind not in kinds]
    if absent:
        cause = (
            f"the results agree, but the compiler gave no work for these edits: {first_few(absent)}"
        )
        return Result(mode.title, NOT_CHECKED, cause)
    return Result(mode.title, OK, "every core has the unpatched program's results")


def _time_of_calls(title: str, answer: Answer) -> Optional[str]:
    cores = answer.values("calls")
    return f"{cores[0][1] / 1000:.2f} ms {title}" if cores else None


def _results(answer: Answer) -> Values:
    pairs = zip(answer.values("work") or (), answer.values("calls") or ())
    return [[*work, calls[0]] for work, calls in pairs]


def _cores(numbers: List[int]) -> str:
    if len(numbers) == CORES:
        return "every core"
    return f"core{'s' if numbers[1:] else ''} {first_few(list(map(str, numbers)))}"
