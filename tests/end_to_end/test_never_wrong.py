"""Kinds of legal code that tempt an analysis to take what it did not see as absent."""

import pytest

from tests.soundness.idioms import LEVELS
from tests.soundness.trial import HOST, prepare, try_program
from tests.support.reencode import to_sunway
from tests.support.trace import trace
from tests.support.workspace import Workspace

HEAD = """#include <setjmp.h>
#define APART __attribute__((noipa))
#define DEEP(bytes) volatile char room[bytes]; room[0] = 1; o[9] = room[0]
static const long row[8] = {9, 8, 7, 6, 5, 4, 3, 2};
static const long near[2] = {10, 20}, far[2] = {30, 40};
APART void shallow(long *o) { o[10] = 1; }
"""
LIVE = range(23)
CASES = "".join(
    f"case {n}: {'pick = far;' * (n == 1)}"
    + "".join(f"v{v} += v{(v + n + 1) % 23} ^ {n};" for v in LIVE[n % 3 :: 3])
    + "break;"
    for n in range(8)
)
APART_SECTIONS = ["-ffunction-sections", "-fdata-sections", "-fno-toplevel-reorder"]
PROGRAMS = {
    "the end of a table less a pointer": """
    APART long left(const long *at, long *o) { return o[(row + 8) - at]; }
    void go(long *o) { o[8] = left(row + 6, o); }""",
    "the same with a pointer from data": """const long *volatile at = row + 6;
    void go(long *o) { o[8] = o[(row + 8) - at]; }""",
    "a switch with many live values": f"""void go(long *o) {{ const long *pick = near;
    {"".join(f"long v{v} = o[{v % 8}] + {v};" for v in LIVE)}
    for (long i = 0; i < o[2]; ++i) switch (o[i]) {{ {CASES} }}
    o[8] = {"^".join(f"v{v}" for v in LIVE)}; o[9] = pick[0]; }}""",
    "a goto by the distances of labels": """void go(long *o) { const long *at = row;
    static const int from_one[] = {&&one - &&one, &&two - &&one, &&three - &&one};
    goto *(&&one + from_one[o[1]]);
    one: o[8] = 1; goto end; two: at = row + 7; o[9] = 1; goto end; three: o[10] = 2;
    end: o[11] = *at; }""",
    "a slot that a callee writes": """APART void deep(long *o) { DEEP(70000); }
    APART void choose(void (**f)(long *), long n) { if (n) *f = deep; }
    void go(long *o) { void (*f)(long *) = shallow; choose(&f, o[0]); f(o); }""",
    "a slot that an index writes": """APART void deep(long *o) { DEEP(70000); }
    void go(long *o) { void (*f[2])(long *) = {shallow, shallow};
      f[o[1]] = deep; f[1](o); o[8] = 1; }""",
    "a slot that changes after setjmp": """static jmp_buf back;
    APART void leave(void) { longjmp(back, 1); }
    void go(long *o) { const long *volatile at = near;
      if (setjmp(back)) { o[8] = at[1]; return; } at = far; leave(); }""",
    "a table of functions, from its end": """APART void deep(long *o) { DEEP(20000); }
    void (*const first[])(long *) = {shallow, deep}, (*const next[])(long *) = {shallow, shallow};
    void go(long *o) { void (*const *end)(long *) = first + 2; end[-o[1]](o); o[8] = 1; }""",
    "distances from a table's own entries": """extern const int apart[] asm("apart");
    asm(".data; .align 3; one: .quad 11, 22; .section .rodata.apart,\\"a\\"; .align 2;"
        ".globl apart; .size apart, 8; apart: .long one - ., one + 8 - .; .text");
    void go(long *o) { const int *at = apart + o[1]; o[8] = *(long *)((char *)at + *at); }""",
    "a stack that is checked ahead": """__attribute__((optimize("stack-check")))
    void go(long *o) { DEEP(100); shallow(o); o[8] = 1; }""",
    "an argument after the return address": """APART void note(long *o, long a, long b, long c,
      long d, long e, void *caller, const long *what) { o[9] = (long)what; o[10] = !caller; }
    void go(long *o) { o[8] = row[o[0]];
      note(o, 1, 2, 3, 4, 5, __builtin_return_address(0), row); o[11] = 1; }""",
    "a global register that is copied to a local": """register const long *at asm("$9");
    struct saved { const long *at; };
    APART void note(long *o, struct saved *s) { o[9] = (long)s->at; }
    APART void show(long *o) { struct saved s = {at}; note(o, &s); }
    void go(long *o) { struct saved s = {at}; note(o, &s);
      at = row; o[8] = at[o[0]]; show(o); at = s.at; }""",
    "a callback with a name of the runtime": """static void start(long *o) { DEEP(70000); }
    static const struct ops { void (*start)(long *), (*stop)(long *); } solver = {start, shallow};
    const struct ops *current = &solver;
    void go(long *o) { current->start(o); current->stop(o); o[8] = 1; }""",
    "an unknown word between a load and its call": """void (*hook)(long *) = shallow;
    void deep(long *o) { DEEP(70000); }
    void go(long *o) { register long *first asm("$16") = o;
      asm volatile("ldq $27, slave_deep($29) !literal!900; addq/v $17, 220, $17;"
        "jsr $26, ($27), 0 !lituse_jsr!900; ldgp $29, 0($26)" : "+r"(first) :
        : "$0", "$1", "$2", "$3", "$17", "$22", "$23", "$26", "$27", "memory");
      hook(o); o[8] = 1; }""",
    "a function 64 KiB from another": """static void first(long *o) { o[8] = 1; }
    void between(void) { __asm__(".fill 20000,4,0x47ff041f"); }
    static void deep(long *o) { DEEP(70000); }
    APART void both(void (*a)(long *), void (*b)(long *), long *o) { a(o); b(o); }
    void go(long *o) { both(first, deep, o); }""",
    "a table 64 KiB from another": """const char between[70000] = {1};
    static const long last[4] = {1, 2, 3, 4};
    void go(long *o) { o[8] = near[o[1]] + last[o[0]]; o[9] = o[1] ? last[1] : near[1]; }""",
}


