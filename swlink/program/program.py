"""One Sunway file, opened: everything that the analyses read."""

from typing import Dict, Iterable, List, Optional, Set

from swlink.elf.image import ET_REL, PT_TLS, Elf
from swlink.elf.record import Record, read_record, undo
from swlink.elf.relocations import GOTTPREL, LITERAL
from swlink.elf.symbols import STB_LOCAL, STT_FUNC, STT_SECTION, Symbols
from swlink.opcodes.machine import machine_for
from swlink.opcodes.model import Model
from swlink.opcodes.runtime import RuntimeFunction, runtime_function
from swlink.program.code import Listing
from swlink.program.dwarf import Debug
from swlink.program.fit import choose_model
from swlink.program.job import Job, with_remembered
from swlink.program.labels import Labels
from swlink.program.ldm import Ldm
from swlink.program.reading import Layout, read_code
from swlink.system.errors import SwlinkError
from swlink.system.lazy import lazy

NO_MODEL = "no opcode model fits the slave code"
WORD_MASK = (1 << 64) - 1
_THREAD_CONTROL_BYTES = 16
# In objects that are joined, the homes of what they lack, and a name for any function there.
UNDEFINED_CODE, UNDEFINED_DATA = ".undefined_code", ".undefined_data"
ANOTHER_FILES = "a function of another file"


class Program:
    def __init__(
        self,
        elf: Elf,
        models: Iterable[Model],
        job: Job = Job(),
        undone: Optional[Record] = None,
    ) -> None:
        """`undone` is the record of a patch that has been taken back in `elf`."""
        elf.require_sunway()
        self.elf = elf
        self.symbols = Symbols(elf)
        self.layout = Layout(elf, self.symbols)
        self.code = read_code(elf, self.symbols, self.layout)
        self.labels = Labels(self.symbols, self.layout, self.code)
        self.record = undone or read_record(elf)
        self.job = with_remembered(job, self.record.options if self.record else {})
        self.debug = Debug(elf)
        # As it was probed or given. `machine` is the encoding that it picks.
        self.model = choose_model(self.code, models)
        self.machine = machine_for(self.model) if self.model else None
        self.listing = Listing(self.code, self.machine) if self.machine else None
        self.ldm = Ldm(elf, self.symbols, self.machine, self.record, self.job)
        got = elf.named(".got") if elf.kind != ET_REL else None
        self.got_start = got.address if got else 0
        self.got = elf.addresses(got) if got else memoryview(b"")
        tls = [segment for segment in elf.segments if segment.kind == PT_TLS]
        self._thread_offset = max(_THREAD_CONTROL_BYTES, tls[0].alignment if tls else 0)

    @property
    def is_stripped(self) -> bool:
        return bool(self.code.spans) and not self.code.functions and self.symbols.first_global <= 1

    @lazy
    def known_functions(self) -> Dict[int, RuntimeFunction]:
        """The slave functions that isa/runtime.json lists, by address."""
        symbols, functions = self.symbols, {}
        for index in self._function_symbols:
            function = runtime_function(symbols.name(index))
            if function and not (function.is_of_c_library and symbols.binding(index) == STB_LOCAL):
                functions[symbols.values[index]] = function
        return functions

    @lazy
    def runtime(self) -> Dict[int, RuntimeFunction]:
        """Those of them whose summary stands for their code."""
        return {
            address: function
            for address, function in self.known_functions.items()
            if not (function.is_only_if_missing and self.code.holds(address))
        }

    @lazy
    def function_addresses(self) -> Dict[str, List[int]]:
        """By symbol. Static functions of several files may share one."""
        addresses: Dict[str, List[int]] = {}
        for index in self._function_symbols:
            addresses.setdefault(self.symbols.name(index), []).append(self.symbols.values[index])
        return addresses

    @lazy
    def _function_symbols(self) -> List[int]:
        symbols, missing = self.symbols, self.elf.named(UNDEFINED_CODE)
        indices = self.layout.symbols + (symbols.inside([missing]) if missing else [])
        return [
            it for it in indices if symbols.kind(it) == STT_FUNC or symbols.binding(it) != STB_LOCAL
        ]

    @lazy
    def open_ends(self) -> Set[int]:
        """Stands for the functions that a pointer may hold, and that are in no file at hand."""
        is_partial = self.elf.named(UNDEFINED_CODE)
        return {
            self.symbols.values[it]
            for it in self.symbols.named([ANOTHER_FILES] if is_partial else [])
        }

    def as_linked(self) -> "Program":
        """With its patch taken back."""
        if not self.record or not self.model:
            return self
        return Program(undo(self.elf, self.record).elf, [self.model], self.job, self.record)

    def got_entry(self, address: int) -> Optional[int]:
        offset = address - self.got_start
        return self.got[offset >> 3] if 0 <= offset < 8 * len(self.got) and not offset & 7 else None

    def named_value(self, kind: int, symbol: int, addend: int) -> Optional[int]:
        """What a relocation says that its GOT load yields.

        Under -q a section symbol's addend stays relative to the input section, so it says nothing.
        """
        symbols = self.symbols
        if not symbol or symbols.kind(symbol) == STT_SECTION:
            return None
        if kind != LITERAL and not symbols.is_defined(symbol):
            return None
        if kind == GOTTPREL:
            addend += self._thread_offset
        return (symbols.values[symbol] + addend) & WORD_MASK

    def require_model(self, isa: Optional[str]) -> None:
        """`isa` is the value of --isa."""
        # Without relocations, only a model can tell whether there are loads.
        needs_one = self.code.loads or (self.code.spans and not self.elf.has_kept_relocations)
        if needs_one and not self.model:
            cause = f"--isa {isa} does not decode its slave code" if isa else NO_MODEL
            raise SwlinkError(f"{self.elf.path}: {cause}; pass its --slave-cc, or the right --isa")
