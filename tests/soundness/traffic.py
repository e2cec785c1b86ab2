"""Holds the report's accesses, transfers and heap to a run."""

from collections import Counter

from swlink.advice.heap import ALLOCATORS
from swlink.opcodes.runtime import FREE, GET, PUT
from swlink.report.accesses import find_rows

STAND_IN_LDM, STACK_REACH, MASK = 256 << 10, 1 << 23, (1 << 64) - 1


class Traffic:
    def __init__(self, facts):
        self.facts, self.false = facts, set()
        # How often each instruction reached each memory.
        self.ran = {"main": Counter(), "local": Counter()}
        self._transfers = {it.address: it for it in facts.transfers}
        self._stack = self._last = None
        self._held = self.peak = self.transfers = 0

    def memory(self, address):
        is_stack = abs(address - self._stack) < STACK_REACH
        is_ldm = address < STAND_IN_LDM or self.facts.program.ldm.holds(address)
        return "local" if is_stack or is_ldm else "main"

    def step(self, address, registers):
        self._stack = self._stack or registers[30]
        found = self.facts.listing.at(address)
        if found.kind == "store" or (found.kind == "load" and found.result != 31):
            target = registers[found.base] + found.displacement & MASK
            self.ran[self.memory(target)][address] += 1
        known = self.facts.program.runtime.get(self.facts.flow.entry(address))
        if known and self._last not in self.facts.flow.part(address):
            self._enter(known, registers)
        self._last = address

    def _enter(self, known, registers):
        if known.does in (*ALLOCATORS, FREE):
            self._held += -registers[17] if known.does == FREE else registers[16]
            self.peak = max(self.peak, self._held)
        if known.does in (GET, PUT):
            given, claim = dict(zip(known.arguments, registers[16:22])), self._transfers[self._last]
            self.transfers += 1
            ends = (claim.main, given["main"]), (claim.local, given["local"])
            if any(said not in ("unknown", self.memory(end)) for said, end in ends):
                self.false.add(f"the DMA at {self._last:#x} has other ends")
            if claim.sizes and given["bytes"] not in claim.sizes:
                self.false.add(f"the DMA at {self._last:#x} moves {given['bytes']} bytes")

    def finish(self, is_whole_run):
        """Returns the counts of executed accesses. Only a whole run shows what is always local."""
        said = {row.address: row.memory for row in find_rows(self.facts)}
        main, local = self.ran["main"], self.ran["local"]
        self.false.update(
            f"the access at {it:#x} is claimed local" for it in main.keys() - said.keys()
        )
        for address in local.keys() - main.keys() if is_whole_run else ():
            if said.get(address) == "main":
                self.false.add(f"the access at {address:#x} is always local, and is called main")
        bounds = [it.size for it in self.facts.heaps.values() if not it.cause]
        if len(bounds) == len(self.facts.heaps) and self.peak > max(bounds, default=0):
            self.false.add(f"the heap reached {self.peak} bytes")
        every = main + local
        return {
            "accesses": every.total(),
            "accesses to main memory": main.total(),
            "of those named as main": sum(n for it, n in main.items() if said.get(it) == "main"),
            "accesses called unknown": sum(
                n for it, n in every.items() if said.get(it) == "unknown"
            ),
            "transfers": self.transfers,
        }
