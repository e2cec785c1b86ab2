"""The functions whose claims have been checked, each when an edit first needs it."""

from typing import Dict, Optional, Sequence

from swlink.verify.claims import Claims, FunctionClaim, Unproved
from swlink.verify.function import CheckedFunction
from swlink.verify.gp import Gp
from swlink.verify.kept import KeptRegisters
from swlink.verify.namings import Namings
from swlink.verify.old_code import OldCode
from swlink.verify.paths import Paths
from swlink.verify.unread import Unread


class Proofs:
    def __init__(self, old: OldCode, gp: Gp, claims: Claims, new_targets: Dict[int, int]) -> None:
        """`new_targets` are of the calls that became branches."""
        self.old, self.gp, self._claims = old, gp, claims
        self.namings = Namings(old, gp)
        self.paths = paths = Paths(old, gp, self.namings)
        self._kept = kept = KeptRegisters(old)
        self.unread = Unread(old, paths, kept, claims.overwrites, new_targets, self._cases_of)
        # A function's proof must not rest on another's, so this one follows no jump.
        self._blind = Unread(old, paths, kept, claims.overwrites, {}, lambda _: None)
        self._checked: Dict[int, CheckedFunction] = {}
        self._failures: Dict[int, str] = {}

    def function(self, address: int) -> CheckedFunction:
        """The one that holds an address."""
        claim = self._claims.function(address)
        if claim is None:
            raise Unproved("the code around it cannot be followed")
        if claim.entry not in self._checked and claim.entry not in self._failures:
            self._check(claim)
        if claim.entry in self._failures:
            raise Unproved(self._failures[claim.entry])
        if address not in self._checked[claim.entry].words:
            raise Unproved("no claim covers it")
        return self._checked[claim.entry]

    def _check(self, claim: FunctionClaim) -> None:
        try:
            self._checked[claim.entry] = CheckedFunction(
                claim, self.old, self.gp, self.paths, self._kept, self._blind
            )
        except Unproved as failure:
            self._failures[claim.entry] = str(failure)

    def _cases_of(self, jump: int) -> Optional[Sequence[int]]:
        try:
            function = self.function(jump)
        except Unproved:
            return None
        if jump not in function.registers:
            return None
        return function.claim.cases if jump in function.switches else []
