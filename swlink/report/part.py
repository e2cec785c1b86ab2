"""What is found in one ELF file, alone or in an archive."""

from collections import Counter
from typing import Hashable, List, NamedTuple, Optional, Set

from swlink.advice.objects.joining import Joined
from swlink.program.program import Program
from swlink.program.prospects import Prospects
from swlink.report.kernels import Study


class LeftLoad(NamedTuple):
    address: int
    function: str
    symbol: Optional[str]
    value: Optional[int]
    reason: Optional[str]
    section: str
    member: Optional[str]


class Part:
    def __init__(self, program: Program, member: Optional[str], toolchains: List[str]) -> None:
        self.program, self.member, self.toolchains = program, member, toolchains
        self.table_bytes = program.ldm.table_bytes
        self.loads: List[LeftLoad] = []
        # How many loads were patched to each form.
        self.patched: "Counter[str]" = Counter()
        # What a table would need: an executable's count of slots, and an object's targets.
        self.slots = 0
        self.slot_targets: Set[Hashable] = set()
        # The function of each gp-relative data reference.
        self.data_references: List[str] = []
        self.warnings: List[str] = []
        # What could not be looked at.
        self.blind_spots: List[str] = []
        self.prospects = Prospects({}, 0, [], 0, 0, [])
        self.study: Optional[Study] = None
        # For an object: all that were studied together, and its number among them.
        self.joined: Optional[Joined] = None
        self.number = 0

    def owns(self, address: int) -> bool:
        """Of the study's slave code."""
        return not self.joined or self.joined.origin(address).object_number == self.number
