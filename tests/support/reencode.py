"""Turn an Alpha link into one in Sunway's encodings, and carry a patch of it back to run it.

The encodings are spelled out here, apart from isa/, so that each checks the other.
"""

from tests.support.oracle import Binary

SUNWAY_MACHINE = 0x9906
LDQ, LDA, LDAH, JUMP, BR, BSR = 0x29, 0x08, 0x09, 0x1A, 0x30, 0x34
ALPHA_NOP, ALPHA_RET, ALPHA_BIS = 0x47FF041F, 0x6BFA8001, 0x44000400
SW26010_NOP, SW26010_BIS = 0x43FF15DF, 0x400015C0
SW26010_OPCODES = {
    **{LDQ: 0x23, LDA: 0x3E, LDAH: 0x3F, BR: 0x04, BSR: 0x04},
    # The conditional branches, and the two loads and stores that would be taken for others.
    **{0x39: 0x30, 0x3D: 0x31, 0x3A: 0x32, 0x3B: 0x33, 0x3F: 0x34, 0x3E: 0x35},
    **{0x38: 0x36, 0x3C: 0x37, 0x31: 0x38, 0x35: 0x39, 0x32: 0x3A, 0x33: 0x3B},
    **{0x37: 0x3C, 0x36: 0x3D, 0x23: 0x27, 0x27: 0x2F},
}
PRO_OPCODES = {LDQ: 0xC0000004, LDA: 0xE0000000, LDAH: 0xF0000000}


def to_sw26010(word):
    opcode = word >> 26
    if opcode == JUMP:
        is_return = word >> 14 & 3 == 2
        return 0x0C000000 | word & 0x03FF0000 | (1 if is_return else word & 0x3FFE)
    if word & 0xFC00FFE0 == ALPHA_BIS:
        return SW26010_BIS | word & 0x03FF001F
    return SW26010_OPCODES.get(opcode, opcode) << 26 | word & 0x03FFFFFF


def from_sw26010(word):
    if word == SW26010_NOP:
        return ALPHA_NOP
    return {0x23: LDQ, 0x3E: LDA, 0x04: BR}[word >> 26] << 26 | word & 0x03FFFFFF


def to_pro(word):
    if word == ALPHA_RET:
        return 0x07DA6001
    if word >> 26 not in PRO_OPCODES:
        return 0x47DF4E1F
    return PRO_OPCODES[word >> 26] | (word >> 21 & 31) << 22 | word & 0x001FFFFF


def from_pro(word):
    opcode, low_bits = {0xC: (LDQ, 4), 0xE: (LDA, 0)}[word >> 28]
    return opcode << 26 | (word >> 22 & 63) << 21 | word & 0x001FFFFF ^ low_bits


ENCODINGS = {"sw26010": (to_sw26010, from_sw26010), "sw26010-pro": (to_pro, from_pro)}


def _code_offsets(binary):
    for section in binary.elf.iter_sections():
        if section.name.startswith(".text1"):
            yield from range(section["sh_offset"], section["sh_offset"] + section["sh_size"], 4)


def to_sunway(path, isa):
    binary = Binary(path)
    binary.put("H", 18, SUNWAY_MACHINE)
    for offset in _code_offsets(binary):
        binary.put("I", offset, ENCODINGS[isa][0](binary.get("I", offset)))
    return binary


def back_to_alpha(patched_path, alpha_path, isa):
    """The patched file's data, and each instruction that the patch changed, as Alpha's."""
    forth, back = ENCODINGS[isa]
    patched, alpha = Binary(patched_path), Binary(alpha_path)
    patched.put("H", 18, alpha.get("H", 18))
    for offset in _code_offsets(patched):
        word, original = patched.get("I", offset), alpha.get("I", offset)
        patched.put("I", offset, original if word == forth(original) else back(word))
    return patched


if __name__ == "__main__":
    import sys
    from pathlib import Path

    to_sunway(Path(sys.argv[2]), sys.argv[1]).save(Path(sys.argv[2]))
