"""DMA mistakes, and the LDM heap."""

import pytest

from tests.support.kernels import HOST, build, compile_both, kernel

HEAD = """__thread_local double tile[64]; __thread_local volatile int reply;
double buffer[64]; volatile int far_reply;
APART void get(void *from, void *to, int bytes, volatile int *done) {
  athread_get(PE_MODE, from, to, bytes, (void *)done, 0, 0, 0); }
"""
RIGHT = "io, tile, 512, &reply"
MISTAKES = {
    "swapped": "tile, io, 512, &reply",
    "LDM end, buffer": "io, buffer, 512, &reply",
    "main-memory end": "stack, tile, 64, &reply",
    "reply": "io, tile, 512, &far_reply",
    "overruns tile": "io, &tile[4], 512, &reply",
    "overruns stack": "io, stack, 512, &reply",
    "30 bytes": "io, tile, 30, &reply",
    "multiple of 4": "io, (char *)tile + 2, 32, &reply",
}
DIRECT = "#define get(a, b, n, r) athread_get(PE_MODE, a, b, n, (void *)r, 0, 0, 0)\n"


def program(arguments, is_direct):
    return f"{HEAD}{DIRECT * is_direct}void go(double *io) {{ double stack[8]; get({arguments}); }}"


@pytest.mark.parametrize("level", ["-O0", "-O2"])
@pytest.mark.parametrize("is_direct", [True, False])
@pytest.mark.parametrize("words", [None, *MISTAKES])
def test_each_mistake_and_the_correct_twin(space, words, is_direct, level):
    build(space, program(MISTAKES.get(words, RIGHT), is_direct), [level, "-g"])
    done = space.swlink("check", "--strict", "app", status=int(bool(words)))
    if words:
        assert words in done.stdout and "slave.c:" in done.stdout
        assert ("called from go" in done.stdout) != is_direct
    else:
        assert "not checked" not in done.stdout


def test_the_link_and_the_report_warn_and_objects_are_enough(space):
    objects = compile_both(
        space, "__thread_local long t[8]; void go(long *io) {\nCRTS_dma_get(io, t, 64); }"
    )
    assert "swapped" in space.swlink("check", *objects, status=1).stdout
    assert "swapped" in space.link(*objects).stderr
    assert "swapped" in space.swlink("report", "app").stdout


@pytest.mark.parametrize("level", ["-O0", "-O2"])
def test_what_depends_on_a_flag_or_on_data_is_no_alarm(space, level):
    text = """__thread_local double tile[64];
    APART void move(int in, void *a, void *b) {
      in ? CRTS_dma_get(a, b, 8) : CRTS_dma_put(a, b, 8); }
    void go(long *io) { move(1, tile, io); move(0, io, tile); CRTS_dma_get(tile, io, io[0]); }"""
    build(space, text, [level, "-g"])
    assert "not checked in full" in space.swlink("check", "--strict", "app").stdout


GUARDS = {
    "(((long)to | bytes) & 3) == 0": "(char *)tile + 2, io, 32, 0",
    "flag == 'g'": "io, tile, 32, 'p'",
    "to == tile": "buffer, io, 32, 0",
    "reply": "io, tile, 32, 0",
    "bytes > 64": "buffer, io, *io & 31, 0",
    "bytes % flag == 0": "tile, io, 30, 4",
}
GUARDED = """APART void fetch(void *to, void *from, int bytes, char flag) {
  if (%s) CRTS_dma_get(to, from, bytes); }
void go(int *io) { fetch(%s); }"""


@pytest.mark.parametrize("level", ["-O0", "-O2"])
@pytest.mark.parametrize("guard", GUARDS)
def test_a_helper_that_guards_its_call_raises_no_alarm(space, guard, level):
    build(space, HEAD + GUARDED % (guard, GUARDS[guard]), [level, "-g"])
    space.swlink("check", "app")


