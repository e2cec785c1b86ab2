"""Check a load that became a no-op, and its calls, which became branches."""

from typing import Dict, List, Optional

from swlink.elf.relocations import LITUSE_CALLS
from swlink.opcodes.instruction import BRANCH, CALLEE_ADDRESS, GP, JUMP, RETURN_ADDRESS
from swlink.verify.findings import Unproved, Wrong
from swlink.verify.gp import Gp
from swlink.verify.paths import Paths
from swlink.verify.reads import Reads

PAIR_BYTES = 8


class CallChecker:
    def __init__(self, paths: Paths, gp: Gp, changed: Dict[int, int]) -> None:
        self._paths, self._view, self._gp = paths, paths.view, gp
        decoded = self._view.machine.decoded
        self._new = {address: decoded[word] for address, word in changed.items()}
        targets = {at: it.target(at) for at, it in self._new.items() if it.kind == BRANCH}
        self._reads = Reads(paths, targets)

    def check(self, load: int) -> None:
        view, uses = self._view, self._view.relocated.uses[load]
        if not uses or view.at(load).result != CALLEE_ADDRESS:
            raise Wrong("the load is gone, but it served more than calls")
        for call, how in uses:
            new = self._new.get(call)
            if how not in LITUSE_CALLS or not new or new.kind != BRANCH:
                raise Wrong(f"the load is gone, but its use at {call:#x} is no branch")
            old = view.at(call)
            if (old.kind, old.base, old.result) != (JUMP, CALLEE_ADDRESS, new.result):
                raise Wrong(f"the branch at {call:#x} does not link as the call did")
            self._check_target(load, call, new.target(call))
        if self._reads.fate(load + 4, CALLEE_ADDRESS).is_read:
            raise Unproved("the load is gone, but something may still read $27")

    def _check_target(self, load: int, call: int, target: int) -> None:
        callee = self._paths.callees.get(call)
        if callee is None:
            raise Unproved("the gp of this load, and so its callee, cannot be told")
        if target not in (callee, callee + PAIR_BYTES):
            raise Wrong(f"the branch goes to {target:#x}, not to {callee:#x}")
        if self._writers(call, CALLEE_ADDRESS, load) != []:
            raise Unproved(f"the call at {call:#x} may get its callee from elsewhere")
        if self._reads.fate(target, CALLEE_ADDRESS).is_read:
            raise Unproved(f"the callee at {target:#x} may read $27, which is stale")
        if target != callee and not self._has_gp_of(callee, load, call):
            raise Unproved(f"the branch at {call:#x} skips a gp pair that it may need")

    def _has_gp_of(self, callee: int, load: int, call: int) -> bool:
        view, gp = self._view, self._gp.set_at(callee)
        if view.relocated.pairs.get(callee) != callee + 4 or view.at(load).base != GP:
            return False
        if gp is None or view.at(callee).base != CALLEE_ADDRESS or self._gp.at(load) != gp:
            return False
        writers = self._writers(call, GP, load)
        return writers is not None and all(
            view.relocated.pairs.get(low - 4) == low
            and view.at(low - 4).base == RETURN_ADDRESS
            and self._gp.set_at(low - 4) == gp
            and self._paths.before(low) == [low - 4]
            and self._paths.before(low - 4) == [low - 8]
            for low in writers
        )

    def _writers(self, call: int, register: int, load: int) -> Optional[List[int]]:
        """What sets the register between the load and a call. None if there are other ways in."""
        own_calls = [address for address, _ in self._view.relocated.uses[load]]
        found, seen, pending = [], {load}, [call]
        while pending:
            sources = self._paths.before(pending.pop())
            if sources is None:
                return None
            for source in set(sources) - seen:
                seen.add(source)
                instruction = self._view.at(source)
                is_foreign = register == GP or source not in own_calls
                if instruction.may_write(register) or (instruction.is_call and is_foreign):
                    found.append(source)
                else:
                    pending.append(source)
        return found
