"""How deep in loops each block lies.

A backward branch alone is no loop: a rare block that was moved out of line returns by one. A loop
is a set of blocks that can all reach each other; without its entries, its inner loops remain.
"""

from typing import Dict, List, Set

from swlink.analysis.blocks import ELSEWHERE, Routine
from swlink.analysis.graphs import components

_DEEPEST = 8


def loop_depths(routine: Routine) -> Dict[int, int]:
    """By address, for the instructions that are in a loop."""
    # A handler that goes back to the code before its call makes no loop worth the name.
    skipped = () if routine.is_wild else (ELSEWHERE,)
    successors = {
        start: [it for it in block.successors if it not in skipped]
        for start, block in routine.blocks.items()
    }
    predecessors: Dict[int, List[int]] = {start: [] for start in successors}
    for start, following in successors.items():
        for successor in following:
            predecessors[successor].append(start)
    depths: Dict[int, int] = {}
    regions = [set(successors)]
    for depth in range(1, _DEEPEST + 1):
        loops = [loop for region in regions for loop in _loops(region, successors)]
        regions = []
        for loop in loops:
            depths.update(dict.fromkeys(loop, depth))
            entries = {it for it in loop if not loop.issuperset(predecessors[it])}
            regions.append(loop - (entries or {min(loop)}))
    return {at: depth for start, depth in depths.items() for at in routine.blocks[start].addresses}


def _loops(region: Set[int], successors: Dict[int, List[int]]) -> List[Set[int]]:
    found = components(sorted(region), lambda start: filter(region.__contains__, successors[start]))
    return [set(it) for it in found if len(it) > 1 or it[0] in successors[it[0]]]
