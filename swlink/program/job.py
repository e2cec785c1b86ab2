"""What the user states about the job that will run a program. The file itself cannot show it."""

from typing import NamedTuple, Optional, Sequence

# A job on Pro splits each core's memory into a cache, a shared part and the rest. In KiB.
CACHE_SIZES, SHARE_SIZES = (0, 32, 128), (0, 4, 8, 16, 32, 64, 128)


class StatedSize(NamedTuple):
    """What a function takes of the stack or the heap."""

    name: str
    size: int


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
