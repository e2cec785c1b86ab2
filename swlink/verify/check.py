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
from swlink.verify.claims import Claims
from swlink.verify.edits import EditChecker
from swlink.verify.memory import Ldm
from swlink.verify.view import Code, View, pick_machine

_CHUNK, _MOST_LISTED = 1 << 16, 20


class Verdict(NamedTuple):
    wrong: List[str]
    # By the edit's address, or 0 for the whole file.
    unproved: Dict[int, str]
    # GOT loads.
    patched: int = 0
    left: int = 0
    # Other loads and addresses that were edited.
    moved: int = 0
    # Patched loads whose old words are lost; and those of them that name only a section.
    unrecorded: int = 0
    weakly_checked: int = 0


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
    record, old = read_record(elf), elf
    if original:
        earlier = read_record(original)
        original = undo(original, earlier)[0] if earlier else original
    if record:
        old, _ = undo(elf, record)
        wrong += _against_record(elf, old, record)
    if original and len(original.data) != len(old.data):
        cause = f"{original.path} has another size, so it is not the same link; drop --original"
        return Verdict(wrong, {0: cause})
    if record:
        differences = list(_differences(old, original, [])) if original else []
        # Of two equal images, only one is kept in memory.
        wrong, old = wrong + differences, original if original and not differences else old
    elif original:
        differences = list(_differences(elf, original, _patchable_ranges(original)))
        wrong, old = wrong + differences, elf if differences else original

    if not old.slave_sections:
        return Verdict(wrong, {})
    code, changed = Code(old), dict(_changed_words(old, elf))
    machine = pick_machine(code, models)
    if not (code.loads or code.pairs or code.others) or not Symbols(old):
        # Code that uses neither gp nor the table has no relocations to lose.
        bases = {machine.decoded[word].base for word in set(code.words)} if machine else {GP}
        has_lost = changed or GP in bases or Symbols(old).find(TABLE_SYMBOL) is not None
        cause = "its slave code has no relocations or symbols; verify the file as it was linked"
        return Verdict(wrong, {0: cause} if has_lost else {})
    if not machine:
        return Verdict(wrong, {0: "no opcode model fits the slave code; pass --slave-cc or --isa"})
    if ldm_base is None:
        ldm_base = record.ldm_base if record else PRO_LDM_BASE if machine.name == PRO else LDM_BASE
    view = View(old, code, machine)
    recorded = range(record.table, record.table + len(record.old_table)) if record else None
    ldm = Ldm(elf, view, ldm_base, recorded)
    in_ldm = range(ldm.table.start - ldm_base, ldm.table.stop - ldm_base)
    if old is elf and unrecorded.has_moved_data(view, in_ldm):
        return Verdict(wrong, {0: "it has moved data, but its record of edits has been removed"})
    found = _check_code(view, changed, ldm, record, claims_for(old, machine.model))
    if found.patched and elf.is_dynamic:
        wrong.append("loads are patched, but in a dynamic link values are not final")
    return found._replace(wrong=wrong + found.wrong)


def _changed_words(old: Elf, new: Elf) -> Iterator[Tuple[int, int]]:
    for section in old.slave_sections:
        words = new.words(section)
        placed = zip(range(section.address, section.end, 4), words)
        yield from compress(placed, map(ne, words, old.words(section)))


def _check_code(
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
    moved = len(changed.keys() - loads.keys()) - calls
    weak = sum(view.named_value(loads[site]) is None for site in lost)
    return Verdict(wrong, checker.unproved, patched, len(loads) - patched, moved, len(lost), weak)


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
