"""Check a patched executable by decoding it. The plan that produced it is never consulted."""

from itertools import islice
from typing import Dict, Hashable, Iterator, List, NamedTuple, Optional, Set, Tuple

from swlink.elf.image import Section
from swlink.opcodes.model import CALLEE_ADDRESS, GP, JUMPS, ZERO, Instruction, Model
from swlink.rewrite.code import Site
from swlink.rewrite.gp import GpFinder
from swlink.rewrite.loads import (
    DISAGREES,
    GOT,
    OUTSIDE_GOT,
    Load,
    find_loads,
    is_got_load,
    slot_of,
    table_values,
)
from swlink.rewrite.program import WORD_MASK, Program
from swlink.rewrite.relax import PAIR_BYTES, Relaxer, is_usual_link_register

_CHUNK = 1 << 16
_LISTED_PER_CHUNK = 20


class Original(NamedTuple):
    program: Program
    loads: List[Load]


class Verdict(NamedTuple):
    violations: List[str]
    patched: int
    # Patched loads that were only checked to yield one of the GOT's values.
    weakly_checked: int


def verify(output: Program, model: Optional[Model], original: Optional[Original] = None) -> Verdict:
    if not model:
        if original and output.elf.data != original.program.elf.data:
            return Verdict([f"it has no loads, yet differs from {original.program.elf.path}"], 0, 0)
        return Verdict([], 0, 0)
    violations = [
        f"the segments do not map {section.name} to its address"
        for section in checked_sections(output)
        if not output.elf.is_mapped(section)
    ]
    if original:
        violations += _changes_outside_code(output, original.program)
        old, new = original.program.code, output.code
        if (old.start, old.end) != (new.start, new.end) or old.sites != new.sites:
            original = None  # their loads cannot be paired
    sites = _SiteChecker(output, model, original)
    sites.check_all()
    return Verdict(violations + sites.violations, sites.patched, sites.weakly_checked)


def checked_sections(program: Program) -> List[Section]:
    table = program.ldm.table
    others = [program.elf.named(".got"), table.section if table else None]
    return [part for part in (*program.code.sections, *others) if part and part.size]


def _changes_outside_code(output: Program, original: Program) -> Iterator[str]:
    new, old = output.elf.data, original.elf.data
    if len(new) != len(old):
        yield f"the size differs from that of {original.elf.path}: they are not the same link"
        return
    table = original.ldm.table
    allowed: List[Tuple[int, int]] = [
        (part.offset, part.offset + (part.size & ~3)) for part in original.code.sections
    ]
    allowed += filter(None, [table.file_range if table else None, original.elf.build_id()])
    position = 0
    for start, end in [*sorted(allowed), (len(old), len(old))]:
        for at in range(position, start, _CHUNK):
            stop = min(at + _CHUNK, start)
            was, now = bytes(old[at:stop]), bytes(new[at:stop])
            if was != now:
                changed = (at + n for n, (one, other) in enumerate(zip(was, now)) if one != other)
                for offset in islice(changed, _LISTED_PER_CHUNK):
                    yield f"file offset {offset:#x}: a byte that no patch touches has changed"
        position = max(position, end)


