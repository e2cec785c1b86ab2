"""Check that a claim covers a whole function, and that control gets into it only as claimed.

Control gets to a word by a branch, by running on, or by an address that something names.
"""

from typing import Iterator, Set

from swlink.opcodes.instruction import GP
from swlink.verify.claims import FunctionClaim, Unproved
from swlink.verify.gp import PAIR_BYTES
from swlink.verify.old_code import OldCode
from swlink.verify.paths import Paths


def check_ways_in(old: OldCode, paths: Paths, claim: FunctionClaim, words: Set[int]) -> None:
    """`words` are those of the claim's blocks."""
    entry = claim.entry
    if entry not in old.addresses or not all(word in old.addresses for word in words):
        raise Unproved("the claims name words that are not slave code")
    if not all(word in words or old.is_padding(word) for word in paths.part(entry)):
        raise Unproved("the claims do not cover the function")
    if paths.has_unread_pads:
        raise Unproved("the exception tables cannot be read")
    inner = words - {entry}
    ways = [*(inner & paths.held), *_unclaimed_cases(old, paths, claim, words)]
    # A caller that has the right gp may skip the pair, which sets nothing else.
    if old.pairs.get(entry) == entry + 4 and old.at(entry).result == GP:
        inner.discard(entry + PAIR_BYTES)
    ways += inner & paths.named
    ways += _entered_from_outside(old, paths, inner, words)
    if ways:
        raise Unproved(f"control may get to {min(ways):#x} in a way that is not claimed")


def _entered_from_outside(
    old: OldCode, paths: Paths, inner: Set[int], words: Set[int]
) -> Iterator[int]:
    for target in inner:
        for source in paths.sources.get(target, ()):
            if source not in words or old.at(source).is_call:
                yield target
        if target - 4 not in words and old.runs_into(target):
            yield target


def _unclaimed_cases(old: OldCode, paths: Paths, claim: FunctionClaim, words: Set[int]) -> Set[int]:
    """A switch may go to any entry of its table that is not another function's."""
    tables = {id(table): table for word in words for table in paths.jump_tables.get(word, ())}
    labels = {label for table in tables.values() for label in table}
    own = {label for label in labels if label in words or not old.is_in_whole_function(label)}
    return own.difference(claim.cases) if claim.at_switch else own
