"""Verify a file: find its old code, and check every difference."""

from functools import partial
from itertools import compress, islice
from operator import ne
from typing import Callable, Dict, Iterable, Iterator, List, NamedTuple, Optional, Tuple

from swlink.elf.image import Elf, Section
from swlink.elf.record import Record, digest, read_record, undo
from swlink.elf.symbols import Symbols
from swlink.elf.table import LDM_BASE, PRO_LDM_BASE, TABLE_SYMBOL
from swlink.opcodes.instruction import GP, LOAD, NOP, ZERO
from swlink.opcodes.model import PRO, Model
from swlink.verify import unrecorded
from swlink.verify.claims import Claims, Unproved
from swlink.verify.edits import EditChecker
from swlink.verify.memory import Ldm
from swlink.verify.view import Code, View, pick_machine

_CHUNK, _MOST_LISTED = 1 << 16, 20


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
    elf: Elf,
    models: Iterable[Model],
    claims_for: Callable[[Elf, Model], Claims],
    ldm_base: Optional[int] = None,
    original: Optional[Elf] = None,
) -> Verdict:
    wrong = [
        f"the segments do not map {section.name} to its address"
        for section in checked_sections(elf)
        if not elf.is_mapped(section)
    ]
    try:
        record = read_record(elf)
        old, differences = _before_the_patch(elf, record, original)
        wrong += differences
        found = _check_slave_code(elf, old, record, models, claims_for, ldm_base)
    except Unproved as obstacle:
        return Verdict(wrong, {}, str(obstacle))
    return found._replace(wrong=wrong + found.wrong)


def _before_the_patch(
    elf: Elf, record: Optional[Record], original: Optional[Elf]
) -> Tuple[Elf, List[str]]:
    """The old file, and what is wrong with the way back. With no way back, `elf` itself."""
    undone = undo(elf, record)[0] if record else elf
    wrong = list(_against_record(elf, undone, record)) if record else []
    if not original:
        return undone, wrong
    earlier = read_record(original)
    original = undo(original, earlier)[0] if earlier else original
    if len(original.data) != len(undone.data):
        if wrong:
            return undone, wrong
        raise Unproved(
            f"{original.path} has another size, so it is not the same link; drop --original"
        )
    differences = list(
        _differences(undone, original, [] if record else _patchable_ranges(original))
    )
    return (undone if differences else original), wrong + differences


def _check_slave_code(
    elf: Elf,
    old: Elf,
    record: Optional[Record],
    models: Iterable[Model],
    claims_for: Callable[[Elf, Model], Claims],
    ldm_base: Optional[int],
) -> Verdict:
    if not old.slave_sections:
        return Verdict([], {})
    code, changed = Code(old), dict(_changed_words(old, elf))
    machine = pick_machine(code, models)
    if not (code.loads or code.pairs or code.others) or not Symbols(old):
        # Code that uses neither gp nor the table has no relocations to lose.
        bases = {machine.decoded[word].base for word in set(code.words)} if machine else {GP}
        if changed or GP in bases or Symbols(old).find(TABLE_SYMBOL) is not None:
            raise Unproved(
                "its slave code has no relocations or symbols; verify the file as it was linked"
            )
        return Verdict([], {})
    if not machine:
        raise Unproved("no opcode model fits the slave code; pass --slave-cc or --isa")
    if ldm_base is None:
        ldm_base = record.ldm_base if record else PRO_LDM_BASE if machine.name == PRO else LDM_BASE
    view = View(old, code, machine)
    recorded = range(record.table, record.table + len(record.old_table)) if record else None
    ldm = Ldm(elf, view, ldm_base, recorded)
    in_ldm = range(ldm.table.start - ldm_base, ldm.table.stop - ldm_base)
    if old is elf and unrecorded.has_moved_data(view, in_ldm):
        raise Unproved("it has moved data, but its record of edits has been removed")
    found = _check_edits(view, changed, ldm, record, claims_for(old, machine.model))
    if found.patched and elf.is_dynamic:
        found.wrong.append("loads are patched, but in a dynamic link values are not final")
    return found


def _changed_words(old: Elf, new: Elf) -> Iterator[Tuple[int, int]]:
    for section in old.slave_sections:
        words = new.words(section)
        placed = zip(range(section.address, section.end, 4), words)
        yield from compress(placed, map(ne, words, old.words(section)))


def _check_edits(
    view: View, changed: Dict[int, int], ldm: Ldm, record: Optional[Record], claims: Claims
) -> Verdict:
    loads, lost = view.loads, unrecorded.patched_sites(view)
    checker = EditChecker(view, changed, ldm, record.blocks if record else [], claims)
    checker.check_all()
    for site in lost:
        checker.attempt(site, partial(unrecorded.check_site, view, checker, ldm))
    for site in loads if checker.gp.only else ():
        named, load = view.named_value(loads[site]), view.at(site)
        if site in changed and named is not None and load.kind == LOAD and load.base != ZERO:
            if view.got_entry((checker.gp.only or 0) + load.displacement) != named:
                checker.wrong.append(f"{view.place(site)}: its GOT entry disagrees with its symbol")
    wrong = checker.wrong + list(ldm.misplacements())
    if (changed or lost) and not checker.wrong and not checker.unproved:
        wrong += ldm.unread_changes(
            None if lost else view.elf.read(ldm.table.start, len(ldm.table))
        )
    patched = len(loads.keys() & changed.keys() | set(lost))
    calls = sum(
        len(view.uses[it])
        for it in loads
        if it in changed and view.machine.decoded[changed[it]].kind == NOP
    )
    return Verdict(
        wrong=wrong,
        unproved=checker.unproved,
        patched=patched,
        left=len(loads) - patched,
        moved=len(changed.keys() - loads.keys()) - calls,
        unrecorded=len(lost),
        weakly_checked=sum(view.named_value(loads[site]) is None for site in lost),
    )


def checked_sections(elf: Elf) -> List[Section]:
    others = [it for it in elf.sections if it.name in (".got", ".ldm") and it.takes_memory]
    return [*elf.slave_sections, *(it for it in others if elf.read(it.address, 1))]


def _against_record(elf: Elf, old: Elf, record: Record) -> Iterator[str]:
    table = record.table, len(record.old_table)
    if digest(old, *table) != record.digest_before:
        yield "slave code that the patch did not touch has changed since"
    elif digest(elf, *table) != record.digest_after:
        yield "the patched instructions or the table have changed since the patch"


def _patchable_ranges(elf: Elf) -> List[Tuple[int, int]]:
    ranges = [(it.offset, it.offset + (it.size & ~3)) for it in elf.slave_sections]
    symbols = Symbols(elf)
    table = symbols.find(TABLE_SYMBOL)
    home = None if table is None else symbols.section(table)
    if home and table is not None:
        start = home.offset + symbols.values[table] - home.address
        ranges.append((start, start + symbols.sizes[table]))
    return [*ranges, elf.build_id() or (0, 0)]


def _differences(elf: Elf, original: Elf, allowed: List[Tuple[int, int]]) -> Iterator[str]:
    new, old = elf.data, original.data
    position = 0
    for start, end in [*sorted(allowed), (len(old), len(old))]:
        for at in range(position, start, _CHUNK):
            stop = min(at + _CHUNK, start)
            was, now = bytes(old[at:stop]), bytes(new[at:stop])
            if was != now:
                changed = (at + n for n, (one, other) in enumerate(zip(was, now)) if one != other)
                for offset in islice(changed, _MOST_LISTED):
                    yield f"file offset {offset:#x} differs from {original.path}"
        position = max(position, end)
