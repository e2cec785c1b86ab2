"""The loops of a routine, and an order of its blocks in which each loop stands together.

A backward branch alone is no loop: a rare block that was moved out of line returns by one. A loop
is a set of blocks that can all reach each other; without its entries, its inner loops remain.
"""

from typing import Dict, List, Set

from swlink.analysis.flow import Block
from swlink.system.graphs import components

_DEEPEST = 8


class Loops:
    def __init__(self, blocks: Dict[int, Block], entry: int) -> None:
        self._blocks = blocks
        # For each block that is in a loop, the loops around it, the outermost first.
        self.around: Dict[int, List[Set[int]]] = {}
        # Only a loop's way back goes against this order.
        self.order: List[int] = []
        self._predecessors: Dict[int, List[int]] = {start: [] for start in blocks}
        self._predecessors[entry].append(-1)
        for start, block in blocks.items():
            for successor in block.successors:
                self._predecessors[successor].append(start)
        self._arrange(set(blocks), depth=0)
        self.position = {start: number for number, start in enumerate(self.order)}

    def _arrange(self, region: Set[int], depth: int) -> None:
        def successors(start: int) -> List[int]:
            return [it for it in self._blocks[start].successors if it in region]

        for members in reversed(list(components(sorted(region), successors))):
            is_loop = len(members) > 1 or members[0] in successors(members[0])
            if not is_loop or depth == _DEEPEST:
                self.order += sorted(members)
                continue
            loop = set(members)
            for start in loop:
                self.around.setdefault(start, []).append(loop)
            entries = [it for it in sorted(loop) if not loop.issuperset(self._predecessors[it])]
            self.order += entries or [min(loop)]
            self._arrange(loop.difference(entries or [min(loop)]), depth + 1)
