"""Sites of a file that has no record of edits. Their old words are lost, so less can be checked.

For a load, the value is checked, and the register where a call confirms it. For a direct call, the
relocations give the callee.
"""

from typing import List

from swlink.elf.relocations import LITERAL, LITUSE_CALLS, LITUSE_DIVISION
from swlink.opcodes import instruction as kinds
from swlink.opcodes.instruction import CALLEE_ADDRESS, LOAD, NOP, OFFSET, RETURN_ADDRESS, ZERO
from swlink.verify.claims import Unproved, Wrong
from swlink.verify.edits import EditChecker
from swlink.verify.gp import PAIR_BYTES
from swlink.verify.memory import Ldm
from swlink.verify.unread import UNREAD
from swlink.verify.view import WORD_MASK, View


def patched_sites(view: View) -> List[int]:
    return [it for it in view.loads if view.at(it).kind != LOAD or view.at(it).base == ZERO]


def has_moved_data(view: View, table: range) -> bool:
    """Data is only ever moved with a record. `table` is in LDM addresses."""
    for address in view.where(lambda it: it.kind in (LOAD, OFFSET) and it.base == ZERO):
        found, reference = view.at(address), view.loads.get(address) or view.others.get(address)
        home = view.symbols.section(reference.symbol) if reference else None
        if found.kind == LOAD and address not in view.loads and found.displacement in table:
            return True
        if found.kind == OFFSET and home and home.is_read_only_data:
            return True
    return False


def check_site(view: View, checker: EditChecker, ldm: Ldm, site: int) -> None:
    new, reference = view.at(site), view.loads[site]
    if new.kind == NOP and view.uses[site]:
        for call, how in view.uses[site]:
            _check_call(view, checker, site, call, how == LITUSE_DIVISION)
        return
    if new.base != ZERO or (new.kind != OFFSET and (new.kind, new.width) != (LOAD, 8)):
        raise Wrong(f"{view.word(site):#010x} is neither a GOT load nor a patched one")
    value = new.displacement & WORD_MASK
    if new.kind == LOAD:
        if not ldm.table:
            raise Unproved("the file is stripped of __got1; verify the unstripped one")
        value = int.from_bytes(ldm.read(new.displacement, 8), "little")
    named, home = view.named_value(reference), view.symbols.section(reference.symbol)
    if named not in (None, value) or new.displacement % max(new.width, 1):
        raise Wrong(f"the load yields {value:#x}, not {named or 0:#x}")
    is_inside = not home or any(
        home.address <= it <= home.end for it in (value, value - reference.addend)
    )
    if value not in checker.gp.entries or (
        named is None and reference.kind == LITERAL and not is_inside
    ):
        raise Wrong(f"the load yields {value:#x}, which its GOT entry cannot hold")
    for call, how in view.uses[site]:
        user = view.at(call) if how in LITUSE_CALLS and call in view.words else None
        if user and user.kind == kinds.JUMP and user.base != new.result:
            raise Wrong(f"the load sets ${new.result}, not ${user.base}")


def _check_call(view: View, checker: EditChecker, site: int, call: int, divides: bool) -> None:
    branch, survey = view.anywhere(call), checker.proofs.survey
    links = (kinds.DIVISION_RETURN,) if divides else (RETURN_ADDRESS, ZERO)
    if branch.kind != kinds.BRANCH or branch.result not in links:
        raise Wrong(f"the load is gone, but its use at {call:#x} is no call")
    target = branch.target(call)
    skipped = checker.gp.set_at(target - PAIR_BYTES)
    callee = target - PAIR_BYTES if skipped else target
    named = view.named_value(view.loads[site])
    if named not in (callee, target) and (named is not None or callee not in checker.gp.entries):
        raise Wrong(f"the branch at {call:#x} goes to {target:#x}, which is not its callee")
    if skipped and checker.gp.at(call) not in (None, skipped):
        raise Wrong(f"the branch at {call:#x} skips a gp pair that it needs")
    if not checker.proofs.unread.holds(target, CALLEE_ADDRESS, UNREAD):
        raise Unproved(f"the callee at {target:#x} may read $27, which is stale")
    # A call that lost its link leaves code behind it that nothing reaches.
    for after in range(call + 4, view.functions.get(view.function(call) or 0, 0), 4):
        ways = (survey.sources, survey.cases, survey.held, survey.named, survey.pads.values())
        if branch.result != ZERO or any(after in it for it in ways):
            break
        if view.at(after).kind != NOP:
            raise Wrong("the branch does not link, yet the code after it waits for a return")
