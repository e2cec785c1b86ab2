"""Check each changed word by what it does, whatever pass is said to have made it."""

from typing import Callable, Dict, List, Set

from swlink.elf.record import Copy
from swlink.opcodes.instruction import BRANCH, LOAD, NOP, OFFSET, ZERO, Instruction
from swlink.system.lazy import lazy
from swlink.verify.calls import check_direct_calls
from swlink.verify.claims import Claims, Unproved, Wrong
from swlink.verify.data import DataChecker
from swlink.verify.gp import Gp
from swlink.verify.old_code import WORD_MASK, OldCode
from swlink.verify.proofs import Proofs
from swlink.verify.table import FilledTable


class EditChecker:
    def __init__(
        self,
        old: OldCode,
        changed: Dict[int, int],
        table: FilledTable,
        copies: List[Copy],
        claims: Claims,
    ) -> None:
        """`changed` are the new words, by address."""
        self._old, self._changed, self._table = old, changed, table
        self._copies, self._claims = copies, claims
        self._new = {address: old.machine.decoded[word] for address, word in changed.items()}
        self.gp = Gp(old, claims.gp_branches)
        # The LDM address that an instruction forms in place of a read-only one.
        self._moved: Dict[int, int] = {}
        self.wrong: List[str] = []
        self.unproved: Dict[int, str] = {}

    def check_all(self) -> None:
        old = self._old
        # A branch is checked with the load that it made needless.
        calls = self.direct_calls
        # The same change of the same word, for the same named symbol, is right anywhere.
        proved: Set[object] = set()
        for address, word in self._changed.items():
            edit = old.words.at(address), word, old.loads.get(address)
            if edit not in proved and address not in calls:
                if self.attempt(address, self._check) and self._holds_anywhere(address):
                    proved.add(edit)
        for address in self._moved:
            self.attempt(address, self._data.check_move)

    def attempt(self, address: int, check: Callable[[int], None]) -> bool:
        try:
            check(address)
        except Wrong as failure:
            self.wrong.append(f"{self._old.place(address)}: {failure}")
            return False
        except Unproved as failure:
            self.unproved[address] = f"{self._old.place(address)}: {failure}"
            return False
        return True

    @lazy
    def direct_calls(self) -> Set[int]:
        """The uses of the loads that are gone."""
        gone = [at for at, new in self._new.items() if new.kind == NOP and at in self._old.loads]
        return {use.address for load in gone for use in self._old.words.uses[load]}

    @lazy
    def proofs(self) -> Proofs:
        """Slots and small values need none."""
        targets = {at: new.target(at) for at, new in self._new.items() if new.kind == BRANCH}
        return Proofs(self._old, self.gp, self._claims, targets)

    @lazy
    def _data(self) -> DataChecker:
        return DataChecker(self.proofs, self._table, self._copies, self._moved)

    def _holds_anywhere(self, address: int) -> bool:
        reference = self._old.loads.get(address)
        if not reference or self._new[address].kind == NOP or address in self._moved:
            return False
        return self._old.named_value(reference) is not None

    def _check(self, address: int) -> None:
        old, new = self._old.at(address), self._new[address]
        is_got_load = address in self._old.loads and old.kind == LOAD and old.base != ZERO
        if is_got_load and new.kind == NOP:
            check_direct_calls(self.proofs, address, self._new)
            return
        _require_same_effect(old, new)
        if is_got_load:
            self._check_got_load(address, old, new)
        elif new.kind == LOAD:
            self._data.check_constant(address, new.displacement)
        elif old.kind == OFFSET:
            self._moved[address] = new.displacement
        else:
            raise Wrong(f"{old.name} became {new.name}")

    def _check_got_load(self, address: int, old: Instruction, new: Instruction) -> None:
        """The register gets the value that it got before, so nothing else need be known."""
        expected = self.gp.loaded_by(address)
        if expected is None:
            raise Unproved("its gp, and so what it loaded, cannot be told")
        if self.gp.only and self._old.got_entry(self.gp.only + old.displacement) != expected:
            raise Wrong("its GOT entry disagrees with its symbol")
        if new.kind == LOAD:
            value = int.from_bytes(self._table.read(new.displacement, 8), "little")
            if value != expected or new.displacement % 8:
                raise Wrong(f"the load yields {value:#x}, not {expected:#x}")
        elif new.displacement & WORD_MASK != expected:
            if not self._copies or not self._old.elf.holding(expected):
                raise Wrong(f"the load yields {new.displacement & WORD_MASK:#x}, not {expected:#x}")
            self._moved[address] = new.displacement


def _require_same_effect(old: Instruction, new: Instruction) -> None:
    """It sets the same register and nothing else, to a number or to what it loads from the LDM."""
    if new.kind not in (LOAD, OFFSET) or new.base != ZERO or old.base == ZERO:
        raise Wrong(f"{old.name} became {new.name} in a way that no patch writes")
    if new.result != old.result:
        raise Wrong(f"it sets ${new.result}, not ${old.result}")
    if new.kind == LOAD and (old.kind, old.name, old.width) != (LOAD, new.name, new.width):
        raise Wrong(f"{old.name} became {new.name}")
