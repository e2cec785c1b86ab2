"""Make SW26010 objects look like Alpha's for GNU ld, and take the disguise off its output."""

import struct

ALPHA, SUNWAY = 0x9026, 0x9906
GP_PAIR = {ALPHA: (0x09, 0x08), SUNWAY: (0x3F, 0x3E)}  # ld checks these opcodes under GPDISP
NONE, GPDISP, LDM_LOW = 0, 6, 43
LDM_BASE = 0x5000004000


def convert(elf, machine):
    """Makes the ELF file in this writable buffer Alpha's or Sunway's."""
    linked, old = struct.unpack_from("<HH", elf, 16)
    linked = linked == 2
    if old == machine:
        return
    struct.pack_into("<H", elf, 18, machine)
    (start,), (count,) = struct.unpack_from("<Q", elf, 40), struct.unpack_from("<H", elf, 60)
    sections = [struct.unpack_from("<IIQQQQIIQQ", elf, start + 64 * i) for i in range(count)]
    for _, kind, _, _, offset, size, symtab, target, _, _ in sections:
        if kind != 4 or not sections[target][2] & 4:  # RELA, of code
            continue
        for row in range(offset, offset + size, 24):
            address, kind, symbol, addend = struct.unpack_from("<QIIq", elf, row)
            site = sections[target][4] + address - sections[target][3]
            if kind == GPDISP:
                for at, before, after in zip((site, site + addend), GP_PAIR[old], GP_PAIR[machine]):
                    assert elf[at + 3] >> 2 == before, "not an SW26010 gp pair"
                    elf[at + 3] = after << 2 | elf[at + 3] & 3
            elif kind == LDM_LOW and machine == ALPHA:  # unknown to ld; NONE keeps the symbol
                elf[row + 8] = NONE
            elif kind == NONE and symbol and linked:
                elf[row + 8] = LDM_LOW
                (value,) = struct.unpack_from("<Q", elf, sections[symtab][4] + 24 * symbol + 8)
                struct.pack_into("<H", elf, site, (value + addend - LDM_BASE) & 0xFFFF)


def convert_file(source, target, machine):
    """No size changes, so an archive's index stays right."""
    with open(source, "rb") as file:
        data = memoryview(bytearray(file.read()))
    if data[:8] == b"!<arch>\n":
        at = 8
        while at + 60 <= len(data):
            size = int(bytes(data[at + 48 : at + 58]))
            if data[at + 60 : at + 64] == b"\x7fELF":
                convert(data[at + 60 : at + 60 + size], machine)
            at += 60 + size + size % 2
    else:
        convert(data, machine)
    with open(target, "wb") as file:
        file.write(data)
