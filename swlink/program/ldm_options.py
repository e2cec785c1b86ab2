"""What the user says of the local memory."""

from typing import NamedTuple, Optional

# A job on Pro splits each core's memory into a cache, a shared part and the rest. In KiB.
CACHE_SIZES, SHARE_SIZES = (0, 32, 128), (0, 4, 8, 16, 32, 64, 128)


class LdmOptions(NamedTuple):
    base: Optional[int] = None
    capacity: Optional[int] = None
    # In KiB, as bsub takes them.
    cache: Optional[int] = None
    share: Optional[int] = None
