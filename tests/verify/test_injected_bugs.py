"""A bug in an analysis or pass must not reach a binary. The edit is dropped, or the patch fails."""

import pytest

from swlink.analysis import (
    escapes,
    extents,
    flow,
    gp,
    liveness,
    loads,
    marks,
    mentions,
    values,
)
from swlink.passes import constants, direct_call, got_slot, immediate, tables
from swlink.rewrite import pipeline
from swlink.system.errors import SwlinkError
from tests.support.assembly import (
    ENTER,
    GP_PAIR,
    LEAVE,
    assemble,
    call,
    function,
    kernel,
    restore_gp,
)
from tests.support.inprocess import patch
from tests.support.workspace import Workspace

RETURN = "ret $31, ($26), 1"
TABLE = "ldih $1, TABLE($29) !gprelhigh; ldi $1, TABLE($1) !gprellow;"
INDEXED = f"{TABLE} addl $1, $16, $2; ldl $0, 0($2);"
# Each function tempts one of the bugs, and has a table of its own.
FUNCTIONS = {
    "reads_27": f"ldw $0, 0($27); {RETURN}",
    "statics": f"ldl $1, one($29) !literal; ldl $2, two($29) !literal; {RETURN}",
    "small": f"ldl $0, per_thread($29) !gottprel; {RETURN}",
    "loses_gp": f"{ENTER} ldl $27, statics($29) !literal!801; ldi $29, 0($31);"
    f"call $26, ($27), 0 !lituse_jsr!801; {LEAVE}",
    "joins": f"{ENTER} ldl $27, small($29) !literal; bne $9, 1f;"
    f"ldl $27, statics($29) !literal!802; 1: call $26, ($27), 0 !lituse_jsr!802; {LEAVE}",
    "leaf": RETURN,
    "keeps": f"{ENTER} {INDEXED} bsr $26, leaf_; stl $1, 0($9); {LEAVE}",
    "indexes": INDEXED + RETURN,
    "stores": f"{INDEXED} stl $1, 0($17); {RETURN}",
    "returns": f"{INDEXED} bis $1, $1, $0; {RETURN}",
    "compares": f"{INDEXED} cmpeq $1, $17, $0; {RETURN}",
    "selects": f"{INDEXED} cmoveq $16, $1, $17; stl $17, 0($18); {RETURN}",
    "reads_16": f"ldl $0, 0($16); {RETURN}",
    "passes": f"{ENTER} {INDEXED} bis $1, $1, $16; bsr $26, reads_16_; {LEAVE}",
    "two_paths": f"{TABLE} beq $16, 1f; ldi $1, 8($1); 1: ldl $0, 0($1); stl $1, 0($17); {RETURN}",
    "fixed": f"{TABLE} ldl $0, 8($1); {RETURN}",
    "spills": f"ldi $30, -16($30); {INDEXED} stl $1, 8($30); ldl $3, 8($30); stl $3, 0($17);"
    f"ldi $30, 16($30); {RETURN}",
    "copies_12": f"ldi $30, -16($30); stl $12, 8($30); ldi $30, 16($30); {RETURN}",
    "sets_12": f"{ENTER} ldi $30, -16($30); stl $12, 0($30); {INDEXED} bis $1, $1, $12;"
    f"ldi $1, 0($31); bsr $26, copies_12_; ldl $12, 0($30); ldi $30, 16($30); {LEAVE}",
    "in_data": INDEXED + RETURN,
    "between": INDEXED + RETURN,
    "in_host": INDEXED + RETURN,
    "entered": f"{TABLE} inside: ldl $0, 0($1); {RETURN}",
    "intrudes": "br $31, inside",
    "labelled": f"{TABLE} label: ldl $0, 0($1); {RETURN}",
    "switches": f"{INDEXED} ldih $3, cases($29) !gprelhigh; ldw $3, cases($3) !gprellow;"
    f"addl $29, $3, $27; jmp $31, ($27), 0; first: ldi $1, 0($31); bne $16, second; "
    f"{RETURN}; second: stl $1, 0($17); {RETURN}",
    "has_dead_code": f"{TABLE} ldl $0, 8($1); {RETURN}; stl $1, 0($17); {RETURN}",
    "calls_on": f"{ENTER} ldl $27, leaf($29) !literal!803; call $26, ($27), 0 !lituse_jsr!803;"
    f"{restore_gp(804)} ldw $0, 0($27); {LEAVE}",
}
DATA = """.section .rodata; .align 3; cases: .gprel32 first; .gprel32 second
.data; one: .quad 1; two: .quad 2; three: .quad table_in_data, label
.section .tdata,"awT"; .globl per_thread; per_thread: .quad 4
.globl table_in_host"""
HOST = "extern const long table_in_host[]; const long *f(void) { return table_in_host; }"


@pytest.fixture(scope="module")
def linked(tmp_path_factory):
    space = Workspace(tmp_path_factory.mktemp("bugs"))
    parts, data = [], [DATA]
    for n, (name, body) in enumerate(FUNCTIONS.items()):
        body = body.replace("TABLE", f"table_{name}")
        parts.append(function(name, f"{GP_PAIR.format(700 + n)} {name}_: {body}", exported=False))
        table = f'.section .rodata.{name},"a"; .align 5; .size table_{name}, 64; table_{name}:'
        if f"table_{name}" in body:
            data.append(f"{table} .quad {n}, 2, 3, 4, 5, 6, 7, 8")
    calls = "".join(call(name, 2 * n + 1) for n, name in enumerate(FUNCTIONS))
    slave = assemble(space, *parts, kernel(calls + "ldl $1, three($29) !literal"), *data)
    space.link_for_patch(space.host(), space.host(HOST, "more.c"), slave, slots=1000)
    return space.read("app")


