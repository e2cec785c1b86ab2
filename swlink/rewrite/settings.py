"""What the user asked of the rewrite."""

from typing import NamedTuple, Optional, Sequence


class Settings(NamedTuple):
    """Each field is the option of its name."""

    ldm_budget: Optional[int] = None
    prefer: Sequence[str] = ()
    only: Sequence[str] = ()
    skip: Sequence[str] = ()
    relax: bool = False
    tables: bool = False
    patch: bool = False
    no_patch: bool = False
    strict: bool = False
