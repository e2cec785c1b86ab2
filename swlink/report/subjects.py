"""The program that is studied for each file: the file itself, or all the objects, joined."""

import os
from typing import Container, List, NamedTuple, Optional, Sequence, Set, Tuple

from swlink.advice.objects.joining import Joined, join
from swlink.advice.study import Study
from swlink.analysis.facts import Facts, facts_of
from swlink.names.demangle import plain_name
from swlink.names.launches import is_launch_code
from swlink.opcodes.machine import Machine
from swlink.program.job import Job
from swlink.program.program import Program
from swlink.program.selection import match
from swlink.report.inputs import ARCHIVE, OBJECT, Input
from swlink.system.console import first_few
from swlink.system.errors import SwlinkError


class Subject(NamedTuple):
    # None for a file with no slave code that can be read.
    study: Optional[Study] = None
    # For objects: all that are studied together, and which of them are this file's.
    joined: Optional[Joined] = None
    numbers: Container[int] = ()
    # What could not be looked at.
    blind_spots: Sequence[str] = ()

    def owns(self, address: int) -> bool:
        """Of the study's slave code."""
        return not self.joined or self.joined.provider(address).object_number in self.numbers


def find_subjects(files: List[Input], job: Job, kernel: Optional[str]) -> List[Subject]:
    """One for each file. `kernel` names the function that objects are to take for the kernel."""
    subjects = [_alone(file) for file in files]
    objects = [number for number, file in enumerate(files) if file.kind in (OBJECT, ARCHIVE)]
    for machine in dict.fromkeys(filter(None, (_machine(files[number]) for number in objects))):
        # A file with no slave code goes with every chip's.
        chosen = [number for number in objects if _machine(files[number]) in (machine, None)]
        together = _together([files[number] for number in chosen], machine, job, kernel)
        for number, subject in zip(chosen, together):
            subjects[number] = subject
    return subjects


def _machine(file: Input) -> Optional[Machine]:
    return next(filter(None, (part.program.machine for part in file.parts)), None)


def _alone(file: Input) -> Subject:
    if file.kind in (OBJECT, ARCHIVE):
        is_unread = any(part.program.code.spans for part in file.parts)
        return Subject(blind_spots=["no opcode model fits its slave code"] if is_unread else [])
    program = file.parts[0].program
    blind_spots = [
        f"{section.name} is not counted as LDM: {program.ldm.misplacement(section)}"
        for section in program.ldm.uncounted
    ]
    if program.is_stripped:
        blind_spots.insert(0, "it is stripped, so functions and kernels cannot be told")
    facts = facts_of(program)
    if facts:
        facts.require_stated_names()
    return Subject(Study(facts) if facts else None, blind_spots=blind_spots)


def _together(
    files: List[Input], machine: Machine, job: Job, kernel: Optional[str]
) -> List[Subject]:
    programs: List[Program] = []
    shares: List[Tuple[range, List[str]]] = []
    for file in files:
        first, blind_spots = len(programs), []
        for program, member in file.parts:
            if program.machine is machine or not program.code.spans:
                programs.append(program)
            else:
                blind_spots.append(f"{member} was not analysed: it is not code for {machine.name}")
        shares.append((range(first, len(programs)), blind_spots))
    base = next(program.ldm.base for program in programs if program.machine)
    try:
        joined = join([program.elf for program in programs], machine, base)
        facts = facts_of(Program(joined.elf, [machine.model], job._replace(ldm_base=base)))
        if not facts:
            raise SwlinkError("the joined objects do not decode")
    except SwlinkError as error:
        return [Subject(blind_spots=[f"its code was not analysed: {error}"])] * len(files)
    facts.kernel_names = _possible_kernels(facts, kernel)
    facts.require_stated_names()
    for numbers, blind_spots in shares:
        symbols = (symbol for number in numbers for symbol in joined.shadowed.get(number, ()))
        names = first_few([plain_name(os.fsdecode(symbol)) for symbol in symbols])
        if names:
            cause = f"{names} is defined twice, and only the first was checked"
            blind_spots.append(f"{cause}; give the objects of one program")
    study = Study(facts)
    return [Subject(study, joined, numbers, blind_spots) for numbers, blind_spots in shares]


def _may_be_launched(symbol: str) -> bool:
    """GCC's `_GLOBAL__sub_I_…` constructs a file's globals."""
    return not is_launch_code(symbol) and "_GLOBAL__" not in symbol


def _possible_kernels(facts: Facts, asked: Optional[str]) -> List[str]:
    """Any global function may be one. Unless one is named, those that no other calls."""
    program, flow = facts.program, facts.flow
    starts = (it.start for it in program.code.functions if it.start in flow.marks.named)
    names = {start: program.labels.function(start) for start in starts}
    names = {start: name for start, name in names.items() if _may_be_launched(name)}

    def is_called(start: int) -> bool:
        part = flow.part(start)
        users = [source for source, _ in flow.ways_in(part)] + flow.marks.holders.get(start, [])
        return any(program.code.holds(user) and user not in part for user in users)

    chosen: Set[str] = match([asked], names.values()).symbols if asked else set()
    return sorted(chosen) or [name for start, name in names.items() if not is_called(start)]