def returning(result):
    return lambda _: lambda *_, **__: result


def changing(change):
    """The function's result is passed through `change`."""
    return lambda real: lambda *arguments: change(real(*arguments))


def ignoring(how):
    return lambda real: lambda *given: None if given[-1] == how else real(*given)


def wrong_for_statics(real):
    def read(program, gps, key, gp, displacement):
        is_static = not program.named_value(*key[:3])
        return real(program, gps, key, gp - 8 if is_static else gp, displacement)

    return read


def shifted(words):
    return {address: word + 8 for address, word in words.items()}


def first_choice_only(real):
    return lambda self, source, given: real(
        self,
        source,
        [given[0], escapes.PLAIN, given[2]]
        if len(given) == 3 and self._flow.at(source.address).kind == "select"
        else given,
    )


def overlooking_spills(real):
    def access(self, address, instruction, state):
        if instruction.base != 30:
            real(self, address, instruction, state)

    return access


def without(test):
    return changing(lambda found: [it for it in found if not test(it)])


BUGS = {
    "liveness": (liveness.Liveness, "would_miss", returning(False)),
    "liveness after a return": (liveness.Liveness, "_after_return", returning([])),
    "a callee's reads": (liveness.Liveness, "_into_callee", returning([])),
    "a callee's writes": (liveness.Liveness, "overwrites", returning(True)),
    "gp of statics": (loads, "_read_got", wrong_for_statics),
    "gp": (gp.GpFinder, "at", changing(lambda gp: gp - 8)),
    "a branch into a function": (flow.Flow, "ways_in", returning([])),
    "a label in data": (flow.Flow, "labels", returning([])),
    "a conditional's target": (flow.Flow, "_run", changing(lambda it: (it[0], it[1][:1]))),
    "a switch's last case": (
        marks.Marks,
        "_agrees_with_gp",
        lambda _: lambda _, entry, label: not entry % 8,
    ),
    "code that is not reached": (flow.Flow, "is_padding", returning(True)),
    "a stack slot": (escapes.Uses, "_access", overlooking_spills),
    "a global register": (flow.Flow, "global_registers", lambda _: set()),
    "paths that meet": (values.Values, "_merge", returning(False)),
    "an offset": (
        values.Value,
        "plus",
        lambda real: lambda self, distance: real(self, distance & ~8),
    ),
    "a stored address": (escapes.Uses, "_escape", ignoring(escapes.STORED)),
    "a passed address": (escapes.Uses, "_escape", ignoring(escapes.PASSED)),
    "a returned address": (escapes.Uses, "_escape", ignoring(escapes.RETURNED)),
    "a compared address": (escapes.Uses, "_escape", ignoring(escapes.COMPARED)),
    "a selected address": (escapes.Uses, "_result", first_choice_only),
    "an address in data": (
        mentions.Mentions,
        "of",
        without(lambda it: it.is_in_data and it.kind == 2),
    ),
    "an address in host code": (mentions.Mentions, "of", without(lambda it: it.is_in_host_code)),
    "extents": (extents.Extents, "around", changing(lambda block: block and block[:16])),
    "a GOT entry": (marks.Marks, "gp_at", changing(lambda gp: gp + 8)),
    "a call's callee": (direct_call, "_arrival", changing(lambda it: it._replace(has_callee=True))),
    "direct call": (direct_call, "_direct", changing(lambda words: words and shifted(words))),
    "immediate": (immediate, "as_constant", changing(lambda value: value and value + 8)),
    "slot": (got_slot, "_emit", changing(shifted)),
    "constant": (constants, "_emit", changing(shifted)),
    "a block's leaks": (tables, "_add_leak", returning(None)),
    "table": (tables, "_emit", changing(shifted)),
    "table's contents": (tables, "_contents", changing(lambda data: data[::-1])),
    "layout": (pipeline, "make_plan", changing(lambda it: it._replace(table=it.table[8:]))),
}


@pytest.fixture(scope="module")
def sound(linked):
    return patch(linked, relax=True, tables=True)


def test_without_a_bug_every_pass_has_work_and_nothing_is_dropped(sound):
    assert set(sound.plan.made_by.values()) == {"direct", "immediate", "slot", "constant", "table"}
    assert sound.warnings == []


@pytest.mark.parametrize("name", BUGS)
def test_a_bug_is_caught(linked, sound, monkeypatch, name):
    owner, attribute, break_it = BUGS[name]
    monkeypatch.setattr(owner, attribute, break_it(vars(owner)[attribute]), raising=False)
    try:
        done = patch(linked, relax=True, tables=True)
    except SwlinkError as error:
        assert "failed its check" in str(error)
    else:
        (warning,) = (it for it in done.warnings if "dropped as unproved" in it)
        assert "\n" not in warning
        # What is left is no more than the sound analysis would do. A slot is always right.
        left = {it for it in done.plan.made_by.items() if it[1] != "slot"}
        assert left <= sound.plan.made_by.items()
