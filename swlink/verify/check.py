"""Verify a file: find its old code, and check every difference."""

from functools import partial
from itertools import compress
from operator import ne
from typing import Callable, Dict, Iterable, List, NamedTuple, Optional

from swlink.elf.image import Elf, Section
from swlink.elf.record import Record, read_record
from swlink.elf.symbols import Symbols
from swlink.elf.table import LDM_BASE, PRO_LDM_BASE, TABLE_SYMBOL
from swlink.opcodes.instruction import GP
from swlink.opcodes.machine import Machine
from swlink.opcodes.model import PRO, Model
from swlink.verify import unrecorded
from swlink.verify.claims import Claims, Unproved
from swlink.verify.edits import EditChecker
from swlink.verify.old_code import OldCode
from swlink.verify.table import FilledTable
from swlink.verify.way_back import find_way_back
from swlink.verify.words import Words, pick_machine

ClaimFinder = Callable[[Elf, Model], Claims]


class Verdict(NamedTuple):
    wrong: List[str]
    # By the edit's address.
    unproved: Dict[int, str]
    # Why no edit could be checked at all.
    obstacle: str = ""
    # GOT loads.
    patched: int = 0
    left: int = 0
    # Other loads and addresses that were edited.
    moved: int = 0
    # Patched loads whose old words are lost; and those of them that name only a section.
    unrecorded: int = 0
    weakly_checked: int = 0

    @property
    def doubts(self) -> List[str]:
        return [self.obstacle] if self.obstacle else list(self.unproved.values())


def verify(
    patched: Elf,
    models: Iterable[Model],
    find_claims: ClaimFinder,
    ldm_base: Optional[int] = None,
    original: Optional[Elf] = None,
) -> Verdict:
    # The checks read sections, and the loader reads segments.
    wrong = [
        f"the segments do not map {section.name} to its address"
        for section in checked_sections(patched)
        if not patched.is_mapped(section)
    ]
    record = read_record(patched)
    try:
        old, differences = find_way_back(patched, record, original)
        wrong += differences
        verdict = _check_slave_code(patched, old, record, models, find_claims, ldm_base)
    except Unproved as obstacle:
        return Verdict(wrong, {}, str(obstacle))
    return verdict._replace(wrong=wrong + verdict.wrong)


def checked_sections(elf: Elf) -> List[Section]:
    data = [it for it in elf.sections if it.name in (".got", ".ldm") and it.takes_memory]
    return elf.slave_sections + [section for section in data if elf.read(section.address, 1)]


def _check_slave_code(
    patched: Elf,
    old: Elf,
    record: Optional[Record],
    models: Iterable[Model],
    find_claims: ClaimFinder,
    ldm_base: Optional[int],
) -> Verdict:
    if not old.slave_sections:
        return Verdict([], {})
    words, changed = Words(old), _changed_words(old, patched)
    machine = pick_machine(words, models)
    if not (words.loads or words.pairs or words.others) or not Symbols(old):
        if changed or _has_lost_relocations(old, words, machine):
            raise Unproved(
                "its slave code has no relocations or symbols; verify the file as it was linked"
            )
        return Verdict([], {})
    if not machine:
        raise Unproved("no opcode model fits the slave code; pass --slave-cc or --isa")
    if ldm_base is None:
        usual_base = PRO_LDM_BASE if machine.name == PRO else LDM_BASE
        ldm_base = record.ldm_base if record else usual_base
    code = OldCode(old, words, machine)
    recorded = range(record.table, record.table + len(record.old_table)) if record else range(0)
    table = FilledTable(patched, code, ldm_base, recorded)
    if old is patched and unrecorded.has_moved_data(code, table):
        raise Unproved("it has moved data, but its record of edits has been removed")
    claims = find_claims(old, machine.model)
    checker = EditChecker(code, changed, table, record.blocks if record else [], claims)
    verdict = _check_edits(code, changed, table, checker)
    if verdict.patched and patched.is_dynamic:
        verdict.wrong.append("loads are patched, but in a dynamic link values are not final")
    return verdict


def _has_lost_relocations(elf: Elf, words: Words, machine: Optional[Machine]) -> bool:
    """Code that uses neither gp nor the table had none to lose."""
    if not machine or Symbols(elf).find(TABLE_SYMBOL) is not None:
        return True
    return any(machine.decoded[word].base == GP for word in set(words.all))


def _changed_words(old: Elf, new: Elf) -> Dict[int, int]:
    changed: Dict[int, int] = {}
    for section in old.slave_sections:
        words = new.words(section)
        placed = zip(range(section.address, section.end, 4), words)
        changed.update(compress(placed, map(ne, words, old.words(section))))
    return changed


def _check_edits(
    code: OldCode, changed: Dict[int, int], table: FilledTable, checker: EditChecker
) -> Verdict:
    lost = unrecorded.patched_sites(code)
    checker.check_all()
    for site in lost:
        checker.attempt(site, partial(unrecorded.check_site, code, checker, table))
    wrong = checker.wrong + list(table.misplacements())
    if (changed or lost) and not checker.wrong and not checker.unproved:
        before = None if lost else code.elf.read(table.addresses.start, len(table.addresses))
        wrong += table.unread_changes(before)
    patched = (code.loads.keys() & changed.keys()).union(lost)
    return Verdict(
        wrong=wrong,
        unproved=checker.unproved,
        patched=len(patched),
        left=len(code.loads) - len(patched),
        moved=len(changed.keys() - patched - checker.direct_calls),
        unrecorded=len(lost),
        weakly_checked=sum(code.named_value(code.loads[site]) is None for site in lost),
    )
