"""What a kernel holds of the stack and the heap at one time, along the calls that the run makes.

The bound on a stack takes every chain of the call graph, and adds the heap's own peak. That is safe
for "fits", but a kernel that exceeds it may still work.
"""

from typing import Dict

from swlink.advice.heap import Heap
from swlink.advice.run.activation import Activation
from swlink.analysis.facts import Facts


class Peaks:
    def __init__(self, facts: Facts, heap: Heap) -> None:
        self._stacks, self._held = facts.least_stacks, heap.least_at
        self._peaks: Dict[Activation, int] = {}

    def of(self, activation: Activation) -> int:
        if activation not in self._peaks:
            self._peaks[activation] = self._measure(activation)
        return self._peaks[activation]

    def _measure(self, activation: Activation) -> int:
        routine, held = activation.routine, self._held.get(activation, {})
        if activation.is_blurred or activation.unseen or routine.entry in self._stacks.stated:
            return self._stacks.of(routine.entry).size + max(held.values(), default=0)
        needs = [routine.frame]
        for call in routine.calls:
            heap = held.get(call.address, 0)
            library_call = activation.library_calls.get(call.address)
            if library_call:
                needs.append(call.depth + heap + self._stacks.of(library_call.entry).size)
            callees = activation.callees.get(call.address, ())
            for callee in callees:
                # One that uses the heap counts what its caller holds, too. One of several may
                # never be called here.
                adds_heap = callee not in self._held and len(callees) == 1
                needs.append(call.depth + self.of(callee) + (heap if adds_heap else 0))
        return max(needs)
