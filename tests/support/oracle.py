"""What pyelftools and QEMU say of an Alpha file, with no help from swlink."""

import re
import struct
from collections import Counter
from functools import cached_property
from io import BytesIO

from elftools.elf.elffile import ELFFile

from tests.support.workspace import QEMU

ALPHA_LDQ = 0x29
GOT_RELOCATIONS = (4, 32, 37)


class Binary:
    """A file's bytes, open to editing."""

    def __init__(self, path):
        self.data = bytearray(path.read_bytes())
        self.elf = ELFFile(BytesIO(bytes(self.data)))

    def save(self, path):
        path.write_bytes(self.data)
        path.chmod(0o755)

    def section(self, name):
        return self.elf.get_section_by_name(name)

    @cached_property
    def _symbols(self):
        return self.section(".symtab")

    def symbol(self, name):
        found = self._symbols.get_symbol_by_name(name)
        return found[0] if found else None

    def address(self, name):
        return self.symbol(name)["st_value"]

    def offset(self, address):
        return next(self.elf.address_offsets(address))

    def get(self, layout, offset):
        return struct.unpack_from("<" + layout, self.data, offset)[0]

    def put(self, layout, offset, value):
        struct.pack_into("<" + layout, self.data, offset, value)

    def word(self, address):
        return self.get("I", self.offset(address))

    def header_offset(self, section_name):
        return self.elf["e_shoff"] + 64 * self.elf.get_section_index(section_name)

    def symbol_offset(self, name):
        table = self.section(".symtab")
        names = [symbol.name for symbol in table.iter_symbols()]
        return table["sh_offset"] + 24 * names.index(name)

    def relocations(self):
        table = self.section(".rela.text1")
        return list(table.iter_relocations()) if table else []

    def sites(self):
        return [it["r_offset"] for it in self.relocations() if it["r_info_type"] in GOT_RELOCATIONS]

    def got_loads(self):
        words = {address: self.word(address) for address in self.sites()}
        return [
            at for at, word in words.items() if word >> 26 == ALPHA_LDQ and word >> 16 & 31 != 31
        ]

    def table_bytes(self):
        table = self.symbol("__got1")
        return table["st_size"] if table else 0


def executed_got_loads(workspace, name):
    binary = Binary(workspace / name)
    code = binary.section(".text1")
    tracing = ["-singlestep", "-d", "exec,nochain", "-D", "trace.log"]
    only_slave = ["-dfilter", f"{code['sh_addr']:#x}+{code['sh_size']:#x}"]
    workspace.run(*QEMU, *tracing, *only_slave, f"./{name}")
    executed = Counter(re.findall(rb"(?m)^Trace .*? \[\w+/(\w+)/", workspace.read("trace.log")))
    assert executed, "QEMU traced nothing"
    return sum(executed[b"%016x" % address] for address in binary.got_loads())
