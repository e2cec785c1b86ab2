"""Turn an Alpha link into one in Sunway's encodings, and carry a patch of it back to run it.

The encodings are spelled out here, apart from isa/, so that each checks the other.
"""

from tests.support.oracle import Binary

SUNWAY_MACHINE = 0x9906
LDQ, LDA, LDAH, JUMP, BR, BSR = 0x29, 0x08, 0x09, 0x1A, 0x30, 0x34
ALPHA_NOP, ALPHA_RET = 0x47FF041F, 0x6BFA8001
SW26010_NOP = 0x43FF15DF
SW26010_OPCODES = {
    **{LDA: 0x3E, LDAH: 0x3F, BR: 0x04, BSR: 0x04},
    **{LDQ: 0x23, 0x28: 0x22, 0x0C: 0x21, 0x0A: 0x20, 0x2D: 0x2B, 0x2C: 0x2A, 0x0D: 0x29},
    **{0x0E: 0x28, 0x0F: 0x2B, 0x39: 0x30, 0x3D: 0x31, 0x3A: 0x32, 0x3B: 0x33, 0x3F: 0x34},
    **{0x3E: 0x35, 0x38: 0x36, 0x3C: 0x37},
}
# Alpha's floats have registers of their own, so here they all become $31.
SW26010_FLOAT_OPCODES = {
    **{0x22: 0x26, 0x23: 0x23, 0x26: 0x2E, 0x27: 0x2B},
    **{0x31: 0x38, 0x35: 0x39, 0x32: 0x3A, 0x33: 0x3B, 0x37: 0x3C, 0x36: 0x3D},
}
# By opcode and function. Every other operation becomes an xor of the same registers.
SW26010_FUNCTIONS = {
    **{(0x10, 0x20): 0x08, (0x10, 0x29): 0x09, (0x10, 0x22): 0x0A, (0x10, 0x32): 0x0C},
    **{(0x10, 0x2D): 0x28, (0x10, 0x4D): 0x29, (0x10, 0x6D): 0x2A, (0x11, 0x20): 0xAE},
}
CONDITIONAL_MOVES = (0x14, 0x16, 0x24, 0x26, 0x44, 0x46, 0x64, 0x66)
XOR, LDQ_U, UNALIGNED_LOAD = 0xA6, 0x0B, 0x70004000
A, B, C = 31 << 21, 31 << 16, 31
PRO_OPCODES = {LDQ: 0xC0000004, LDA: 0xE0000000, LDAH: 0xF0000000}


def to_sw26010(word):
    """A word that uses the integer registers and memory as this one does."""
    opcode, function = word >> 26, word >> 5 & 0x7F
    if opcode == JUMP:
        is_return = word >> 14 & 3 == 2
        return 0x0C000000 | word & (A | B) | (1 if is_return else word & 0x3FFE)
    if opcode in SW26010_OPCODES:
        return SW26010_OPCODES[opcode] << 26 | word & 0x03FFFFFF
    if opcode in SW26010_FLOAT_OPCODES:
        return SW26010_FLOAT_OPCODES[opcode] << 26 | A | word & 0x001FFFFF
    if opcode == LDQ_U and word & A != A:
        return UNALIGNED_LOAD | word & (A | B | 0xFFF)
    if 0x10 <= opcode <= 0x13 or opcode == 0x1C:
        operands = word & 0x03FFE01F | (0x48000000 if word & 0x1000 else 0x40000000)
        if opcode == 0x11 and function in CONDITIONAL_MOVES:
            return operands | 0x04000000 | (word & C) << 5
        return operands | SW26010_FUNCTIONS.get((opcode, function), XOR) << 5
    return SW26010_NOP if opcode else word


def from_sw26010(word, original):
    if word == SW26010_NOP:
        return ALPHA_NOP
    return {0x3E: LDA, 0x04: BR}.get(word >> 26, original >> 26) << 26 | word & 0x03FFFFFF


def to_pro(word):
    if word == ALPHA_RET:
        return 0x07DA6001
    if word >> 26 not in PRO_OPCODES:
        return 0x47DF4E1F
    return PRO_OPCODES[word >> 26] | (word >> 21 & 31) << 22 | word & 0x001FFFFF


def from_pro(word, _original):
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
        patched.put("I", offset, original if word == forth(original) else back(word, original))
    return patched


if __name__ == "__main__":
    import sys
    from pathlib import Path

    to_sunway(Path(sys.argv[2]), sys.argv[1]).save(Path(sys.argv[2]))
