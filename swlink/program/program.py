"""One Sunway file, opened: everything that the analyses read."""

from typing import Dict, Iterable, Optional

from swlink.elf.image import ET_REL, PT_TLS, Elf
from swlink.elf.record import read_record
from swlink.elf.relocations import GOTTPREL, LITERAL
from swlink.elf.symbols import STT_SECTION, Symbols
from swlink.opcodes.machine import machine_for
from swlink.opcodes.model import Model
from swlink.opcodes.runtime import RuntimeFunction, runtime_function
from swlink.program.code import Listing, Site
from swlink.program.fit import choose_model
from swlink.program.labels import Labels
from swlink.program.ldm import Ldm
from swlink.program.reading import Layout, read_code
from swlink.system.lazy import lazy

WORD_MASK = (1 << 64) - 1
_THREAD_CONTROL_BYTES = 16


class Program:
    def __init__(
        self,
        elf: Elf,
        models: Iterable[Model],
        ldm_base: Optional[int] = None,
        ldm_size: Optional[int] = None,
    ) -> None:
        elf.require_sunway()
        self.elf = elf
        self.symbols = Symbols(elf)
        self.layout = Layout(elf, self.symbols)
        self.code = read_code(elf, self.symbols, self.layout)
        self.labels = Labels(self.symbols, self.layout, self.code)
        self.record = read_record(elf)
        # As it was probed or given. `machine` is the encoding that it picks.
        self.model = choose_model(self.code, models)
        self.machine = machine_for(self.model) if self.model else None
        self.listing = Listing(self.code, self.machine) if self.machine else None
        self.ldm = Ldm(elf, self.symbols, self.machine, self.record, ldm_base, ldm_size)
        got = elf.named(".got") if elf.kind != ET_REL else None
        self.got_start = got.address if got else 0
        self.got = elf.addresses(got) if got else memoryview(b"")
        tls = [segment for segment in elf.segments if segment.kind == PT_TLS]
        self._thread_offset = max(_THREAD_CONTROL_BYTES, tls[0].alignment if tls else 0)

    @property
    def is_stripped(self) -> bool:
        return bool(self.code.spans) and not self.code.functions and self.symbols.first_global <= 1

    @lazy
    def runtime(self) -> Dict[int, RuntimeFunction]:
        """The runtime's slave functions, by address."""
        symbols = self.symbols
        indices = [it for it in self.layout.symbols if symbols.kind(it) != STT_SECTION]
        known = ((symbols.values[it], runtime_function(symbols.name(it))) for it in indices)
        return {address: function for address, function in known if function}

    def got_entry(self, address: int) -> Optional[int]:
        offset = address - self.got_start
        return self.got[offset >> 3] if 0 <= offset < 8 * len(self.got) and not offset & 7 else None

    def named_value(self, site: Site) -> Optional[int]:
        """What the relocation says that the load yields.

        Under -q a section symbol's addend stays relative to the input section, so it says nothing.
        """
        symbols, index = self.symbols, site.symbol
        if not index or symbols.kind(index) == STT_SECTION:
            return None
        value = symbols.values[index] + site.addend
        if site.kind == LITERAL:
            return value & WORD_MASK
        if not symbols.is_defined(index):
            return None
        return (value + (self._thread_offset if site.kind == GOTTPREL else 0)) & WORD_MASK

    def could_yield(self, site: Site, value: int) -> bool:
        """The weaker check for a section symbol: the address is in that section."""
        if site.kind != LITERAL or self.symbols.kind(site.symbol) != STT_SECTION:
            return True
        home = self.symbols.section(site.symbol)
        if not home:
            return True
        return home.address <= value <= home.end or home.address <= value - site.addend <= home.end
