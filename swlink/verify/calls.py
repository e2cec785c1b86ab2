"""Check a GOT load that is gone, and the calls that became branches.

ldl $27, f($29); call $26, ($27)    ->    nop; br $26, f+8
"""

from typing import Dict

from swlink.opcodes.instruction import BRANCH, CALLEE_ADDRESS, GP, JUMP, Instruction
from swlink.verify.claims import ANYTHING, Unproved, Wrong
from swlink.verify.gp import PAIR_BYTES
from swlink.verify.proofs import Proofs
from swlink.verify.unread import UNTIL_RETURN


def check_direct_calls(proofs: Proofs, load: int, new: Dict[int, Instruction]) -> None:
    """`new` are the changed instructions."""
    uses = proofs.old.words.uses[load]
    if not uses or proofs.old.at(load).result != CALLEE_ADDRESS:
        raise Wrong("the load is gone, but it served more than calls")
    for use in uses:
        branch = new.get(use.address)
        if not use.is_call or not branch or branch.kind != BRANCH:
            raise Wrong(f"the load is gone, but its use at {use.address:#x} is no branch")
        _require_same_link(proofs.old.at(use.address), branch, use.address)
        _require_same_callee(proofs, load, use.address, branch.target(use.address))
    # $27 is the only register that differs from here on.
    if not proofs.unread.holds(load + 4, CALLEE_ADDRESS, UNTIL_RETURN):
        raise Unproved("the load is gone, but something may still read $27")


def _require_same_link(call: Instruction, branch: Instruction, address: int) -> None:
    if call.kind != JUMP or call.base != CALLEE_ADDRESS or call.result != branch.result:
        raise Wrong(f"the branch at {address:#x} does not link as the call did")


def _require_same_callee(proofs: Proofs, load: int, call: int, target: int) -> None:
    """The old call went to what $27 held, and that is one number on every path."""
    callee = proofs.gp.loaded_by(load)
    if callee is not None and target not in (callee, callee + PAIR_BYTES):
        raise Wrong(f"the branch goes to {target:#x}, not to {callee:#x}")
    registers = proofs.function(call).registers.get(call, {})
    if callee is None or registers.get(CALLEE_ADDRESS, ANYTHING).number != callee:
        raise Unproved(f"the call at {call:#x} may get its callee from elsewhere")
    if target == callee:
        return
    # The pair may be skipped if all that it would do is give $29 the value that it has.
    gp = proofs.gp.set_at(callee) if proofs.old.pairs.get(callee) == callee + 4 else None
    if gp is None or registers.get(GP, ANYTHING).number != gp:
        raise Unproved(f"the branch at {call:#x} skips a gp pair that it may need")