@pytest.fixture(scope="module")
def common(tmp_path_factory):
    return prepare(Workspace(tmp_path_factory.mktemp("common")))


@pytest.mark.parametrize("level", LEVELS)
@pytest.mark.parametrize("name", PROGRAMS)
def test_the_run_agrees_with_every_claim_and_with_the_patched_run(space, common, name, level):
    flags = [level, *APART_SECTIONS * ("64 KiB" in name)]
    counts, faults = try_program(
        space, common, space.write("slave.c", HEAD + PROGRAMS[name]), flags
    )
    assert faults == [] and counts["edges"] and not counts["with an edit dropped"]


@pytest.mark.parametrize("level", ["-O1", "-O2"])
@pytest.mark.parametrize(
    ("callee", "body"),
    [
        ("++at;", "at = row; callee(o); o[8] = *at;"),
        ("o[9] = (long)at >> 32;", "at = row; o[8] = at[o[1]]; hook(o); at = 0;"),
        (
            "*(const long **)at = far;",
            "const long *own = near; at = (long *)&own; hook(o); o[8] = *own;",
        ),
        ("o[9] = (long)at >> 32;", "at = row; o[8] = row[o[1]]; hook(o);"),
    ],
    ids=["written", "read", "into the frame", "only read there"],
)
@pytest.mark.parametrize("register", [9, 15])
def test_a_global_register_variable(space, level, callee, body, register):
    slave = f"""register const long *at asm("${register}");\n{HEAD}
    APART void callee(long *o) {{ {callee} }}
    void (*volatile hook)(long *) = callee;
    void go(long *o) {{ const long *volatile old = at; {body} at = old; }}"""
    line = space.host(HOST, "host.c", ["-O0"]), space.slave(slave, "slave.c", [level])
    assert "dropped" not in space.check(*line, options=["--tables"]).stderr


def test_a_table_stays_if_the_host_takes_its_address(space):
    host = HOST.replace(
        "  athread_init", "  extern const long row[]; io[0] = (long)(row + 6); athread_init"
    )
    slave = HEAD + "void go(long *o) { const long *at = (long *)o[0]; o[0] = o[(row + 8) - at]; }"
    slave = slave.replace("static const long row", "const long row")
    space.check(space.host(host, "host.c"), space.slave(slave, "slave.c"), options=["--tables"])
    assert not any(table["moved"] for table in space.report()["tables"])


def bound_of(space, name):
    (kernel,) = (it for it in space.report()["kernels"] if name in it["function"])
    return kernel["stack_bytes"]


