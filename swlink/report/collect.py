"""Gather the facts about executables, objects and archives, and pick out each file's own."""

import re
from typing import Any, Callable, Dict, Iterable, List, Optional, Sequence, Set

from swlink.advice.answers import FIT, KERNELS, SIDES, Answer
from swlink.advice.fits import static_overflows
from swlink.elf.archive import Archive, is_archive
from swlink.elf.image import ET_DYN, ET_EXEC, ET_REL, Elf
from swlink.elf.record import read_record, undo
from swlink.elf.relocations import GPREL16, GPRELHIGH
from swlink.opcodes.model import Model
from swlink.program.job import Job
from swlink.program.program import Program
from swlink.program.selection import match
from swlink.report.executable import add_executable
from swlink.report.kernels import Kernel, Study
from swlink.report.objects import add_object, study_together
from swlink.report.part import Part
from swlink.rewrite.room import HeapFinder
from swlink.rewrite.settings import Settings
from swlink.system.console import first_few
from swlink.system.errors import SwlinkError
from swlink.system.files import map_file

Models = Callable[[], Iterable[Model]]
_KINDS = {ET_REL: "object", ET_EXEC: "executable", ET_DYN: "shared library"}
# How each toolchain signs the .comment section. sw5cc's own libraries come from a GCC 4.
_SIGNATURE = re.compile(rb"#SWCC|\(GNU\) (?![34]\.)[\d. ]+\((sw[59]?gcc)")


class Collected:
    """One file. Objects share their study with the others of the command line."""

    def __init__(self, path: str, kind: str) -> None:
        self.path, self.kind = path, kind
        self.parts: List[Part] = []
        self.skipped: List[str] = []
        # The symbols of the kernels to show. None for all.
        self.chosen: Optional[Set[str]] = None

    @property
    def studies(self) -> List[Study]:
        return list({id(it.study): it.study for it in self.parts if it.study}.values())

    def owner(self, study: Study, address: int) -> Optional[Part]:
        return next((it for it in self.parts if it.study is study and it.owns(address)), None)

    def kernels(self, study: Study) -> List[Kernel]:
        own = (kernel for kernel in study.kernels if self.owner(study, kernel.address))
        return [it for it in own if self.chosen is None or it.symbol in self.chosen]

    def shows(self, study: Study, address: int, kernels: Sequence[int]) -> bool:
        """What its kernels reach, in whichever file; and what it has that no kernel reaches."""
        if not kernels:
            return self.chosen is None and bool(self.owner(study, address))
        name = study.program.labels.function
        return any(
            self.owner(study, it) and (self.chosen is None or name(it) in self.chosen)
            for it in kernels
        )

    def placed(self, study: Study, entries: List[Dict[str, Any]]) -> List[Dict[str, Any]]:
        """In an object, an address is an offset in a section."""
        joined = next(it.joined for it in self.parts if it.study is study)
        for entry in entries if joined else ():
            origin = joined.origin(entry["address"]) if joined else None
            entry.update(
                {"address": entry["address"] - origin.address, "section": origin.section}
                if origin
                else {}
            )
        return entries

    def answers(self, with_types: bool) -> List[Answer]:
        found = [
            Answer(KERNELS, it, is_doubt=True) for part in self.parts for it in part.blind_spots
        ]
        for study in self.studies:
            symbols = {kernel.symbol for kernel in self.kernels(study)}
            transfers = {
                it.address
                for it in study.facts.transfers
                if self.shows(study, it.address, it.kernels)
            }
            # What is about the whole program is told once, with the first of its slave code.
            is_first = bool(self.owner(study, study.program.code.start))
            every = study.answers + (study.type_answers if with_types else [])
            found += (
                it
                for it in every
                if it.kernel in symbols
                or (not it.kernel and (it.address in transfers if it.address else is_first))
            )
            overflows = static_overflows(study.program) if is_first else []
            found += [Answer(FIT, it) for it in overflows] or [Answer(FIT)] * is_first
        if not self.studies:
            found += (
                Answer(FIT, it) for part in self.parts for it in static_overflows(part.program)
            )
        return found

    def warnings(self) -> List[str]:
        found = [it for part in self.parts for it in (*part.warnings, *part.blind_spots)]
        found += (
            it.text
            for it in self.answers(with_types=False)
            if it.cause and (not it.is_doubt or it.question == SIDES)
        )
        found += (it for study in self.studies for it in study.warnings)
        return list(dict.fromkeys(found))


def collect(
    path: str, settings: Settings, job: Job, isa: Optional[str], heaps: HeapFinder, models: Models
) -> Collected:
    data = map_file(path)
    if not is_archive(data):
        elf = Elf(path, data)
        part = _read_part(elf, None, settings, job, isa, heaps, models)
        found = Collected(path, _KINDS[str(elf.kind)])
        found.parts.append(part)
        return found
    archive = Archive(path, data)
    found = Collected(path, "archive")
    for member in archive.members(damage=found.skipped):
        try:
            name, contents = archive.open(member)
            found.parts.append(
                _read_part(
                    Elf(f"{path}({name})", contents), name, settings, job, isa, heaps, models
                )
            )
        except SwlinkError as error:
            found.skipped.append(str(error))
    if found.skipped and not found.parts:
        raise SwlinkError(found.skipped[0])
    # A member with no code does not show which chip it is for; the others do.
    capacity = max((part.program.ldm.capacity for part in found.parts), default=0)
    for part in found.parts:
        if part.program.ldm.used <= capacity:
            part.warnings.clear()
    return found


def study_objects(files: List[Collected], job: Job, kernel: Optional[str] = None) -> None:
    objects = [part for it in files for part in it.parts if part.program.elf.kind == ET_REL]
    study_together(objects, job, kernel)


def narrow(found: Collected, pattern: str) -> None:
    """To the kernels with this name. Among objects, one that has it is enough."""
    kernels = [kernel for study in found.studies for kernel in study.kernels]
    found.chosen = match([pattern], (kernel.symbol for kernel in kernels)).symbols
    if not found.chosen:
        known = first_few([kernel.demangled for kernel in kernels])
        raise SwlinkError(f"{found.path}: no kernel is named {pattern}; it has {known or 'none'}")


def _read_part(
    elf: Elf,
    member: Optional[str],
    settings: Settings,
    job: Job,
    isa: Optional[str],
    heaps: HeapFinder,
    models: Models,
) -> Part:
    if elf.kind not in _KINDS:
        raise SwlinkError(f"{elf.path}: not an executable, object or archive; pass one of those")
    if not elf.sections:
        raise SwlinkError(f"{elf.path}: stripped of its section table; pass the file as linked")
    elf.require_sunway()
    record = read_record(elf)
    program = Program(undo(elf, record).elf if record else elf, models(), job, record)
    comment = elf.named(".comment")
    signed = bytes(elf.contents(comment)) if comment else b""
    part = Part(program, member, [it.decode() or "sw5cc" for it in _SIGNATURE.findall(signed)])
    if elf.kind != ET_REL or isa:
        program.require_model(isa)
    references = program.code.relocations([GPRELHIGH, GPREL16])
    part.data_references += [program.labels.function(address) for address, *_ in references]
    if elf.kind == ET_REL:
        add_object(part)
    else:
        add_executable(part, settings, heaps)
    return part
