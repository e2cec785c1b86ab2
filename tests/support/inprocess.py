"""The product's passes without a process around them, for tests that try thousands of files."""

from swlink.analysis.facts import facts_of
from swlink.elf.image import Elf
from swlink.opcodes.store import recorded_models
from swlink.program.program import Program
from swlink.rewrite.pipeline import rewrite
from swlink.rewrite.room import room_in_table
from swlink.rewrite.settings import Settings
from swlink.rewrite.survey import make_survey
from tests.support.reencode import to_sunway

SOURCE = """
extern long shared;
__thread long counter;
static long __attribute__((noinline)) first(long x) { return x / shared; }
static long __attribute__((noinline)) second(long x) { return x + counter; }
__attribute__((weak)) long named(long x) { return x < 5 ? first(x + 1) : second(x); }
void kernel(void *out) { *(long *)out = named(3) + (long)named; }
"""


def patchable_sunway_file(space):
    """Named and static callees, data, TLS, tail calls and a division, in SW26010's encoding."""
    space.link_for_patch(space.host(), space.slave(SOURCE), slots=8)
    to_sunway(space / "app", "sw26010").save(space / "sunway")
    return space / "sunway"


def open_elf(data):
    return Elf("file", memoryview(data))


def open_program(data):
    return Program(open_elf(data), recorded_models())


def patch(data, **options):
    program, settings = open_program(data), Settings(**options)
    found = make_survey(program, facts_of(program), settings)
    return rewrite(found, settings, room_in_table(program.ldm, None))