@pytest.mark.parametrize("level", ["-O0", "-O2"])
@pytest.mark.parametrize(
    ("on_host", "pointer"),
    [("", "steps[o[1]]"), ("io[20] = (long)slave_deep;", "((void (*)(long *))o[20])")],
    ids=["in a slave table", "handed over"],
)
def test_a_kernel_that_a_pointer_may_hold_too(space, level, on_host, pointer):
    again = "__real_athread_spawn((void *)slave_deep, io); athread_join(); io[20] = 0; for ("
    host = HOST.replace("slave_go(void *)", "slave_go(void *), slave_deep(void *)")
    host = host.replace("athread_init();", on_host + "athread_init();").replace("for (", again)
    table = "void (*const steps[])(long *) = {shallow, deep};" * (not on_host)
    slave = f"""{HEAD} APART void deep(long *o) {{ DEEP(40000); }} {table}
    void go(long *o) {{ DEEP(40000); {pointer}(o); room[0] = 2; }}"""
    space.link(space.host(host, "host.c", [level]), space.slave(slave, "slave.c", [level]))
    assert bound_of(space, "go") >= trace(space).deepest_stack > 80000


def test_a_kernel_that_is_handed_its_own_address_has_no_bound(space):
    host = HOST.replace("athread_init();", "io[20] = (long)slave_go; athread_init();")
    slave = HEAD + "void go(long *o) { if (o[0]--) ((void (*)(long *))o[20])(o); o[20] = 0; }"
    space.link(space.host(host, "host.c"), space.slave(slave, "slave.c"))
    assert bound_of(space, "go") is None


TYPED = """#include <tuple_spawn.hpp>
struct Params { double weights[2000]; }; enum Edge { OPEN, CLOSED };
"""


@pytest.mark.parametrize("level", ["-O0", "-O2"])
@pytest.mark.parametrize("kernel", ["smooth", "smooth<CLOSED>"])
def test_a_proxy_and_its_kernel_add_up_without_a_demangler(space, level, kernel):
    template = "template <Edge> " * ("<" in kernel)
    host = f"""{template} void slave_smooth(Params, double *); void slave_light(int);
    int main() {{ static Params p; static double out; athread_init();
      athread_spawn_tupled(slave_{kernel}, p, &out); athread_join();
      athread_spawn_tupled(slave_light, 1); athread_join(); }}"""
    slave = f"""{template} void smooth(Params p, double *out) {{
      volatile double b[4500]; b[0] = p.weights[1]; *out = b[0]; }} ATHREAD_VISIBLE({kernel});
    void light(int) {{}}"""
    space.link(space.host(TYPED + host, flags=[level]), space.slave(TYPED + slave, flags=[level]))
    deepest = trace(space).deepest_stack
    space.environment["PATH"] = ""
    assert 0 <= bound_of(space, "smooth") - deepest <= 64 and bound_of(space, "light") < 200


def test_a_proxy_that_copies_its_pack_through_a_pointer(space):
    copier = """#include <cstring>
    static void copy(void *to, const void *from, long n) { std::memcpy(to, from, n); }
    void (*volatile copier)(void *, const void *, long) = copy;
    #define SWLINK_COPY_PACK(to, from, bytes) copier(to, from, bytes)\n"""
    host = """void slave_k(Params); int main() { static Params p; athread_init();
      athread_spawn_tupled(slave_k, p); athread_join(); }"""
    slave = "void k(Params p) { volatile double b[900]; b[0] = p.weights[1]; } ATHREAD_VISIBLE(k);"
    space.link(space.host(TYPED + host), space.slave(copier + TYPED + slave))
    assert bound_of(space, "1k") >= trace(space).deepest_stack


def test_a_kernel_that_the_host_hands_over_in_a_handler(space):
    host = """extern "C" {
    #include <athread.h>
    void slave_go(long *), slave_deep(long *); }
    __attribute__((noipa)) void fail() { throw 1; }
    int main() { static long io[16]; athread_init();
      void *k = (void *)slave_deep; asm("" : "+r"(k));
      try { __real_athread_spawn(k, io); athread_join(); fail(); }
      catch (int) {
        io[0] = (long)k; __real_athread_spawn((void *)slave_go, io); athread_join(); } }"""
    slave = """void deep(long *o) { DEEP(20000); } void (*volatile other)(long *) = shallow;
    void go(long *o) { ((void (*)(long *))o[0])(o); other(o); o[8] = 1; }"""
    space.link(space.host(host), space.slave(HEAD + slave, "slave.c"))
    assert bound_of(space, "go") >= trace(space).deepest_stack


def test_kernels_in_a_table_that_has_no_name(space):
    names = [f"k{n}" for n in range(12)]
    each = ", ".join(f"slave_{name}" for name in names)
    host = f"""void {each.replace(",", "(),")}(), __real_athread_spawn(void *, void *);
    int main(int n) {{ void *all[] = {{{each}}}; __real_athread_spawn(all[n], 0); }}"""
    slave = "".join(f"void {name}(long *o) {{ *o = {n}; }}" for n, name in enumerate(names))
    space.link(space.host(host, "host.c", ["-O0"]), space.slave(slave, "slave.c"))
    assert {it["demangled"] for it in space.report()["kernels"]} == set(names)