class _SiteChecker:
    def __init__(self, output: Program, model: Model, original: Optional[Original]) -> None:
        self.violations: List[str] = []
        self.patched = self.weakly_checked = 0
        self._output, self._code, self._model = output, output.code, model
        self._original = original
        self._table = table_values(output)
        self._uses_table = False
        self._slots_read: Set[int] = set()
        self._rewritable: Set[int] = set()
        self._got_values = set(output.got)
        self._direct: Optional[Tuple[Relaxer, GpFinder]] = None

    def check_all(self) -> None:
        earlier: Dict[int, Load] = {}
        if self._original:
            earlier = {load.site.address: load for load in self._original.loads}
        old_code = self._original.program.code if self._original else self._code
        # The same word, from the same word, for the same value, has the same verdict.
        passed: Set[Hashable] = set()
        for site in self._code.sites:
            word, load = self._code.word(site.address), earlier.get(site.address)
            key = load and (word, old_code.word(site.address), site[1:4], load[2:])
            if key not in passed:
                if is_got_load(self._model, word):
                    continue
                faults = len(self.violations)
                self._check_site(site, word, load)
                if key and faults == len(self.violations) and not self._model.is_nop(word):
                    passed.add(key)
            self.patched += 1
            self._rewritable.add(site.address)
        self._check_table()
        if self._original:
            self._check_other_words(self._original.program)
        else:
            for load in find_loads(self._output):
                if load.form == GOT and load.problem in (DISAGREES, OUTSIDE_GOT):
                    self._fail(load.site.address, f"a GOT load is wrong: {load.problem}")

    def _check_site(self, site: Site, word: int, earlier: Optional[Load]) -> None:
        found = self._model.decode(word)
        before = None
        if self._original and earlier:
            old_word = self._original.program.code.word(site.address)
            if earlier.form == GOT:
                before = self._model.decode(old_word)
            elif old_word != word:
                self._fail(site.address, "a load that was already patched has changed")
        if earlier and before and earlier.problem:
            self._fail(site.address, f"patched, though {earlier.problem}")
        elif self._model.is_nop(word):
            self._check_direct(site, earlier if before else None, before)
        elif found and found.mnemonic in ("ldl", "ldi") and found.rb == ZERO:
            self._check_register(site, found, before)
            value = found.disp & WORD_MASK if found.mnemonic == "ldi" else self._read(site, found)
            if value is not None:
                self._check_value(site, value, earlier)
        else:
            self._fail(site.address, f"{word:#010x} is neither a GOT load nor a patched one")

    def _read(self, site: Site, load: Instruction) -> Optional[int]:
        self._uses_table = True
        if self._output.ldm.table_problem:
            return None  # said once, by _check_table
        slot = slot_of(self._output, load.disp)
        if slot is None:
            self._fail(site.address, f"LDM address {load.disp:#x} is no slot of the table")
            return None
        self._slots_read.add(slot)
        return self._table[slot]

    def _check_value(self, site: Site, value: int, earlier: Optional[Load]) -> None:
        expected = self._output.named_value(site)
        if expected is None and earlier:
            expected = earlier.value
        self.weakly_checked += expected is None
        if expected is not None and value != expected:
            self._fail(site.address, f"the load yields {value:#x}, not {expected:#x}")
        elif not self._is_plausible(site, value):
            self._fail(site.address, f"the load yields {value:#x}, which its GOT entry cannot hold")

    def _is_plausible(self, site: Site, value: int) -> bool:
        return value in self._got_values and self._output.could_yield(site, value)

    def _check_register(self, site: Site, load: Instruction, before: Optional[Instruction]) -> None:
        if before:
            expected = {before.ra}
        else:
            calls = [self._code.word(at) for at in site.calls if self._code.holds(at)]
            expected = {
                it.rb for it in map(self._model.decode, calls) if it and it.mnemonic in JUMPS
            }
        if expected and load.ra not in expected:
            self._fail(site.address, f"the load sets ${load.ra}, not ${min(expected)}")

    def _check_direct(
        self, site: Site, earlier: Optional[Load], before: Optional[Instruction]
    ) -> None:
        targets = self._branch_targets(site)
        if len(targets) != 1 or (before and before.ra != CALLEE_ADDRESS):
            self._fail(
                site.address, "the load is gone, but its uses are not branches to one callee"
            )
            return
        if not self._direct:
            self._direct = Relaxer(self._output, self._model), GpFinder(self._output, self._model)
        relaxer, gps = self._direct
        target = targets.pop()
        callee = earlier.value if earlier else self._output.named_value(site)
        self.weakly_checked += callee is None

        def is_sound(entry: int) -> bool:
            if earlier and before:
                gp = earlier.gp if before.rb == GP else None
            else:
                # Patching may have erased the evidence for the caller's gp.
                gp = gps.at(site.address) or relaxer.entry_gp(entry)
            return self._is_plausible(site, entry) and relaxer.target(site, entry, gp) == target

        if callee is not None and target not in (callee, callee + PAIR_BYTES):
            self._fail(site.address, f"the branch goes to {target:#x}, not to {callee:#x}")
        elif not any(map(is_sound, [target, target - PAIR_BYTES] if callee is None else [callee])):
            self._fail(
                site.address,
                f"the branch to {target:#x} cannot be proved a sound call "
                "(that needs the unstripped file, and the --slave-cc or --isa of its patch)",
            )

    def _branch_targets(self, site: Site) -> Set[int]:
        """Empty unless every use is a branch that links as the call did."""
        targets = set()
        for address, _, _, addend in site.uses:
            if not self._model.knows_control_flow or not self._code.holds(address):
                return set()
            self._rewritable.add(address)
            branch = self._model.decode(self._code.word(address))
            if not (
                branch and branch.mnemonic == "br" and is_usual_link_register(addend, branch.ra)
            ):
                return set()
            if self._original:
                call = self._model.decode(self._original.program.code.word(address))
                through_27 = call and call.mnemonic in JUMPS and call.rb == CALLEE_ADDRESS
                if call != branch and not (call and through_27 and call.ra == branch.ra):
                    return set()
            targets.add(branch.target(address))
        return targets

    def _check_table(self) -> None:
        ldm = self._output.ldm
        if self._uses_table:
            problem = ldm.table_problem or ldm.base_problem(self._code, self._model)
            self.violations += [problem] if problem else []
        if self.patched and self._output.elf.is_dynamic:
            self.violations.append("loads are patched, but in a dynamic link values are not final")
        untouched = self._original and table_values(self._original.program) == self._table
        if (self.patched or self._original) and not untouched:
            self.violations += [
                f"slot {slot} holds {value:#x}, but no load reads it"
                for slot, value in enumerate(self._table)
                if value and slot not in self._slots_read
            ]

    def _check_other_words(self, original: Program) -> None:
        expected = original.code.words[:]
        for address in self._rewritable:
            expected[(address - self._code.start) >> 2] = self._code.word(address)
        if expected != self._code.words:
            for index, (old, new) in enumerate(zip(expected, self._code.words)):
                if old != new:
                    self._fail(self._code.start + 4 * index, f"{old:#010x} became {new:#010x}")

    def _fail(self, address: int, cause: str) -> None:
        self.violations.append(f"{address:#x} in {self._output.function_name(address)}: {cause}")
