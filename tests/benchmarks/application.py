"""A generated application: 50,000 host and 6,000 slave functions for each unit of scale."""

import random
from concurrent.futures import ThreadPoolExecutor

from tests.support.assembly import ENTER, GP_PAIR, LEAVE, PREAMBLE, assemble, call, function, kernel

FUNCTIONS_PER_OBJECT = 1000
HOST_OBJECTS, SLAVE_OBJECTS = 50, 6


def _functions(prefix, number, objects):
    """Each calls three others, anywhere on its side, while its argument is above zero."""
    rng = random.Random(f"{prefix}{number}")
    for index in range(FUNCTIONS_PER_OBJECT):
        label = 8 * index + 1
        body = GP_PAIR.format(label) + "ble $16, 1f\n" + ENTER
        for turn in range(3):
            callee = f"{prefix}{rng.randrange(objects * FUNCTIONS_PER_OBJECT)}"
            body += "ldi $16, -1($9)\n" + call(callee, label + 1 + 2 * turn)
        name = f"{prefix}{number * FUNCTIONS_PER_OBJECT + index}"
        yield function(name, body + LEAVE + "1: ldi $0, 1($31)\nret $31, ($26), 1")


def small_entry(space):
    """In place of the last object: a kernel that calls nothing."""
    return assemble(space, kernel("stl $31, 0($9)"), name="small_entry.s")


def build(space, scale):
    """Returns the objects."""

    def host(number):
        source = "".join(_functions("host_f", number, HOST_OBJECTS * scale))
        for sunway, alpha in (("ldl", "ldq"), ("stl", "stq"), ("ldih", "ldah"), ("ldi", "lda")):
            source = source.replace(f"{sunway} $", f"{alpha} $")
        source = PREAMBLE + source.replace("call $", "jsr $")
        return space.host(source, f"host{number}.s", ["-Wa,--noexecstack"])

    def slave(number):
        functions = _functions("slave_f", number, SLAVE_OBJECTS * scale)
        return assemble(space, *functions, name=f"slave{number}.s")

    entry = kernel("ldi $16, 6($31)\n" + call("slave_f0", 1) + "stl $0, 0($9)")
    with ThreadPoolExecutor(2) as pool:
        hosts = pool.map(host, range(HOST_OBJECTS * scale))
        slaves = pool.map(slave, range(SLAVE_OBJECTS * scale))
        return [space.host(), *hosts, *slaves, assemble(space, entry, name="entry.s")]
