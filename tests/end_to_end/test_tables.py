"""--tables: each trap and each escape, in a program whose output would show a wrong move."""

import re

import pytest

from swlink.elf.record import read_record
from tests.support.assembly import assemble, function, kernel
from tests.support.inprocess import open_elf
from tests.support.trace import trace

RETURN = "ret $31, ($26), 1"
TABLES = ["--relax", "--tables"]
DATA = """.section .rodata; .align 5
before: .quad 10, 11, 12, 13
.type table, @object; .size table, 32; table: .quad 20, 21, 22, 23
after: .quad 30, 31, 32, 33
.data; .align 3; pointer: .quad table"""


def address(register, symbol="table"):
    high = f"ldih ${register}, {symbol}($29) !gprelhigh;"
    return f"{high} ldi ${register}, {symbol}(${register}) !gprellow;"


# $3 = 8 in a way that cannot be known; $4 = the table's address, from data; a read of table[1].
SETUP = "ldl $3, 0($9); addl $3, 8, $3; ldl $4, pointer($29) !literal; ldl $4, 0($4);"
READ = "addl $1, $3, $2; ldl $2, 0($2); stl $2, 8($9);"
DIFFERENCE = "subl $0, $4, $0;"
HELPERS = [
    function("ignores", f"ldi $0, 0($31); {RETURN}"),
    function("subtracts", f"subl $16, $4, $0; {RETURN}"),
    function("seventh", f"ldl $0, 0($30); {DIFFERENCE} {RETURN}"),
    function("peeks", f"ldl $0, 0($16); {DIFFERENCE} {RETURN}"),
    function("returns", f"{address(1)} {READ} bis $1, $1, $0; {RETURN}"),
]
PUSH, POP = "ldi $30, -16($30); stl $1, 0($30); ldi $1, 0($31);", "ldi $30, 16($30);"
# What the kernel does with the address in $1; the result in $0; why the table must stay.
CASES = {
    "spilled": (f"{PUSH} ldl $1, 0($30); {POP} ldl $0, 16($1)", 22, "stored"),
    "an argument that is not read": ("bis $1, $1, $16; bsr $26, ignores", 0, None),
    "a difference within it": ("addl $1, $3, $2; subl $2, $1, $0", 8, None),
    "a loop to its end": (
        f"{address(5, 'after')} ldi $0, 0($31); 1: ldl $2, 0($1); addl $0, $2, $0;"
        "ldi $1, 8($1); cmpeq $1, $5, $2; beq $2, 1b",
        86,
        None,
    ),
    "an index before its symbol": ("subl $1, $3, $2; ldl $0, -8($2)", 12, None),
    "an index past its symbol": ("s8addq $3, $1, $2; ldl $0, -8($2)", 33, None),
    "an unaligned load": ("addl $1, $3, $2; ldq_u $0, 7($2)", 21, None),
    "stored": (f"stl $1, 16($9); ldl $0, 16($9); stl $31, 16($9); {DIFFERENCE}", 0, "stored"),
    "stored in a frame that is shown": (
        f"{PUSH} bis $30, $30, $16; bsr $26, peeks; {POP}",
        0,
        "stored",
    ),
    "a seventh argument": (f"{PUSH} bsr $26, seventh; {POP}", 0, "stored"),
    "passed": ("bis $1, $1, $16; bsr $26, subtracts", 0, "passed"),
    "returned": (f"ldi $1, 0($31); bsr $26, returns; {DIFFERENCE}", 0, "returned"),
    "compared": ("cmpeq $1, $4, $0", 1, "compared"),
    "subtracted": ("subl $4, $1, $0", 0, "compared"),
    "masked": ("srl $1, 32, $0; cmpult $31, $0, $0", 1, "masked"),
    "one of two is compared": ("cmoveq $3, $4, $1; cmpeq $1, $4, $0", 1, "compared"),
}


def linked(space, body, *parts, options=TABLES):
    slave = assemble(space, kernel(f"{SETUP}{body}; stl $0, 0($9)"), *parts)
    space.link("host.o", slave, options=options)
    space.swlink("verify", "app")
    return [int(number) for number in space.execute().split()[:2]]


