"""The functions whose claims have been checked, each when an edit first needs it."""

from typing import Dict, Optional, Sequence, Union

from swlink.verify.claims import Claims, Unproved
from swlink.verify.function import Function
from swlink.verify.gp import Gp
from swlink.verify.survey import Survey
from swlink.verify.unread import Unread
from swlink.verify.view import View


class Proofs:
    def __init__(self, view: View, gp: Gp, claims: Claims, branches: Dict[int, int]) -> None:
        """`branches` are the calls that became branches, with their new targets."""
        self._view, self._gp, self._claims = view, gp, claims
        self.survey = Survey(view, gp)
        self.unread = Unread(view, self.survey, claims.overwrites, branches, self._jump_targets)
        # A function's proof must not rest on another's, so this one follows no jump.
        self._blind = Unread(view, self.survey, claims.overwrites, {})
        self._checked: Dict[int, Union[Function, Unproved]] = {}

    def function(self, address: int) -> Function:
        claim = self._claims.function(address)
        if claim is None:
            raise Unproved("the code around it cannot be followed")
        if claim.entry not in self._checked:
            try:
                self._checked[claim.entry] = Function(
                    self._view, self._gp, self.survey, self._blind, claim
                )
            except Unproved as finding:
                self._checked[claim.entry] = finding
        checked = self._checked[claim.entry]
        if isinstance(checked, Unproved) or address not in checked.words:
            raise Unproved(str(checked) if isinstance(checked, Unproved) else "no claim covers it")
        return checked

    def _jump_targets(self, jump: int) -> Optional[Sequence[int]]:
        try:
            function = self.function(jump)
        except Unproved:
            return None
        if jump not in function.registers:
            return None
        return function.claim.cases if jump in function.switches else []
