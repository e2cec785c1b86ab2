"""A bug in any analysis or pass must fail the link, and not make a wrong program."""

import pytest

from swlink.analysis import extents, flow, gp, liveness, loads, routines, uses, values
from swlink.passes import constants, direct_call, got_slot, immediate, tables
from swlink.rewrite import pipeline
from swlink.system.errors import SwlinkError
from tests.support.assembly import ENTER, GP_PAIR, LEAVE, assemble, call, function, kernel
from tests.support.inprocess import patch
from tests.support.workspace import Workspace

RETURN = "ret $31, ($26), 1"
TABLE = "ldih $1, table($29) !gprelhigh; ldi $1, table($1) !gprellow;"
INDEXED = f"{TABLE} addl $1, $16, $2; ldl $0, 0($2);"
# Each function tempts one of the bugs.
FUNCTIONS = {
    "reads_27": f"ldw $0, 0($27); {RETURN}",
    "statics": f"ldl $1, one($29) !literal; ldl $2, two($29) !literal; {RETURN}",
    "small": f"ldl $0, per_thread($29) !gottprel; {RETURN}",
    "loses_gp": f"{ENTER} ldl $27, statics($29) !literal!801; ldi $29, 0($31);"
    f"call $26, ($27), 0 !lituse_jsr!801; {LEAVE}",
    "joins": f"{ENTER} ldl $27, small($29) !literal; bne $9, 1f;"
    f"ldl $27, statics($29) !literal!802; 1: call $26, ($27), 0 !lituse_jsr!802; {LEAVE}",
    "indexes": INDEXED + RETURN,
    "stores": f"{INDEXED} stl $1, 0($17); {RETURN}",
    "two_paths": f"{TABLE} beq $16, 1f; ldi $1, 8($1); 1: ldl $0, 0($1); stl $1, 0($17); {RETURN}",
    "fixed": f"{TABLE} ldl $0, 8($1); {RETURN}",
    "looks_up": f"ldl $0, 0($30); {RETURN}",
    "spills": f"{ENTER} ldi $30, -16($30); {INDEXED} stl $1, 0($30); bsr $26, looks_up_;"
    f"ldi $30, 16($30); {LEAVE}",
}
DATA = """.section .rodata; .align 5; table: .quad 1, 2, 3, 4, 5, 6, 7, 8
.data; one: .quad 1; two: .quad 2; three: .quad 3
.section .tdata,"awT"; .globl per_thread; per_thread: .quad 4"""


@pytest.fixture(scope="module")
def linked(tmp_path_factory):
    space = Workspace(tmp_path_factory.mktemp("bugs"))
    parts = [
        function(name, f"{GP_PAIR.format(700 + n)} {name}_: {body}", exported=False)
        for n, (name, body) in enumerate(FUNCTIONS.items())
    ]
    calls = "".join(call(name, 2 * n + 1) for n, name in enumerate(FUNCTIONS))
    last = "ldl $1, three($29) !literal"
    space.link_for_patch(space.host(), assemble(space, *parts, kernel(calls + last), DATA))
    return space.read("app")


def returning(result):
    return lambda _: lambda *_: result


def changing(change):
    """The function's result is passed through `change`."""
    return lambda real: lambda *arguments: change(real(*arguments))


def wrong_for_statics(real):
    def read(program, gps, site, gp, displacement):
        return real(program, gps, site, gp - 8 * (not program.named_value(site)), displacement)

    return read


def shifted(words):
    return {address: word + 8 for address, word in words.items()}


def without_sources(real):
    def sort(self, address):
        real(self, address)
        self.sources.clear()

    return sort


BUGS = {
    "liveness": (liveness.Liveness, "may_read", returning(False)),
    "gp of statics": (loads, "_read_got", wrong_for_statics),
    "gp": (gp.GpFinder, "at", changing(lambda gp: gp - 8)),
    "flow": (flow.Flow, "_sort_transfer", without_sources),
    "values": (values, "join", lambda _: lambda one, other: one or other),
    "escapes": (uses.Uses, "_escape", returning(None)),
    "private spills": (routines.Routines, "_may_look_up_the_stack", returning(False)),
    "extents": (extents.Extents, "around", changing(lambda block: block and block[:16])),
    "direct call's gp": (direct_call, "_holds_gp", returning(True)),
    "direct call": (direct_call, "_direct", changing(lambda words: words and shifted(words))),
    "immediate": (immediate, "as_constant", changing(lambda value: value and value + 8)),
    "slot": (got_slot, "_emit", changing(shifted)),
    "constant": (constants, "_emit", changing(shifted)),
    "table": (tables, "_emit", changing(shifted)),
    "table's contents": (tables, "_contents", changing(lambda data: data[::-1])),
    "layout": (pipeline, "make_plan", changing(lambda it: it._replace(table=it.table[8:]))),
}


def test_without_a_bug_every_pass_has_work(linked):
    made_by = patch(linked, relax=True, tables=True).plan.made_by
    assert set(made_by.values()) == {"direct", "immediate", "slot", "constant", "table"}


@pytest.mark.parametrize("name", BUGS)
def test_a_bug_fails_the_patch(linked, monkeypatch, name):
    owner, attribute, break_it = BUGS[name]
    monkeypatch.setattr(owner, attribute, break_it(getattr(owner, attribute)))
    with pytest.raises(SwlinkError, match="failed its check"):
        patch(linked, relax=True, tables=True)
