"""Each question that `check` asks holds, fails, or could not be decided."""

from typing import Dict, Iterable, List, NamedTuple, Optional, Tuple

from swlink.names.demangle import plain_name
from swlink.program.program import Program
from swlink.system.console import first_few

# The questions.
FIT, SIDES, WORDS, TYPES = "fit", "sides", "words", "types"
DMA, HEAP, KERNELS, BASELINE = "dma", "heap", "kernels", "baseline"
HOLDS, FAILS, UNDECIDED = "holds", "fails", "undecided"


class Finding(NamedTuple):
    question: str
    status: str
    # It names no line, so that a baseline still knows it after an edit.
    cause: str = ""
    fix: str = ""
    # The kernel's symbol, if it is about one.
    kernel: str = ""
    address: Optional[int] = None
    # As "slave.c:19", where the file has lines; and as "f+0x28" where it has none.
    source: Optional[str] = None
    spot: Optional[str] = None

    @property
    def text(self) -> str:
        return f"{self.cause}; {self.fix}" if self.fix else self.cause


def spots_of(program: Program, addresses: Iterable[int]) -> Dict[int, str]:
    """Each as "file:line", or else as "function+0x28"."""
    wanted = list(addresses)
    lines = program.debug.lines(wanted)
    return {
        address: lines.get(address) or _offset_in_function(program, address) for address in wanted
    }


def _offset_in_function(program: Program, address: int) -> str:
    function = program.code.function_at(address)
    if not function:
        return f"{address:#x}"
    return f"{plain_name(program.labels.function(address))}+{address - function.start:#x}"


def located(program: Program, findings: List[Finding]) -> List[Finding]:
    addresses = {it.address for it in findings if it.address and it.status != HOLDS}
    lines = program.debug.lines(addresses)
    places = {it: (lines.get(it), _offset_in_function(program, it)) for it in addresses}
    each = ((finding, places.get(finding.address or 0, (None, None))) for finding in findings)
    return [finding._replace(source=source, spot=spot) for finding, (source, spot) in each]


def as_a_compilers(findings: Iterable[Finding], path: str, severity: str) -> List[str]:
    """`slave.c:19: error: …`, once however many kernels share it."""
    kernels: Dict[Tuple[Optional[str], str], List[Finding]] = {}
    for finding in findings:
        kernels.setdefault((finding.source or finding.spot, finding.text), []).append(finding)
    lines = []
    for first, *others in kernels.values():
        cause = first.cause
        if not first.source and first.spot and not first.spot.endswith("+0x0"):
            cause = f"at {first.spot}: {cause}"
        names = list(dict.fromkeys(plain_name(it.kernel) for it in (first, *others) if it.kernel))
        line = f"{first.source or path}: {severity}: {first._replace(cause=cause).text}"
        if len(names) > 1:
            line += f" [kernels {first_few(names)}]"
        elif names and names[0] not in first.text:
            line += f" [kernel {names[0]}]"
        lines.append(line)
    return lines
