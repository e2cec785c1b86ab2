"""What the user states about the job that will run a program. The file itself cannot show it."""

from typing import Any, Dict, List, Mapping, NamedTuple, Optional, Sequence

# A job on Pro splits each core's memory into a cache, a shared part and the rest. In KiB.
CACHE_SIZES, SHARE_SIZES = (0, 32, 128), (0, 4, 8, 16, 32, 64, 128)


class StatedSize(NamedTuple):
    """What a function takes of the stack or the heap."""

    name: str
    size: int
    is_remembered: bool = False


class Job(NamedTuple):
    """Each field is the option of its name."""

    ldm_base: Optional[int] = None
    ldm_size: Optional[int] = None
    # In KiB, as bsub takes them.
    cache_size: Optional[int] = None
    ldm_share_size: Optional[int] = None
    stack: Sequence[StatedSize] = ()
    heap: Sequence[StatedSize] = ()
    no_ldm_stack: bool = False
    # It overrides a `no_ldm_stack` that the file remembers.
    ldm_stack: bool = False


_SIZES = ("ldm_size", "cache_size", "ldm_share_size")


def to_remember(job: Job) -> Dict[str, Any]:
    """What was stated, for the record of edits. That has the base by itself."""
    options = {name: getattr(job, name) for name in _SIZES if getattr(job, name) is not None}
    for name in ("stack", "heap"):
        if getattr(job, name):
            options[name] = [[stated.name, stated.size] for stated in getattr(job, name)]
    if job.no_ldm_stack:
        options["no_ldm_stack"] = True
    return options


def as_options(remembered: Mapping[str, Any]) -> str:
    """As the user wrote them."""
    words: List[str] = []
    for name, value in remembered.items():
        option = "--" + name.replace("_", "-")
        if isinstance(value, list):
            words += (f"{option} {function}={size}" for function, size in value)
        else:
            words.append(option if value is True else f"{option} {value}")
    return " ".join(words)


def with_remembered(given: Job, options: Mapping[str, Any]) -> Job:
    """The options of a file's link, wherever no others are given."""
    sizes: Dict[str, Any] = {
        name: options.get(name) for name in _SIZES if getattr(given, name) is None
    }
    return given._replace(
        stack=_overridden(options.get("stack", ()), given.stack),
        heap=_overridden(options.get("heap", ()), given.heap),
        no_ldm_stack=not given.ldm_stack and (given.no_ldm_stack or "no_ldm_stack" in options),
        **sizes,
    )


def _overridden(remembered: Sequence[Any], given: Sequence[StatedSize]) -> List[StatedSize]:
    """Of two that name one function, the later holds."""
    names = {stated.name for stated in given}
    kept = [StatedSize(name, size, True) for name, size in remembered if name not in names]
    return [*kept, *given]
