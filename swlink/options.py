"""What the user asked for. Each command reads the fields that concern it."""

from typing import NamedTuple, Optional, Sequence


class Options(NamedTuple):
    slave_cc: Optional[str] = None
    isa: Optional[str] = None
    ldm_base: Optional[int] = None
    ldm_size: Optional[int] = None
    ldm_budget: Optional[int] = None
    prefer: Sequence[str] = ()
    alias: Sequence[str] = ()
    relax: bool = False
    patch: bool = False
    no_patch: bool = False
    no_rename: bool = False
    strict: bool = False
    quiet: bool = False
    verbose: bool = False
    dry_run: bool = False
    keep_temps: bool = False
