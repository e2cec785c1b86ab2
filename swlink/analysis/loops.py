"""How deep in loops each block lies.

A backward branch alone is no loop: a rare block that was moved out of line returns by one. A loop
is a set of blocks that can all reach each other; without its entries, its inner loops remain.
"""

from typing import Dict, List, Set

from swlink.analysis.flow import Block
from swlink.system.graphs import components

_DEEPEST = 8


def find_loops(blocks: Dict[int, Block]) -> Dict[int, List[Set[int]]]:
    """For each block that is in a loop, the loops around it, the outermost first."""
    if all(start < it for start, block in blocks.items() for it in block.successors):
        return {}
    predecessors: Dict[int, List[int]] = {start: [] for start in blocks}
    for start, block in blocks.items():
        for successor in block.successors:
            predecessors[successor].append(start)
    around: Dict[int, List[Set[int]]] = {}
    regions = [set(blocks)]
    for _ in range(_DEEPEST):
        loops = [loop for region in regions for loop in _loops(region, blocks)]
        regions = []
        for loop in loops:
            for start in loop:
                around.setdefault(start, []).append(loop)
            entries = {it for it in loop if not loop.issuperset(predecessors[it])}
            regions.append(loop - (entries or {min(loop)}))
    return around


def _loops(region: Set[int], blocks: Dict[int, Block]) -> List[Set[int]]:
    found = components(
        sorted(region), lambda it: filter(region.__contains__, blocks[it].successors)
    )
    return [set(it) for it in found if len(it) > 1 or it[0] in blocks[it[0]].successors]
