"""What the user asked of the link, beside the rewrite."""

from typing import NamedTuple, Optional, Sequence


class Request(NamedTuple):
    slave_cc: Optional[str] = None
    isa: Optional[str] = None
    alias: Sequence[str] = ()
    copy_pack: Optional[str] = None
    no_rename: bool = False
    quiet: bool = False
    verbose: bool = False
    dry_run: bool = False
    keep_temps: bool = False
