"""Sites of a file that has no record of edits. Their old words are lost, so less can be checked.

For a load, the value is checked, and the register where a call confirms it. For a direct call, the
relocations give the callee. Here the "old" code is the patched code itself.
"""

from typing import List

from swlink.elf.relocations import LITERAL
from swlink.opcodes import instruction as kinds
from swlink.opcodes.instruction import CALLEE_ADDRESS, LOAD, NOP, OFFSET, RETURN_ADDRESS, ZERO
from swlink.verify.claims import Unproved, Wrong
from swlink.verify.edits import EditChecker
from swlink.verify.gp import PAIR_BYTES, Gp
from swlink.verify.old_code import WORD_MASK, OldCode
from swlink.verify.proofs import Proofs
from swlink.verify.table import FilledTable
from swlink.verify.unread import UNTIL_RETURN
from swlink.verify.words import LoadUse, Reference


def patched_sites(code: OldCode) -> List[int]:
    sites = zip(code.loads, map(code.at, code.loads))
    return [address for address, load in sites if load.kind != LOAD or load.base == ZERO]


def has_moved_data(code: OldCode, table: FilledTable) -> bool:
    """Data is only ever moved with a record."""
    for address in code.where(lambda it: it.kind in (LOAD, OFFSET) and it.base == ZERO):
        instruction = code.at(address)
        reference = code.loads.get(address) or code.others.get(address)
        home = code.symbols.section(reference.symbol) if reference else None
        if instruction.kind == OFFSET and home and home.is_read_only_data:
            return True
        if instruction.kind == LOAD and instruction.displacement in table.ldm_addresses:
            if address not in code.loads:
                return True
    return False


def check_site(code: OldCode, checker: EditChecker, table: FilledTable, site: int) -> None:
    new, uses = code.at(site), code.words.uses[site]
    if new.kind == NOP and uses:
        for use in uses:
            _check_branch(checker.proofs, site, use)
        return
    _require_possible_value(code, checker.gp, code.loads[site], _yielded(code, table, site))
    for use in uses:
        call = code.anywhere(use.address)
        if use.is_call and call.kind == kinds.JUMP and call.base != new.result:
            raise Wrong(f"the load sets ${new.result}, not ${call.base}")


def _yielded(code: OldCode, table: FilledTable, site: int) -> int:
    new = code.at(site)
    if new.kind == OFFSET and new.base == ZERO:
        return new.displacement & WORD_MASK
    if new.kind != LOAD or new.base != ZERO or new.width != 8 or new.displacement % 8:
        raise Wrong(f"{code.words.at(site):#010x} is neither a GOT load nor a patched one")
    if not table.addresses:
        raise Unproved("the file is stripped of __got1; verify the unstripped one")
    return int.from_bytes(table.read(new.displacement, 8), "little")


def _require_possible_value(code: OldCode, gp: Gp, reference: Reference, value: int) -> None:
    """Of a static symbol, the relocation gives only the section."""
    named, home = code.named_value(reference), code.symbols.section(reference.symbol)
    if named is not None and named != value:
        raise Wrong(f"the load yields {value:#x}, not {named:#x}")
    is_possible = value in gp.places_in_got
    if is_possible and named is None and reference.kind == LITERAL and home:
        is_possible = any(
            home.address <= it <= home.end for it in (value, value - reference.addend)
        )
    if not is_possible:
        raise Wrong(f"the load yields {value:#x}, which its GOT entry cannot hold")


def _check_branch(proofs: Proofs, site: int, use: LoadUse) -> None:
    code, gp, call = proofs.old, proofs.gp, use.address
    branch = code.anywhere(call)
    links = [kinds.DIVISION_RETURN] if use.is_division else [RETURN_ADDRESS, ZERO]
    if branch.kind != kinds.BRANCH or branch.result not in links:
        raise Wrong(f"the load is gone, but its use at {call:#x} is no call")
    target = branch.target(call)
    skipped_gp = gp.set_at(target - PAIR_BYTES)
    callee = target - PAIR_BYTES if skipped_gp else target
    named = code.named_value(code.loads[site])
    is_its_callee = callee in gp.places_in_got if named is None else named in (callee, target)
    if not is_its_callee:
        raise Wrong(f"the branch at {call:#x} goes to {target:#x}, which is not its callee")
    if skipped_gp and gp.at(call) not in (None, skipped_gp):
        raise Wrong(f"the branch at {call:#x} skips a gp pair that it needs")
    if not proofs.unread.holds(target, CALLEE_ADDRESS, UNTIL_RETURN):
        raise Unproved(f"the callee at {target:#x} may read $27, which is stale")
    if branch.result == ZERO:
        _require_nothing_waits(proofs, call)


def _require_nothing_waits(proofs: Proofs, branch: int) -> None:
    """A call that has lost its link leaves code behind it that nothing reaches."""
    code, paths = proofs.old, proofs.paths
    ways_in = (paths.sources, paths.jump_tables, paths.held, paths.named, paths.pads.values())
    for address in range(branch + 4, code.functions.get(code.function(branch) or 0, 0), 4):
        if any(address in way for way in ways_in):
            return
        if code.at(address).kind != NOP:
            raise Wrong("the branch does not link, yet the code after it waits for a return")
