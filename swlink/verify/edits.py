"""Check each changed word by what it does, whatever pass is said to have made it."""

from typing import Callable, Dict, List, Set

from swlink.elf.record import Copy
from swlink.elf.relocations import LITUSE_CALLS
from swlink.opcodes.instruction import BRANCH, CALLEE_ADDRESS, GP, JUMP, LOAD, NOP, OFFSET, ZERO
from swlink.system.lazy import lazy
from swlink.verify.claims import ANYTHING, Claims, Unproved, Wrong
from swlink.verify.data import DataChecker
from swlink.verify.gp import PAIR_BYTES, Gp
from swlink.verify.memory import Ldm
from swlink.verify.proofs import Proofs
from swlink.verify.unread import UNREAD
from swlink.verify.view import WORD_MASK, View


class EditChecker:
    def __init__(
        self, old: View, changed: Dict[int, int], ldm: Ldm, blocks: List[Copy], claims: Claims
    ):
        self._old, self._ldm, self._blocks, self._claims = old, ldm, blocks, claims
        self._new = {address: old.machine.decoded[word] for address, word in changed.items()}
        self.gp = Gp(old, claims.gp_branches)
        self._moved: Dict[int, int] = {}
        self._passed: Set[object] = set()
        self.wrong: List[str] = []
        self.unproved: Dict[int, str] = {}

    def check_all(self) -> None:
        gone = [it for it in self._old.loads if it in self._new and self._new[it].kind == NOP]
        calls = {call for load in gone for call, _ in self._old.uses[load]}
        for address in sorted(self._new.keys() - calls):
            self.attempt(address, self._check)
        for address in self._moved:
            self.attempt(address, self._data.check_move)

    def attempt(self, address: int, check: Callable[[int], None]) -> None:
        try:
            check(address)
        except Wrong as finding:
            self.wrong.append(f"{self._old.place(address)}: {finding}")
        except Unproved as finding:
            self.unproved[address] = f"{self._old.place(address)}: {finding}"

    @lazy
    def proofs(self) -> Proofs:
        branches = {at: it.target(at) for at, it in self._new.items() if it.kind == BRANCH}
        return Proofs(self._old, self.gp, self._claims, branches)

    @lazy
    def _data(self) -> DataChecker:
        return DataChecker(self._old, self.proofs, self._ldm, self._blocks, self._moved)

    def _check(self, address: int) -> None:
        old, new = self._old.at(address), self._new[address]
        is_got_load = address in self._old.loads and old.kind == LOAD and old.base != ZERO
        if is_got_load and new.kind == NOP:
            self._check_direct_calls(address)
        elif new.kind not in (LOAD, OFFSET) or new.base != ZERO or old.base == ZERO:
            raise Wrong(f"{old.name} became {new.name} in a way that no patch writes")
        elif new.result != old.result:
            raise Wrong(f"it sets ${new.result}, not ${old.result}")
        elif new.kind == LOAD and (old.kind, old.name, old.width) != (LOAD, new.name, new.width):
            raise Wrong(f"{old.name} became {new.name}")
        elif is_got_load:
            self._check_got_load(address)
        elif new.kind == LOAD:
            self._data.check_constant(address, new.displacement)
        elif old.kind == OFFSET:
            self._moved[address] = new.displacement
        else:
            raise Wrong(f"{old.name} became {new.name}")

    def _check_got_load(self, address: int) -> None:
        """The register gets the value that it got before, so nothing else need be known."""
        new, expected = self._new[address], self.gp.loaded_by(address)
        if (expected, new) in self._passed:
            return
        if expected is None:
            raise Unproved("its gp, and so what it loaded, cannot be told")
        value = new.displacement & WORD_MASK
        if new.kind == LOAD:
            value = int.from_bytes(self._ldm.read(new.displacement, 8), "little")
        elif value != expected and self._blocks and self._old.elf.holding(expected):
            self._moved[address] = new.displacement
            return
        if value != expected or new.displacement % max(new.width, 1):
            raise Wrong(f"the load yields {value:#x}, not {expected:#x}")
        self._passed.add((expected, new))

    def _check_direct_calls(self, load: int) -> None:
        """Each branch goes where its call went, and nothing misses the value in $27."""
        view = self._old
        if not view.uses[load] or view.at(load).result != CALLEE_ADDRESS:
            raise Wrong("the load is gone, but it served more than calls")
        for call, how in view.uses[load]:
            new = self._new.get(call)
            if how not in LITUSE_CALLS or not new or new.kind != BRANCH:
                raise Wrong(f"the load is gone, but its use at {call:#x} is no branch")
            old, target = view.at(call), new.target(call)
            if (old.kind, old.base, old.result) != (JUMP, CALLEE_ADDRESS, new.result):
                raise Wrong(f"the branch at {call:#x} does not link as the call did")
            callee = self.gp.loaded_by(load)
            if callee is not None and target not in (callee, callee + PAIR_BYTES):
                raise Wrong(f"the branch goes to {target:#x}, not to {callee:#x}")
            registers = self.proofs.function(call).registers.get(call, {})
            if callee is None or registers.get(CALLEE_ADDRESS, ANYTHING).number != callee:
                raise Unproved(f"the call at {call:#x} may get its callee from elsewhere")
            # The pair may be skipped if all that it would do is give $29 the value that it has.
            gp = self.gp.set_at(callee) if view.pairs.get(callee) == callee + 4 else None
            if target != callee and (gp is None or registers.get(GP, ANYTHING).number != gp):
                raise Unproved(f"the branch at {call:#x} skips a gp pair that it may need")
        if not self.proofs.unread.holds(load + 4, CALLEE_ADDRESS, UNREAD):
            raise Unproved("the load is gone, but something may still read $27")
