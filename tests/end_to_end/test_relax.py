import pytest

from tests.support.assembly import (
    ENTER,
    GP_PAIR,
    LEAVE,
    assemble,
    call,
    function,
    got_filler,
    kernel,
    restore_gp,
)
from tests.support.oracle import Binary

RETURN = "ret $31, ($26), 1"
PAIR = GP_PAIR.format(100)
# Returns 55, but only under the right gp.
VIA_GP = "ldih $1, datum($29) !gprelhigh; ldl $0, datum($1) !gprellow;"
DATUM = ".data; datum: .quad 55"
STORE = "stl $0, 0($9)"
LOAD = "ldl $27, callee($29) !literal!1;"
CALL = "call $26, ($27), callee !lituse_jsr!1;"

# The callee's body, and whether a branch to it is sound.
CALLEES = {
    "leaf": ("ldi $0, 5($31);" + RETURN, True),
    "gp pair": (PAIR + VIA_GP + RETURN, True),
    "gp of the caller": (VIA_GP + RETURN, True),
    "$27 as a scratch register": (PAIR + "ldi $27, 4($31); addl $27, $27, $0;" + RETURN, True),
    "floating-point 27": (f"fcpys $f31, $f31, $f27; faddd $f27, $f27, $f0; {VIA_GP}{RETURN}", True),
    "split pair": (PAIR.replace("\nldi ", "\nldi $2, 1($31)\nldi ") + VIA_GP + RETURN, False),
    "late pair": (
        "nop;" + PAIR.replace("ldi $29, 0", "ldi $29, 4") + VIA_GP + RETURN,
        False,
    ),
    "$27 read after the pair": (PAIR + "ldw $0, 0($27); srl $0, 21, $0;" + RETURN, False),
    "$27 read on one path": (PAIR + f"bne $16, 1f; {RETURN}; 1: ldw $0, 8($27); {RETURN}", False),
    "$27 read by a helper": (f"br $31, 1f; {RETURN}; 1: ldw $0, 0($27); {RETURN}", False),
    "$27 read after floating-point 27": (
        f"fcpys $f31, $f31, $f27; ldw $0, 0($27); {RETURN}",
        False,
    ),
    "$27 read by an indirect callee": (
        f"br $1, 1f; 1: ldi $1, 12($1); call $23, ($1), 0; {RETURN};"
        "ldw $0, 0($27); ret $31, ($23), 1",
        False,
    ),
    "$27 read past the function's end": (
        f"br $31, 2f; 1: ret $31, ($1), 1; 2: bsr $1, 1b; .size callee, .-callee;"
        f".type next, @function; next: ldw $0, 0($27); {RETURN}; .size next, .-next",
        False,
    ),
    "$27 read after a switch": (
        f"br $1, 1f; 1: ldi $1, 8($1); jmp $31, ($1), 0; ldw $0, 0($27); {RETURN}",
        False,
    ),
}
# The kernel's body, and the number of its loads that may go.
CALLERS = {
    "two calls on two paths": (
        f"{LOAD} beq $9, 1f; {CALL}{restore_gp(2)} br $31, 2f; 1: {CALL}{restore_gp(3)} 2: {STORE}",
        1,
    ),
    "two calls in turn": (f"{LOAD}{CALL}{restore_gp(2)}{CALL}{restore_gp(3)}{STORE}", 0),
    "gp lost between two calls": (f"{LOAD}{CALL} ldi $29, 0($31);{CALL}{STORE}", 0),
    "gp lost before the call": (f"{LOAD} ldi $29, 0($31);{CALL}{STORE}", 0),
    "gp moved before the call": (f"{LOAD} addl $29, 64, $29;{CALL}{STORE}", 0),
    "a copy of gp": (
        f"bis $29, $29, $2; ldi $29, 0($31); ldl $27, callee($2) !literal!1;{CALL}{STORE}",
        0,
    ),
    "the address is used too": (f"{LOAD} ldw $2, 8($27); stl $2, 8($9);{CALL}{STORE}", 0),
    "the address is read on the way out": (
        f"{LOAD} bne $9, 1f;{CALL} br $31, 2f; 1: ldw $0, 8($27); 2: {STORE}",
        0,
    ),
    "a switch joins": (
        "ldl $27, other($29) !literal; br $1, 1f; 1: ldi $1, 16($1); jmp $31, ($1), 0;"
        f"{LOAD} br $31, 2f; nop; 2: {CALL}{STORE}",
        0,
    ),
    "another path joins": (
        f"ldl $27, other($29) !literal; bne $9, 1f; {LOAD} 1: {CALL}{STORE}",
        0,
    ),
}


def relaxed(space, *line):
    space.check("host.o", *line, options=["--relax", "--strict"])
    return space.report()["patched"]


@pytest.mark.parametrize("name", CALLEES)
def test_callees(space, objects, name):
    body, is_sound = CALLEES[name]
    slave = assemble(space, kernel(call("callee", 1) + STORE), function("callee", body), DATUM)
    assert relaxed(space, slave) == {"direct": is_sound, "slot": not is_sound, "constant": 0}


@pytest.mark.parametrize("name", CALLERS)
def test_callers(space, objects, name):
    body, direct = CALLERS[name]
    other = function("other", "ldi $0, 66($31);" + RETURN)
    slave = assemble(space, kernel(body), function("callee", PAIR + VIA_GP + RETURN), other, DATUM)
    assert relaxed(space, slave)["direct"] == direct


