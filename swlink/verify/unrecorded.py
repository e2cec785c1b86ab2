"""Sites that were patched without a record, as the first release did. Their old words are lost.

A direct call can be written back from its relocations, and is then checked like any other. For a
load, the value is checked, and the register where a call confirms it.
"""

from typing import Dict, List, NamedTuple

from swlink.elf.relocations import LITERAL, LITUSE_CALLS, LITUSE_DIVISION
from swlink.opcodes.instruction import (
    BRANCH,
    CALLEE_ADDRESS,
    DIVISION_RETURN,
    GP,
    JUMP,
    LOAD,
    NOP,
    OFFSET,
    RETURN_ADDRESS,
    ZERO,
)
from swlink.verify.calls import PAIR_BYTES
from swlink.verify.findings import Unproved, Wrong
from swlink.verify.gp import Gp
from swlink.verify.memory import Ldm
from swlink.verify.paths import Paths
from swlink.verify.view import WORD_MASK, View


class WrittenBack(NamedTuple):
    words: Dict[int, int]
    callees: Dict[int, int]


def patched_sites(view: View) -> List[int]:
    loads = view.relocated.loads
    return [it for it in loads if view.at(it).kind != LOAD or view.at(it).base == ZERO]


def has_moved_data(view: View, table: range) -> bool:
    """The first release moved none, so the record was removed. `table` is in LDM addresses."""
    loads, others = view.relocated.loads, view.relocated.others
    for address in view.where(lambda it: it.kind in (LOAD, OFFSET) and it.base == ZERO):
        found, reference = view.at(address), loads.get(address) or others.get(address)
        home = view.symbols.section(reference.symbol) if reference else None
        if found.kind == LOAD and address not in loads and found.displacement in table:
            return True
        if found.kind == OFFSET and home and home.is_read_only_data:
            return True
    return False


def write_back_calls(view: View, sites: List[int]) -> WrittenBack:
    formats, found = view.machine.model.formats, WrittenBack({}, {})
    for site in sites:
        if view.at(site).kind != NOP or "call" not in formats:
            continue
        found.words[site] = view.machine.model.ldl.encode(ra=CALLEE_ADDRESS, rb=GP, disp=0)
        named = view.named_value(view.relocated.loads[site])
        for call, how in view.relocated.uses[site]:
            branch = view.at(call) if call in view.words else None
            if branch and branch.kind == BRANCH:
                link = ZERO if branch.result == ZERO else RETURN_ADDRESS
                link = DIVISION_RETURN if how == LITUSE_DIVISION else link
                found.words[call] = formats["call"].encode(ra=link, rb=CALLEE_ADDRESS)
                start = branch.target(call) - PAIR_BYTES
                has_pair = view.relocated.pairs.get(start) == start + 4
                is_skipped = has_pair and view.at(start).base == CALLEE_ADDRESS
                found.callees[call] = named or (start if is_skipped else branch.target(call))
    return found


def check_tail_call(paths: Paths, call: int) -> None:
    """A call that lost its link leaves code behind it that nothing reaches."""
    view, group = paths.view, paths.group(call)
    if view.at(call).result != ZERO or group[0] in paths.labels or paths.has_handlers(group):
        return
    address = call + 4
    while (
        address in view.words and view.at(address).kind == NOP and address not in paths.branches_to
    ):
        address += 4
    is_same_function = view.function(call) and view.function(address) == view.function(call)
    if is_same_function and address not in paths.branches_to and address not in paths.entries:
        raise Wrong("the branch does not link, yet the code after it waits for a return")


def check_load(view: View, gp: Gp, ldm: Ldm, site: int) -> None:
    new, reference = view.at(site), view.relocated.loads[site]
    if new.base != ZERO or (new.kind != OFFSET and (new.kind, new.width) != (LOAD, 8)):
        raise Wrong(f"{view.words[site]:#010x} is neither a GOT load nor a patched one")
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
    if not gp.is_in_a_got(value) or (named is None and reference.kind == LITERAL and not is_inside):
        raise Wrong(f"the load yields {value:#x}, which its GOT entry cannot hold")
    for call, how in view.relocated.uses[site]:
        user = view.at(call) if how in LITUSE_CALLS and call in view.words else None
        if user and user.kind == JUMP and user.base != new.result:
            raise Wrong(f"the load sets ${new.result}, not ${user.base}")