@pytest.mark.parametrize(
    ("table", "kernel"), [("slave_kernels", "deep"), ("slave__all", "deep"), ("kernels", "start")]
)
def test_no_name_hides_a_kernel(space, table, kernel):
    host = f"""void slave_{kernel}(), __real_athread_spawn(void *, void *);
    void *{table}[] = {{0, slave_{kernel}}};
    int main(int n) {{ __real_athread_spawn({table}[n], 0); }}"""
    slave = f"{HEAD} void {kernel}(long *o) {{ DEEP(70000); }}"
    done = space.link(space.host(host, "host.c"), space.slave(slave, "slave.c"))
    assert f"kernel {kernel} does not fit" in done.stderr


GATHERED = """void *first __attribute__((section("functors"))) = slave_go;
void *tasks[1] __attribute__((section("functors"))) = {slave_deep};
extern void *__start_functors[];"""
BOTH = "void *tasks[] = {slave_go, slave_deep}"


@pytest.mark.parametrize(
    ("tables", "entry"),
    [
        pytest.param(GATHERED, "__start_functors[n]", id="that the linker gathers"),
        pytest.param(BOTH + ", **volatile queue = tasks;", "queue[n]", id="behind a pointer"),
        pytest.param(BOTH + ", **volatile top = tasks + 2;", "top[-n]", id="from its end"),
    ],
)
def test_kernels_in_a_table_that_slave_code_reads_too(space, tables, entry):
    host = f"""void slave_go(), slave_deep(), __real_athread_spawn(void *, void *); {tables}
    int main(int n) {{ __real_athread_spawn({entry}, 0); }}"""
    slave = f"""{HEAD} extern void *tasks[]; void go(long *o) {{ *o = !*tasks; }}
    void deep(long *o) {{ DEEP(70000); }}"""
    done = space.link(space.host(host, "host.c"), space.slave(slave, "slave.c"))
    assert "kernel deep does not fit" in done.stderr


def test_kernels_in_a_table_of_a_link_without_relocations(space):
    host = f"""void slave_go(), slave_deep(), __real_athread_spawn(void *, void *); {BOTH};
    int main(int n) {{ __real_athread_spawn(tasks[n], 0); }}"""
    slave = HEAD + "void go(long *o) {} void deep(long *o) { DEEP(70000); }"
    space.run("sw5gcc", space.host(host, "host.c"), space.slave(slave, "slave.c"), "-o", "app")
    assert "kernel deep does not fit" in space.swlink("check", "app", status=1).stdout


def test_kernels_whose_symbols_are_discarded(space):
    host = """extern void *const all[]; void __real_athread_spawn(void *, void *);
    int main(int n) { __real_athread_spawn(all[n], 0); }"""
    slave = HEAD + "static void deep(long *o) { DEEP(70000); } void *const all[] = {shallow, deep};"
    done = space.link(space.host(host, "host.c"), space.slave(slave, "slave.c"), "-Wl,-x")
    assert "does not fit" in done.stderr


def test_a_function_without_a_symbol_is_no_label_of_its_neighbour(space):
    slave = f"""{HEAD} static void run(long *o) {{ static void *const to[] = {{&&one, &&two}};
      goto *to[o[1]]; one: o[8] = 1; two: o[9] = 2; }}
    static void deep(long *o) {{ DEEP(9000); }}
    void *unused(void) {{ return run; }} void (*steps[])(long *) = {{shallow, deep}};
    void go(long *o) {{ steps[o[1]](o); }}"""
    space.link(space.host(HOST, "host.c"), space.slave(slave, "slave.c", ["-O0"]), "-Wl,-x")
    assert (bound_of(space, "go") or 1 << 20) >= trace(space).deepest_stack > 9000


@pytest.mark.parametrize(("name", "linkage"), [("slave.c", "static"), ("slave.cpp", "")])
def test_the_allowance_for_stdio_is_not_for_the_users_functions(space, name, linkage):
    slave = f"""{linkage} __attribute__((noipa)) int puts(long *o, long n) {{
      volatile char line[n]; line[0] = *o; return line[0]; }}
    void go(long *o) asm("slave_go"); void go(long *o) {{ o[8] = puts(o, o[0] * 25000); }}"""
    line = space.host(HOST, "host.c"), space.slave(slave, name, ["-O2", "-fno-builtin"])
    space.link(*line, options=["--no-patch"])
    space.write("app", bytes(to_sunway(space / "app", "sw26010").data))
    assert bound_of(space, "go") is None