POINTERS = """void *memcpy(void *, const void *, unsigned long);
__thread_local double out[64], *volatile at; __thread_local int is_far;
struct state { double *buffer, history[80]; } saved;
APART void fetch(void *to, void *from, int bytes) { CRTS_dma_get(to, from, bytes); }
APART void refill(void) { if (is_far) CRTS_dma_get(out, at, 512); else memcpy(out, at, 512); }
APART void resume(double *io) { CRTS_dma_get(saved.buffer, io, 512); }
void go(double *io) { %s }"""
RIGHT_BUT_HARD = {
    "a flag that goes with a pointer": "at = tile; is_far = 0; refill();",
    "a length that is tested": "int n = 30, word = 4; if (n % word == 0) CRTS_dma_get(out, io, n);",
    "an address that is tested": "char *to = (char *)out + 2;"
    "if ((unsigned long)to % 4 == 0) CRTS_dma_get(to, io, 8);"
    "if (!(((long)to | (long)buffer) & 3)) CRTS_dma_get(to, buffer, 8);",
    "a switch on a constant": "int order = 1; switch (order) {"
    + "".join(f"case {n}: CRTS_dma_get(out, io, {n} * 256); break;" for n in range(1, 8))
    + "}",
    "a local table of buffers": "double *all[24] = {tile, out, tile, out, [4 ... 23] = tile};"
    "for (int k = 0; k < io[0]; ++k) CRTS_dma_get(all[k], io, 512);",
    "a pointer in a long copy": "struct state s = {tile}; s.history[(int)*io] = 1; saved = s;"
    "resume(io);",
}
# With what is said of each. None of them may count as right.
WRONG_BUT_HARD = {
    "at = tile; fetch(tile, io, 512); if (at == tile) fetch(out, io, 1024);": "not checked",
    "at = tile + 64; fetch(tile, io, 512); for (double *p = tile; p < at; ++p) *p *= 2;"
    "fetch(io, tile, 512);": "swapped",
    "if (*io) { double few[8]; CRTS_dma_get(few, io, 512); *io = few[1]; } else {"
    "double many[64]; CRTS_dma_get(many, io, 512); *io = many[9]; }": "overruns few",
    "CRTS_dma_get(tile, (short *)io + 1, 128);": "not checked",
    "CRTS_dma_put(&buffer[60], tile, 512);": "not checked",
}


@pytest.mark.parametrize("level", ["-O0", "-O2"])
@pytest.mark.parametrize("name", RIGHT_BUT_HARD)
def test_no_alarm_where_the_values_are_hard_to_follow(space, name, level):
    build(space, HEAD + POINTERS % RIGHT_BUT_HARD[name], [level, "-g"])
    space.swlink("check", "--strict", "app")


@pytest.mark.parametrize("level", ["-O0", "-O2"])
@pytest.mark.parametrize("body", WRONG_BUT_HARD)
def test_a_wrong_transfer_never_counts_as_right(space, body, level):
    build(space, HEAD + POINTERS % body, [level, "-g"])
    assert WRONG_BUT_HARD[body] in space.swlink("check", "app", status=None).stdout


def test_a_temporary_may_share_the_place_of_a_smaller_buffer(space):
    text = """extern "C" {\n#include <slave.h>\n}
    struct Tile { double v[64];
      __attribute__((noipa)) double first(double *x) { CRTS_dma_get(v, x, 512); return *v; } };
    extern "C" void go(double *io) {
      { double edge[8]; CRTS_dma_get(edge, io, 64); io[1] = edge[7]; }
      io[0] = Tile().first(io); }"""
    space.link(space.host(HOST % "", "host.c", ["-g"]), space.slave(text, flags=["-O2", "-g"]))
    space.swlink("check", "app")


def test_a_test_of_the_hosts_data_is_no_guard(space):
    build(space, HEAD + GUARDED % ("bytes > 0", "io, tile, *io, 0"))
    assert "swapped" in space.swlink("check", "app", status=1).stdout


def test_without_an_ldm_stack_a_local_buffer_is_in_main_memory(space):
    build(space, program("io, stack, 64, &reply", is_direct=True))
    space.swlink("check", "app")
    assert "LDM end" in space.swlink("check", "--no-ldm-stack", "app", status=1).stdout


GRAB = "APART void *grab(long n) { return ldm_malloc(n * 8); }\nvoid go(long *io) { %s }"
HEAPS = {
    "grab(100); grab(28);": 1024,
    "void *a = grab(100); ldm_free(a, 800); grab(200);": 1600,
    "for (long i = 0; i < io[0]; ++i) ldm_free(grab(16), 128);": 128,
    "for (long i = 0; i < io[0]; ++i) grab(16);": None,
    "grab(io[0]);": None,
    "void *a = grab(100), *volatile p = *io ? a : 0; if (!p) grab(28);": 1024,
    "for (long i = 0; i < io[0]; ++i) { void *p = grab(16); if (p) ldm_free(p, 128); }": 128,
    "void *first = 0; for (long i = 0; i < io[0]; ++i) { void *p = grab(16); "
    "if (!first) first = p; else ldm_free(p, 128); } io[1] = (long)first;": None,
    "long a = (long)grab(8); if (!(a & io[0])) grab(120);": 1024,
    "long n = 1; __sync_lock_test_and_set(&n, 500); grab(*(volatile long *)&n);": None,
}


