"""What the user asked of a command, beside the rewrite and the job."""

from typing import NamedTuple, Optional, Sequence


class Request(NamedTuple):
    """Each field is the option of its name."""

    slave_cc: Optional[str] = None
    isa: Optional[str] = None
    alias: Sequence[str] = ()
    copy_pack: Optional[str] = None
    no_rename: bool = False
    quiet: bool = False
    verbose: bool = False
    dry_run: bool = False
    keep_temps: bool = False
