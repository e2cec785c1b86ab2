import random
import re

import pytest

from swlink.opcodes.machine import machine_for
from swlink.opcodes.model import OPERANDS, REQUIRED
from swlink.opcodes.probe import probe
from swlink.opcodes.store import load_model


class MadeUpMachine:
    """An assembler for an encoding with random opcodes and a random order of fields."""

    def __init__(self, rng, refused=()):
        self.registers = rng.choice((5, 6))
        self.refused = set(refused)
        major = 16 - 2 * self.registers
        widths = {"op": major, "ra": self.registers, "rb": self.registers, "low": 16}
        self.shifts, position = {}, 0
        for name in rng.sample(sorted(widths), 4):
            self.shifts[name], position = position, position + widths[name]
        kept = [*REQUIRED, "bis", "call", "br", "beq", "bne", "nop"]
        self.majors = dict(zip(kept, rng.sample(range(1 << major), len(kept))))
        self.sub_opcode = rng.randrange(8)

    def encode(self, mnemonic, ra=0, rb=0, low=0):
        if mnemonic == "ldl":
            assert low % 8 == 0
            low |= self.sub_opcode
        fields = {"op": self.majors[mnemonic], "ra": ra, "rb": rb, "low": low & 0xFFFF}
        return sum(value << self.shifts[name] for name, value in fields.items())

    def __call__(self, source):
        words = []
        for line in source.splitlines():
            mnemonic, _, rest = line.strip().partition("\t")
            if mnemonic.startswith("."):
                continue
            registers = [int(number) for number in re.findall(r"\$(\d+)", rest)]
            if mnemonic not in self.majors or mnemonic in self.refused:
                return None
            if max(registers, default=0) >> self.registers:
                return None
            numbers = [int(it) for it in re.findall(r"(?<![$\d])-?\d+", rest.replace(".+4+", ""))]
            low = numbers[0] // (1 if mnemonic in REQUIRED else 4) if numbers else 0
            # As the real one does, it drops an ldi that changes nothing.
            if not (mnemonic == "ldi" and registers[0] == registers[1] and not low):
                ra, rb, rc = [*registers, 0, 0, 0][:3]
                words.append(self.encode(mnemonic, ra, rb, low or rc))
        return words


@pytest.mark.parametrize("seed", range(60))
def test_a_made_up_encoding_is_learnt(seed):
    rng = random.Random(seed)
    machine = MadeUpMachine(rng)
    model = probe(machine)
    assert model.formats.keys() == machine.majors.keys() and model.name == "probed"
    for _ in range(50):
        mnemonic = rng.choice(REQUIRED)
        ra, rb = rng.randrange(1 << machine.registers), rng.randrange(1 << machine.registers)
        disp = rng.randrange(-0x8000, 0x8000, 8 if mnemonic == "ldl" else 1)
        word = machine.encode(mnemonic, ra, rb, disp)
        assert model.formats[mnemonic].encode(ra=ra, rb=rb, disp=disp) == word
        found = machine_for(model).decoded[word]
        assert ra == 31 or (found.name, found.result, found.base) == (mnemonic, ra, rb)
    assert model.formats["br"].encode(ra=26, offset=-40) == machine.encode("br", 26, 0, -10)


def test_a_refused_branch_leaves_a_model_that_cannot_relax():
    model = probe(MadeUpMachine(random.Random(1), refused=["br"]))
    assert "call" in model.formats and not model.knows_control_flow
    assert probe(MadeUpMachine(random.Random(1), refused=["ldih"])) is None


@pytest.mark.parametrize(
    "distort",
    [
        lambda words: [word ^ (word >> 1) for word in words],
        lambda words: [half for word in words for half in (word, 0)],
        lambda words: [0] * len(words),
    ],
    ids=["scrambled", "two words each", "constant"],
)
def test_an_encoding_that_is_not_made_of_fields_is_refused(distort):
    machine = MadeUpMachine(random.Random(2))
    assert probe(lambda source: distort(machine(source) or [])) is None


@pytest.mark.parametrize("name", ["sw26010", "sw26010-pro"])
def test_a_known_chip_is_recognised(name):
    machine = MadeUpMachine(random.Random(0), refused=OPERANDS.keys() - set(REQUIRED))
    machine.registers, machine.sub_opcode = (5, 0) if name == "sw26010" else (6, 4)
    machine.shifts = {"low": 0, "rb": 16, "ra": 16 + machine.registers}
    machine.shifts["op"] = 16 + 2 * machine.registers
    machine.majors = dict(zip(REQUIRED, (0x23, 0x3E, 0x3F) if name == "sw26010" else (12, 14, 15)))
    model = probe(machine)
    assert (model.name, model.formats.keys()) == (name, load_model(name).formats.keys())
