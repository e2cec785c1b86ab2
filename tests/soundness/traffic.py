"""Holds the report's accesses, transfers and heap to a run."""

from collections import Counter

from swlink.advice.study import Study
from swlink.opcodes.runtime import ALLOCATE, COPY, FILL, FREE, GET, PUT, QUOTIENT, REMAINDER

STAND_IN_LDM, STACK_REACH, MASK = 256 << 10, 1 << 23, (1 << 64) - 1


def words(start, size):
    """The addresses of the whole words that these bytes lie in."""
    return range(start & ~7, start + size + 7 & ~7)


class Traffic:
    def __init__(self, facts):
        self.facts, self.study, self.false = facts, Study(facts), set()
        # How often each instruction reached each memory.
        self.ran = {"main": Counter(), "local": Counter()}
        self._transfers = {it.address: it for it in self.study.transfers}
        self._stack = self._last = None
        # While a function of the runtime runs: what it does, its call, and where it returns to.
        self._library = self._call = self._return = None
        self._written = self._read = range(0)
        self._held = self.peak = self.transfers = 0

    def memory(self, address):
        is_stack = abs(address - self._stack) < STACK_REACH
        is_ldm = address < STAND_IN_LDM or self.facts.program.ldm.holds(address)
        return "local" if is_stack or is_ldm else "main"

    def step(self, address, registers):
        # A constructor runs before any kernel, and the report does not count it.
        if not self._stack and address not in self.facts.roots:
            return
        self._stack = self._stack or registers[30]
        if address == self._return or address in self.facts.entries.kernels:
            self._library = self._return = None
        known = self.facts.program.runtime.get(self.facts.flow.entry(address))
        if known and not self._library and self._last not in self.facts.flow.part(address):
            self._enter(known, registers)
        self._last = address
        instruction = self.facts.listing.at(address)
        is_store = instruction.kind == "store"
        if is_store or (instruction.kind == "load" and instruction.result != 31):
            target = registers[instruction.base] + instruction.displacement & MASK
            memory = self.memory(target)
            # The report has one row for all that memcpy reads or writes, and none for a DMA.
            if not self._library or address in self.facts.load_at:
                self.ran[memory][address, is_store] += 1
            elif self._library in (COPY, FILL) and target in self._written:
                # Alpha writes a part of a word by reading the whole one first.
                self.ran[memory][self._call, True] += 1
            elif self._library == COPY and target in self._read:
                self.ran[memory][self._call, False] += 1

    def _enter(self, known, registers):
        link = 23 if known.does in (QUOTIENT, REMAINDER) else 26
        self._library, self._call, self._return = known.does, self._last, registers[link]
        if known.does in (COPY, FILL):
            self._written, self._read = (words(registers[it], registers[18]) for it in (16, 17))
        if known.does in (ALLOCATE, FREE):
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
        said = {(it.address, it.is_store): it.memory for it in self.study.accesses}
        main, local = self.ran["main"], self.ran["local"]
        for address, _ in main.keys() - said.keys():
            self.false.add(f"the access at {address:#x} is claimed local")
        for access in local.keys() - main.keys() if is_whole_run else ():
            if said.get(access) == "main":
                self.false.add(f"the access at {access[0]:#x} is always local, and is called main")
        heaps = self.study.heaps.values()
        if heaps and not any(it.cause for it in heaps) and self.peak > max(it.size for it in heaps):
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
