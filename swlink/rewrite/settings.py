"""What the user asked of the rewrite."""

from typing import NamedTuple, Optional, Sequence


class Settings(NamedTuple):
    isa: Optional[str] = None
    ldm_base: Optional[int] = None
    ldm_size: Optional[int] = None
    ldm_budget: Optional[int] = None
    prefer: Sequence[str] = ()
    only: Sequence[str] = ()
    skip: Sequence[str] = ()
    relax: bool = False
    tables: bool = False
    patch: bool = False
    no_patch: bool = False
    strict: bool = False
    no_ldm_stack: bool = False
