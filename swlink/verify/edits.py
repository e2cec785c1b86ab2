"""Check each changed word by what it does, whatever pass is said to have made it."""

from typing import Callable, Dict, List, Set

from swlink.elf.record import Copy
from swlink.opcodes.instruction import LOAD, NOP, OFFSET, ZERO
from swlink.system.lazy import lazy
from swlink.verify.calls import CallChecker
from swlink.verify.data import DataChecker
from swlink.verify.findings import Unproved, Wrong
from swlink.verify.gp import Gp
from swlink.verify.memory import Ldm
from swlink.verify.paths import Paths
from swlink.verify.view import WORD_MASK, View


class EditChecker:
    def __init__(
        self,
        old: View,
        changed: Dict[int, int],
        ldm: Ldm,
        blocks: List[Copy],
        callees: Dict[int, int],
    ) -> None:
        self._old, self._changed, self._ldm, self._blocks = old, changed, ldm, blocks
        self._callees = callees
        self.gp = Gp(old)
        self._moved: Dict[int, int] = {}
        self._passed: Set[object] = set()
        self.wrong: List[str] = []
        self.unproved: List[str] = []

    def check_all(self) -> None:
        relocated, decoded = self._old.relocated, self._old.machine.decoded
        gone = [it for it in relocated.loads if it in self._changed]
        calls = {
            call
            for load in gone
            if decoded[self._changed[load]].kind == NOP
            for call, _ in relocated.uses[load]
        }
        for address in sorted(self._changed.keys() - calls):
            self.attempt(address, self._check)
        for first in self._data.groups if self._moved else ():
            self.attempt(first, self._data.check_moves)

    def attempt(self, address: int, check: Callable[[int], None]) -> None:
        try:
            check(address)
        except Wrong as finding:
            self.wrong.append(f"{self._old.place(address)}: {finding}")
        except Unproved as finding:
            self.unproved.append(f"{self._old.place(address)}: {finding}")

    @lazy
    def paths(self) -> Paths:
        return Paths(self._old, self.gp, self._callees)

    @lazy
    def _calls(self) -> CallChecker:
        return CallChecker(self.paths, self.gp, self._changed)

    @lazy
    def _data(self) -> DataChecker:
        return DataChecker(self.paths, self.gp, self._ldm, self._blocks, self._moved)

    def _check(self, address: int) -> None:
        view, word = self._old, self._changed[address]
        old, new = view.at(address), view.machine.decoded[word]
        is_got_load = address in view.relocated.loads and old.kind == LOAD and old.base != ZERO
        if is_got_load and new.kind == NOP:
            self._calls.check(address)
        elif new.kind not in (LOAD, OFFSET) or new.base != ZERO or old.base == ZERO:
            raise Wrong(f"{view.words[address]:#010x} became {word:#010x}, which no patch writes")
        elif new.result != old.result:
            raise Wrong(f"it sets ${new.result}, not ${old.result}")
        elif new.kind == LOAD and (old.kind, old.name, old.width) != (LOAD, new.name, new.width):
            raise Wrong(f"{old.name} became {new.name}")
        elif is_got_load:
            self._check_got_load(address, word)
        elif new.kind == LOAD:
            self._data.check_constant(address, new.displacement)
        elif old.kind == OFFSET:
            self._moved[address] = new.displacement
        else:
            raise Wrong(f"{old.name} became {new.name}")

    def _check_got_load(self, address: int, word: int) -> None:
        view, new = self._old, self._old.machine.decoded[word]
        expected = self.gp.loaded_by(address)
        if (expected, word) in self._passed:
            return
        if expected is None:
            raise Unproved("its gp, and so what it loaded, cannot be told")
        value = new.displacement & WORD_MASK
        if new.kind == LOAD:
            value = int.from_bytes(self._ldm.read(new.displacement, 8), "little")
        elif value != expected and self._blocks and view.elf.holding(expected):
            self._moved[address] = new.displacement
            return
        if value != expected or new.displacement % max(new.width, 1):
            raise Wrong(f"the load yields {value:#x}, not {expected:#x}")
        self._passed.add((expected, word))
