"""What the user asked of the rewrite."""

from typing import NamedTuple, Optional, Sequence

from swlink.program.ldm_options import LdmOptions


class StatedSize(NamedTuple):
    """What the user states that a function takes."""

    name: str
    size: int


class Settings(NamedTuple):
    isa: Optional[str] = None
    ldm_base: Optional[int] = None
    ldm_size: Optional[int] = None
    cache_size: Optional[int] = None
    ldm_share_size: Optional[int] = None
    ldm_budget: Optional[int] = None
    stack: Sequence[StatedSize] = ()
    heap: Sequence[StatedSize] = ()
    prefer: Sequence[str] = ()
    only: Sequence[str] = ()
    skip: Sequence[str] = ()
    relax: bool = False
    tables: bool = False
    patch: bool = False
    no_patch: bool = False
    strict: bool = False
    no_ldm_stack: bool = False

    @property
    def ldm(self) -> LdmOptions:
        return LdmOptions(self.ldm_base, self.ldm_size, self.cache_size, self.ldm_share_size)
