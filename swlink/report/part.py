"""What is found in one ELF file, alone or in an archive."""

from typing import Hashable, List, NamedTuple, Optional, Set

from swlink.analysis.facts import Facts
from swlink.program.program import Program
from swlink.report.kernels import Kernels
from swlink.report.tables import Tables


class LeftLoad(NamedTuple):
    address: int
    function: str
    symbol: Optional[str]
    value: Optional[int]
    reason: Optional[str]
    section: str
    member: Optional[str]


class Part:
    def __init__(self, program: Program, toolchains: List[str]) -> None:
        self.program, self.toolchains = program, toolchains
        self.table_bytes = program.ldm.table_bytes
        self.loads: List[LeftLoad] = []
        # The form of each patched load.
        self.patched: List[str] = []
        # One item for each slot that a table would need.
        self.slots: Set[Hashable] = set()
        # The function of each gp-relative data reference.
        self.data_references: List[str] = []
        self.warnings: List[str] = []
        # Only a linked file has these.
        self.facts: Optional[Facts] = None
        self.kernels = Kernels([], [], {}, [])
        self.tables = Tables([], 0, 0)