@pytest.mark.parametrize("name", CASES)
def test_uses_of_an_address(space, objects, name):
    body, result, cause = CASES[name]
    data = DATA if cause else DATA.replace(".quad table", ".quad 0")
    helpers = HELPERS if "returns" in body else HELPERS[:-1]
    assert linked(space, address(1) + READ + body, *helpers, data) == [result, 21]
    (table,) = space.report()["tables"]
    if cause:
        assert cause in table["reason"] and table["place"]
    else:
        assert (table["moved"], table["bytes"], trace(space).main_memory_loads) == (True, 96, 0)


@pytest.mark.parametrize("skew", [8, 16])
def test_an_address_from_the_got_keeps_its_place_modulo_32(space, objects, skew):
    data = ".section .rodata; .align 3; table: .quad 20, 21; .data; pointer: .quad 0"
    padding = assemble(space, f".section .rodata; .skip {skew}", name="padding.s")
    body = f"{SETUP} ldl $1, table($29) !literal; {READ}"
    space.check("host.o", padding, assemble(space, kernel(body), data), options=TABLES)
    (copy,) = read_record(open_elf(space.read("app"))).blocks
    assert copy.address % 32 == copy.ldm_address % 32
    assert trace(space).main_memory_loads == 0


def test_equal_constants_share_their_bytes(space, objects):
    data = ".section .rodata; .align 3; a: .quad 5; .skip 4000; b: .quad 5; .data; pointer: .quad 0"
    loads = "ldih $1, a($29) !gprelhigh; ldl $0, a($1) !gprellow;"
    loads += address(1, "b") + "ldl $1, 0($1); addl $0, $1, $0"
    assert linked(space, loads, data)[0] == 10
    assert (space.report()["table_bytes"], trace(space).main_memory_loads) == (16, 0)


@pytest.mark.parametrize(
    ("body", "result"),
    [
        ("ldih $1, table($29) !gprelhigh; addl $1, $3, $1; ldl $0, table($1) !gprellow", 21),
        (f"{address(1)} beq $3, 1f; ldi $1, 16($1); 1: ldl $0, 0($1)", 22),
        (
            f"{address(1)} br $31, 1f; 2: ldi $1, 8($4); br $31, 3f;"
            "1: bne $3, 2b; 3: ldl $0, 0($1)",
            21,
        ),
        ("ldi $1, 24($4); bsr $26, inside", 23),
        ("ldi $1, 24($4); bsr $26, intruder", 23),
    ],
    ids=["index on the high half", "two paths", "another base", "entered", "branched into"],
)
def test_a_load_whose_address_is_not_fixed(space, objects, body, result):
    owner = function("owner", f"{address(1)} inside: ldl $0, 0($1); {RETURN}")
    intruder = function("intruder", "br $31, inside")
    assert linked(space, "bsr $26, owner;" + body, owner, intruder, DATA)[0] == result


def test_read_only_is_decided_by_the_section(space):
    table = "extern const long table[4];"
    host = f"""#include <tuple_spawn.hpp>
    {table} long seed = 40; const long table[4] = {{seed, seed + 2}};
    void slave_k(int, long *);
    int main() {{ long r; athread_init(); athread_spawn_tupled(slave_k, 1, &r); athread_join();
      std::printf("%ld", r); }}"""
    slave = table + "void k(int i, long *r) { *r = table[i] + table[0]; }"
    space.link(space.host(host), space.slave(slave), options=TABLES)
    assert space.execute() == "82" and space.report()["tables"] == []


@pytest.mark.parametrize("order", [1, -1])
def test_a_string_that_ld_merged_with_another_objects(space, objects, order):
    digits = 'L"0123456789abcdef"'
    other = space.slave(f"long digit(long n) {{ return {digits}[n]; }}", "other.cpp")
    source = f"""extern long shared; long own(long n) {{ return L"of its own"[n]; }}
    void kernel(void *out) {{ *(long *)out = {digits}[shared]; }}"""
    space.link("host.o", *[other, space.slave(source)][::order], options=TABLES)
    assert space.execute().startswith("55 ") and trace(space).main_memory_loads == 0


def test_a_symbol_of_the_linkers_spans_its_output_section(space, objects):
    entry = (
        '__attribute__((section("registry"), used)) static const long entry[4] = {{1, 2, 3, {}}};'
    )
    parts = [space.slave(entry.format(n), f"part{n}.c") for n in (4, 8)]
    source = """extern long shared; extern const long __start_registry[];
    void kernel(void *out) { *(long *)out = __start_registry[shared]; }"""
    space.link("host.o", *parts, space.slave(source), options=TABLES)
    assert space.execute().startswith("8 ") and trace(space).main_memory_loads == 0


