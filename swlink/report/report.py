"""What is found of one file. Objects share a study, so each picks out its own part of that."""

from collections import Counter
from typing import Dict, List, NamedTuple, Optional, Set, Tuple

from swlink.advice.accesses import MainAccess
from swlink.advice.dma import CheckedTransfer
from swlink.advice.findings import FAILS, KERNELS, UNDECIDED, Finding, located
from swlink.advice.fit import Fit, static_findings
from swlink.advice.reach import Usage
from swlink.advice.study import Study
from swlink.advice.types.drift import compare_types
from swlink.names.demangle import demangle
from swlink.program.dwarf import DAMAGED
from swlink.program.prospects import Prospects
from swlink.program.selection import match
from swlink.report.inputs import Input
from swlink.report.loads import Loads, loads_of_executable, loads_of_objects
from swlink.report.subjects import Subject
from swlink.system.console import first_few
from swlink.system.errors import SwlinkError
from swlink.system.lazy import lazy


class ReportedKernel(NamedTuple):
    address: int
    symbol: str
    demangled: str
    fit: Fit


class Report:
    def __init__(self, file: Input, subject: Subject, pattern: Optional[str]) -> None:
        """With a `pattern`, it is only about the kernels of that name."""
        self.file, self.subject, self.study = file, subject, subject.study
        self.is_narrowed = pattern is not None
        # Only `report` asks what a patch could do.
        self.prospects = Prospects({}, 0, [], 0, 0, [])
        self._kernels = _kernels_of(self.study) if self.study else []
        if pattern is not None:
            self._kernels = _named(self._kernels, pattern, file.path)
        self._kernels = [kernel for kernel in self._kernels if subject.owns(kernel.address)]
        self._addresses = {kernel.address for kernel in self._kernels}
        self._shown: Dict[int, bool] = {}

    @lazy
    def kernels(self) -> List[ReportedKernel]:
        """The one with the hottest accesses first."""
        depths: Dict[int, Counter[int]] = {address: Counter() for address in self._addresses}
        for usage, count in Counter(access.usage for access in self.accesses).items():
            for kernel in self._addresses.intersection(self.reaching(usage)):
                depths[kernel][usage.loop_depth] += count

        def heat(kernel: ReportedKernel) -> List[Tuple[int, int]]:
            return sorted(depths[kernel.address].items(), reverse=True)

        return sorted(self._kernels, key=heat, reverse=True)

    @property
    def kernel_count(self) -> int:
        return len(self._kernels)

    @lazy
    def accesses(self) -> List[MainAccess]:
        every = self.study.accesses if self.study else []
        return [access for access in every if self._shows(access.address, access.usage)]

    @lazy
    def transfers(self) -> List[CheckedTransfer]:
        every = self.study.transfers if self.study else []
        return [transfer for transfer in every if self._shows(transfer.address, transfer.usage)]

    @lazy
    def loads(self) -> Loads:
        if self.study and not self.subject.joined:
            return loads_of_executable(self.study.facts, self.prospects)
        return loads_of_objects([part for part in self.file.parts if part.is_object])

    @lazy
    def sources(self) -> Dict[int, str]:
        """The line of each kernel, access and transfer."""
        addresses = [it.address for it in self.accesses] + [it.address for it in self.transfers]
        return self.study.program.debug.lines([*addresses, *self._addresses]) if self.study else {}

    @lazy
    def findings(self) -> List[Finding]:
        """But for those about types, which take long to read."""
        findings = [Finding(KERNELS, UNDECIDED, cause) for cause in self.subject.blind_spots]
        if self.study:
            return findings + self._own(self.study, self.study.findings)
        static = (it for part in self.file.parts for it in static_findings(part.program))
        return findings + [finding for finding in static if finding.status == FAILS]

    @lazy
    def all_findings(self) -> List[Finding]:
        if not self.study or not self._kernels:
            return self.findings
        return self.findings + self._own(self.study, compare_types(self.study))

    def notices(self) -> List[str]:
        """What is worth saying, and answers no question."""
        # The vendor's libraries have damaged units, about which nobody can do anything.
        has_lines = self._addresses and self.sources.keys() >= self._addresses
        is_damaged = self.study and self.study.program.debug.is_damaged
        return [*self.prospects.warnings, *([DAMAGED] if is_damaged and not has_lines else [])]

    def reaching(self, usage: Usage) -> List[int]:
        """The kernels, of this file or another."""
        return self.study.reach.kernels(usage) if self.study else []

    def _shows(self, address: int, usage: Usage) -> bool:
        """What its kernels reach, in whichever file; and what it has that no kernel reaches."""
        if not usage.kernels:
            return not self.is_narrowed and self.subject.owns(address)
        if usage.kernels not in self._shown:
            self._shown[usage.kernels] = not self._addresses.isdisjoint(self.reaching(usage))
        return self._shown[usage.kernels]

    def _own(self, study: Study, findings: List[Finding]) -> List[Finding]:
        """What is about the whole program is told once, with the first of its slave code."""
        symbols: Set[str] = {kernel.symbol for kernel in self._kernels}

        def is_own(finding: Finding) -> bool:
            if finding.kernel:
                return finding.kernel in symbols
            return self.subject.owns(finding.address or study.program.code.start)

        return located(study.program, list(filter(is_own, findings)))


def _kernels_of(study: Study) -> List[ReportedKernel]:
    symbols = [study.program.labels.function(fit.stack.kernel) for fit in study.fits]
    readable = demangle(symbols)
    return [
        ReportedKernel(fit.stack.kernel, symbol, readable[symbol], fit)
        for symbol, fit in zip(symbols, study.fits)
    ]


def _named(kernels: List[ReportedKernel], pattern: str, path: str) -> List[ReportedKernel]:
    """Among objects, one that has it is enough."""
    chosen = match([pattern], (kernel.symbol for kernel in kernels)).symbols
    if not chosen:
        known = first_few([kernel.demangled for kernel in kernels])
        raise SwlinkError(f"{path}: no kernel is named {pattern}; it has {known or 'none'}")
    return [kernel for kernel in kernels if kernel.symbol in chosen]