def test_a_tail_call(space, objects):
    tail = function("tail", f"{GP_PAIR.format(9)}{LOAD} jmp $31, ($27), callee !lituse_jsr!1")
    callee = function("callee", PAIR + VIA_GP + RETURN)
    slave = assemble(space, kernel(call("tail", 5) + STORE), tail, callee, DATUM)
    assert relaxed(space, slave)["direct"] == 2
    assert space.execute().startswith("55 ")


def test_st_other_is_not_believed(space, objects):
    """The callee is marked as not needing $27, and an empty function shares its address."""
    marked = ".globl {0}; .ent {0}; {0}: .frame $30, 0, $26; .prologue 0; {1}; .end {0}"
    parts = [marked.format("empty", ""), marked.format("callee", "ldw $0, 0($27);" + RETURN)]
    slave = assemble(space, kernel(call("callee", 1) + call("empty", 3) + STORE), *parts)
    assert relaxed(space, slave) == {"direct": 0, "slot": 2, "constant": 0}
    binary = Binary(space / "app")
    assert binary.data[binary.symbol_offset("slave_callee") + 5] == 0x80


def test_a_weak_undefined_callee_stays_a_call(space, objects):
    body = (
        f"ldl $1, callee($29) !literal; beq $1, 1f; {call('callee', 1)} 1: ldi $0, 3($31);{STORE}"
    )
    slave = assemble(space, ".weak callee", kernel(body))
    assert relaxed(space, slave) == {"direct": 0, "slot": 0, "constant": 2}


def test_a_callee_under_another_gp_keeps_its_slot(space, objects):
    many = "".join(f"ldl $1, datum+{8 * n}($29) !literal;" for n in range(8))
    callee = function("callee", PAIR + VIA_GP + RETURN + ";" + many)
    far = assemble(space, callee, function("leaf", RETURN), DATUM, name="far.s")
    near = assemble(space, kernel(call("slave_callee", 1) + STORE + ";" + call("slave_leaf", 3)))
    assert relaxed(space, near, got_filler(space, "filler"), far)["direct"] == 1
    assert space.execute().startswith("55 ")


def test_a_callee_out_of_range_or_in_host_code_keeps_its_slot(space, objects):
    host = space.host("long on_host(void) { return 1; }", "extra.c")
    body = call("on_host", 3) + call("callee", 1) + STORE
    slave = assemble(
        space, kernel(body), ".skip 0x400000", function("callee", VIA_GP + RETURN), DATUM
    )
    assert "calls host code" in space.check("host.o", slave, host, options=["--relax"]).stderr
    assert space.report()["patched"] == {"direct": 0, "slot": 2, "constant": 0}


def test_a_later_branch_is_no_use_of_a_load(space, objects):
    """Its relocation comes next but for the call's, and names the same section symbol."""
    callees = [
        function(it, f"ldi $0, 5($31); {RETURN}", exported=False) for it in ("callee", "rare")
    ]
    body = f"{PAIR} beq $9, 1f; {LOAD} jmp $31, ($27), callee !lituse_jsr!1; 1: br $31, rare"
    parts = function("tail", body), kernel(call("tail", 5) + STORE)
    slave = assemble(space, *callees, '.section .text.other,"ax"', *parts)
    assert relaxed(space, slave)["direct"] == 2


def test_recursion(space, objects):
    body = f"{PAIR}{ENTER} ldi $0, 0($31); beq $9, 1f; ldi $16, -1($9);{call('callee', 5)}"
    body += f"addl $0, $9, $0; 1: {LEAVE}"
    slave = assemble(
        space, kernel("ldi $16, 4($31);" + call("callee", 1) + STORE), function("callee", body)
    )
    assert relaxed(space, slave)["direct"] == 2
    assert space.execute().startswith("10 ")


def test_a_static_entry_point_after_a_gp_pair(space, objects):
    outer = function("outer", f"{PAIR} callee: {VIA_GP}{RETURN}")
    slave = assemble(space, kernel(call("callee", 1) + STORE), outer, DATUM)
    assert relaxed(space, slave)["direct"] == 1


def test_a_direct_call_is_no_evidence_of_a_shared_gp(space, objects):
    """`stray` has no gp pair, and once relaxed it branches straight into another GOT's object."""
    loads = "".join(f"ldl $1, decoy{n}($29) !literal;" for n in range(12))
    decoys = ".data;" + "".join(f"decoy{n}: .quad {1000 + n};" for n in range(12))
    leaf = function("slave_leaf", f"{RETURN}; {loads} ldl $1, shared($29) !literal")
    far = assemble(space, leaf, decoys, name="far.s")
    body = f"{ENTER} ldl $9, datum($29) !literal; ldl $27, slave_leaf($29) !literal!5;"
    stray = function("stray", f"{body} call $26, ($27), 0 !lituse_jsr!5; ldl $0, 0($9); {LEAVE}")
    near = assemble(space, kernel(call("stray", 1) + STORE), stray, DATUM)
    space.link_for_patch("host.o", near, got_filler(space, "filler"), far)
    for options in (["--relax", "--ldm-budget", "0"], []):
        space.swlink("patch", *options, "app")
        space.swlink("verify", "app")
        assert space.execute().startswith("55 ")
