"""What a patch has left of a file, and what another could do.

The link's half works this out, and the advice shows it. The fields are keys of the JSON report.
"""

from typing import Dict, List, NamedTuple, Optional


class TableProspect(NamedTuple):
    """A block of read-only data."""

    address: int
    bytes: int
    symbols: List[str]
    readers: List[str]
    moved: bool
    can_move: bool
    reason: Optional[str]
    # The instruction that is the reason.
    place: Optional[int]


class Prospects(NamedTuple):
    # Why each GOT load that is left was left.
    reasons: Dict[int, str]
    # What a table for all loads would take.
    table_bytes_needed: int
    tables: List[TableProspect]
    # The loads that --tables takes out of main memory, and the size of its whole table.
    loads_saved: int
    table_bytes_with_tables: int
    warnings: List[str]
