"""Decide whether a load that serves only calls can give way to direct branches.

    ldl  $27, f($29)             nop
    call $26, ($27)       ->     br $26, f+8       (or f, if it never reads $27)

    f: ldih $29, high($27)       skipped: $27 is stale, and gp is already right
       ldi  $29, low($29)

A symbol's st_other claims to say which callees allow this, but it is wrong in real files.
"""

from typing import Dict, Optional

from swlink.elf.relocations import LITERAL, LITUSE_DIVISION
from swlink.elf.symbols import STB_LOCAL
from swlink.opcodes.model import (
    BRANCHES,
    CALLEE_ADDRESS,
    CONDITIONALS,
    DIVISION_RETURN,
    GP,
    JUMPS,
    RETURN_ADDRESS,
    WRITES_RA,
    ZERO,
    Instruction,
    Model,
)
from swlink.rewrite.code import Site
from swlink.rewrite.flow import Flow, is_call, is_return
from swlink.rewrite.gp import pair_value
from swlink.rewrite.liveness import Liveness
from swlink.rewrite.program import Program

PAIR_BYTES = 8


def is_usual_link_register(use_addend: int, register: int) -> bool:
    if use_addend == LITUSE_DIVISION:
        return register == DIVISION_RETURN
    return register in (RETURN_ADDRESS, ZERO)


class Relaxer:
    """Needs a model that knows control flow."""

    def __init__(self, program: Program, model: Model) -> None:
        self._code, self._model = program.code, model
        self._flow = Flow(self._code, model)
        self._liveness = Liveness(self._code, model, self._flow)
        self._needs_address: Dict[int, bool] = {}
        symbols = program.symbols
        self._entries = {function.start for function in self._code.functions} | {
            symbols.values[index]
            for index in self._code.symbols
            if symbols.binding(index) != STB_LOCAL
        }

    def edits(self, site: Site, callee: int, gp: Optional[int]) -> Optional[Dict[int, int]]:
        """The new words by address, or None if the load must stay a load."""
        load = self._model.decode(self._code.word(site.address))
        if not load or load.ra != CALLEE_ADDRESS:
            return None
        # A load through a copy of gp says nothing about $29.
        target = self.target(site, callee, gp if load.rb == GP else None)
        if target is None:
            return None
        branch = self._model.formats["br"]
        words = {site.address: self._model.formats["nop"].opcode}
        for address, _, _, addend in site.uses:
            call = self._model.decode(self._code.word(address))
            if not (
                call
                and call.mnemonic in ("call", "jmp")
                and call.rb == CALLEE_ADDRESS
                and is_usual_link_register(addend, call.ra)
                and branch.holds(offset=target - address - 4)
            ):
                return None
            words[address] = branch.encode(ra=call.ra, offset=target - address - 4)
        return words

    def target(self, site: Site, callee: int, gp: Optional[int]) -> Optional[int]:
        """Where the site's calls may branch to, given the gp that $29 holds at the load."""
        calls = site.calls
        if site.kind != LITERAL or not calls or len(calls) < len(site.uses):
            return None
        if min(calls) <= site.address or not all(map(self._code.holds, [callee, *calls])):
            return None
        keeps_gp = self._follow(site, gp)
        if keeps_gp is None:
            return None
        skips_pair = keeps_gp and gp is not None and self.entry_gp(callee) == gp
        entry = callee + PAIR_BYTES if skips_pair else callee
        if entry not in self._needs_address:
            self._needs_address[entry] = self._liveness.may_read(entry)
        return None if self._needs_address[entry] else entry

    def entry_gp(self, callee: int) -> Optional[int]:
        return self._adjacent_pair(callee, CALLEE_ADDRESS)

    def _adjacent_pair(self, address: int, base: int) -> Optional[int]:
        if self._code.gp_pairs.get(address) != address + 4:
            return None
        return pair_value(self._code, self._model, address, base)

    def _follow(self, site: Site, gp: Optional[int]) -> Optional[bool]:
        """Walk from the load to its last call.

        None unless the calls alone use the loaded value, and get it from this load alone.
        Otherwise, whether $29 is still `gp` at every call.
        """
        calls = set(site.calls)
        span = range(site.address + 4, max(calls) + 4, 4)
        holds_gp = at_every_call = True
        reached_without_gp = set()
        restored = 0
        for address in span:
            sources = self._flow.sources.get(address, ())
            if address in self._entries or not all(span.start <= at < address for at in sources):
                return None
            if self._flow.may_be_switched_to(address):
                return None
            holds_gp = holds_gp and address not in reached_without_gp
            word = self._code.word(address)
            found = self._model.decode(word)
            if address in calls:
                at_every_call = at_every_call and holds_gp
                # A callee may return with any gp. After a tail call nothing falls through.
                holds_gp = found is not None and not is_call(found)
                if gp is not None and self._adjacent_pair(address + 4, RETURN_ADDRESS) == gp:
                    holds_gp, restored = True, address + 4 + PAIR_BYTES
            elif address < restored:
                if sources:
                    holds_gp = False
            elif self._names_callee_address(word, found) or (found and is_call(found)):
                return None
            elif found and found.mnemonic in BRANCHES + CONDITIONALS:
                target = found.target(address)
                if target not in span and self._liveness.may_read(target):
                    return None
                if not holds_gp:
                    reached_without_gp.add(target)
                holds_gp = holds_gp or found.mnemonic in BRANCHES
            elif found and found.mnemonic in JUMPS:
                if not is_return(found):
                    return None
                holds_gp = True
            elif self._may_write_gp(word, found):
                holds_gp = False
        return at_every_call

    def _names_callee_address(self, word: int, found: Optional[Instruction]) -> bool:
        if found:
            return CALLEE_ADDRESS in (found.ra, found.rb, found.rc)
        return self._liveness.names_as_source(word, CALLEE_ADDRESS) or (
            self._model.formats["bis"].fields["rc"].read(word) == CALLEE_ADDRESS
        )

    def _may_write_gp(self, word: int, found: Optional[Instruction]) -> bool:
        if found:
            return (found.ra if found.mnemonic in WRITES_RA else found.rc) == GP
        destinations = self._model.ldl.fields["ra"], self._model.formats["bis"].fields["rc"]
        return any(field.read(word) == GP for field in destinations)