@pytest.mark.parametrize("level", ["-O0", "-O2"])
@pytest.mark.parametrize("body", HEAPS)
def test_the_heaps_peak(space, body, level):
    build(space, GRAB % body, [level, "-g"])
    found = kernel(space)
    assert found["heap_bytes"] == HEAPS[body]
    assert found["verdict"] == ("fits" if HEAPS[body] else "may fit")


SIZES_FROM_AFAR = {
    "in a byte": """APART void take(unsigned char *n) { ldm_malloc(2L * *n * *n); }
    void go(long *io) { unsigned char n = 200; take(&n); }""",
    "through a pointer that was published": """long *all[4];
    APART void count(long k) { *all[k] = 200; }
    void go(long *io) { long n = 1, *own[4] = {&n, &n}; CRTS_dma_put(all, own, io[0] + 16);
      count(io[1]); ldm_malloc(n * 400); }""",
    "by memcpy through a pointer": """void *memcpy(void *, const void *, unsigned long);
    void *(*volatile copy)(void *, const void *, unsigned long) = memcpy; long wanted = 200;
    void go(long *io) { long n = 1; copy(&n, &wanted, 8); ldm_malloc(n * 400); }""",
    "at a negative index": """APART void put(long *at, long code) {
      at[(signed char)(code & 255)] = 200; }
    void go(long *io) { long n[2] = {1, 1}; put(n + 1, *io + 255); ldm_malloc(*n * 400); }""",
    "from a nested function": """long *slot; APART void grow(void) { *slot = 80000; }
    void go(long *io) { long a = 1, n = 64, z = 2;
      APART void publish(void) { slot = &n; if (a + z == 77) __builtin_abort(); }
      publish(); grow(); long m = n; ldm_free(ldm_malloc(m), m); }""",
    "past a longjmp": """#include <setjmp.h>\nstatic jmp_buf back;
    APART void work(void) { ldm_malloc(40000); longjmp(back, 1); }
    void go(long *io) { if (!setjmp(back)) work(); else ldm_malloc(40000); }""",
    "through a struct by value": """typedef struct { long *n[24]; } Counts;
    APART void count(Counts c, long n) { while (n--) if (c.n[n]) *c.n[n] = 200; }
    void go(long *io) { long n = 1; Counts c = {0}; c.n[20] = &n; count(c, io[0] + 24);
      ldm_malloc(n * 400); }""",
}


@pytest.mark.parametrize("level", ["-O0", "-O2"])
@pytest.mark.parametrize("name", SIZES_FROM_AFAR)
def test_80000_bytes_never_fit(space, name, level):
    build(space, SIZES_FROM_AFAR[name], [level, "-mbwx", "-g"])
    assert kernel(space)["heap_bytes"] in (None, 80000)


def test_a_size_in_a_variable_beside_one_whose_address_is_taken(space):
    text = """void go(long *io) { int bytes = 512; volatile int reply = 0;
    CRTS_dma_iget(ldm_malloc(bytes), io, bytes, &reply); }"""
    build(space, text, ["-O0", "-g"])
    assert kernel(space)["heap_bytes"] == 512


def test_a_transfer_through_a_pointer_is_counted_as_not_checked(space):
    text = (
        "int (*volatile move)() = (int (*)())CRTS_dma_get; void go(long *io) { move(io, io, 8); }"
    )
    build(space, text)
    assert "1 DMA transfer not checked" in space.swlink("check", "app").stdout


def test_a_block_is_still_held_after_a_throw(space):
    text = """extern "C" {\n#include <slave.h>\n}
    __attribute__((noipa)) void work(long n) {
      void *p = ldm_malloc(20000); if (n) throw 1; ldm_free(p, 20000); }
    extern "C" void go(long *io) { try { work(*io); } catch (int) { ldm_malloc(20000); } }"""
    space.link(space.host(HOST % "", "host.c"), space.slave(text))
    assert kernel(space)["heap_bytes"] == 40000


def test_the_heap_counts_in_the_verdict_and_can_be_declared(space):
    build(space, GRAB % "grab(9000);")
    space.swlink("check", "app", status=1)
    build(space, GRAB % "grab(io[0]);")
    assert "--heap go=BYTES" in space.swlink("check", "--strict", "app", status=1).stderr
    space.swlink("check", "--strict", "--heap", "go=32K", "app")
    space.swlink("check", "--heap", "go=64K", "app", status=1)


def test_tables_use_what_a_declared_heap_leaves(space):
    text = "static const long w[4] = {1, 4, 9, 2};\n" + GRAB % "grab(io[0]); io[2] = w[io[1]];"
    assert "--heap" in build(space, text, options=["--tables"]).stderr
    assert "1 table" in build(space, text, options=["--tables", "--heap", "go=1K"]).stderr
    space.execute()
    assert "1 table" not in build(space, text, options=["--tables", "--heap", "go=64K"]).stderr