SWITCHING = """
extern long shared;
static const long squares[400] = {0, 1, 4, 9, 16, 25, 36, 49};
__attribute__((noinline)) long pick(long n) {
  switch (n) { case 0: return shared; case 1: return n * shared; case 2: return shared - 9;
    case 3: return shared << 3; case 4: return ~shared; case 7: return shared ^ 77; }
  return 5;
}
__attribute__((noinline)) long square(long n) { return squares[n]; }
void kernel(void *out) {
  for (long n = 0; n <= shared; ++n) ((long *)out)[n] = pick(n) + square(n);
}
static const long unused[400] = {1};
long never(long n) { return unused[n]; }
"""


@pytest.fixture
def line(space, objects):
    return [
        "host.o",
        space.slave(SWITCHING, flags=["-O2", "-ffunction-sections", "-fdata-sections"]),
    ]


def moved(space):
    return sorted(name for it in space.report()["tables"] if it["moved"] for name in it["readers"])


def test_jump_tables_move_and_unreached_data_stays(space, line):
    done = space.check(*line, options=TABLES)
    assert "2 tables and 0 constant loads moved" in done.stderr
    assert moved(space) == ["slave__Z4pickl", "slave__Z6squarel"]
    assert trace(space).main_memory_loads == 0
    assert re.search(
        r"3200  unused, read by never.*no kernel", space.swlink("report", "app").stdout
    )


def test_it_is_opt_in_and_the_report_says_what_it_would_do(space, line):
    space.link(*line)
    promise = space.report()["with_tables"]
    assert f"table of {promise['table_bytes']} bytes" in space.swlink("report", "app").stdout
    assert moved(space) == []
    space.link(*line, options=["--tables"])
    assert space.report()["table_bytes"] == promise["table_bytes"]


@pytest.mark.parametrize(
    ("options", "readers"),
    [
        (["--ldm-budget=3250"], ["slave__Z4pickl"]),
        (["--ldm-budget=3250", "--prefer=squares"], ["slave__Z6squarel"]),
        (["--ldm-budget=3250", "--prefer=square"], ["slave__Z6squarel"]),
        (["--ldm-size=3K"], ["slave__Z4pickl"]),
        (["--skip=pick"], ["slave__Z6squarel"]),
        (["--only=pi*"], ["slave__Z4pickl"]),
    ],
)
def test_choosing_what_moves(space, line, options, readers):
    space.check(*line, options=TABLES + options)
    assert moved(space) == readers


@pytest.mark.parametrize(
    ("extra", "cause"),
    [
        ("if (shared < 0) { kernel(out); kernel(out); ++shared; }", "the stack needs"),
        ("ldm_malloc(8);", "ldm_malloc"),
    ],
)
def test_room_is_kept_for_what_cannot_be_counted(space, objects, extra, cause):
    allocator = "__attribute__((noipa)) void *ldm_malloc(long) { return 0; }\n"
    source = allocator + SWITCHING.replace("(void *out) {", "(void *out) {" + extra)
    space.check("host.o", space.slave(source), options=[*TABLES, "--ldm-size=10K"])
    assert moved(space) == []
    assert cause in space.swlink("report", "--tables", "--ldm-size=10K", "app").stdout


def test_patch_says_what_to_reserve_and_unpatch_undoes_it(space, line):
    space.link_for_patch(*line, slots=2)
    advice = space.swlink("patch", *TABLES, "app").stderr
    space.link_for_patch(*line, slots=re.search(r"--slots (\d+)", advice)[1])
    before, expected = space.read("app"), space.execute()
    assert "warning" not in space.swlink("patch", *TABLES, "app").stderr
    assert (space.execute(), trace(space).main_memory_loads) == (expected, 0)
    space.swlink("unpatch", "app")
    assert space.read("app") == before


def test_the_libm_kernel(space):
    line = space.program("libm")
    space.check(*line, options=[*TABLES, "--ldm-budget=16K"])
    plain = trace(space, "unpatched")
    assert trace(space).main_memory_loads <= 0.22 * plain.main_memory_loads
    report = space.report("unpatched")
    listed = sum(plain.read_only[access["address"]] for access in report["accesses"])
    assert listed >= 0.99 * plain.read_only.total()
    assert report["kernels"][0]["stack_at_least"] >= plain.deepest_stack
    space.link(*line, options=["--relax"])
    assert space.report()["table_bytes"] <= 64
