"""Whether each kernel fits in the LDM."""

import pytest

from tests.support.trace import trace
from tests.support.workspace import TABLE_START

HEADER = "#include <tuple_spawn.hpp>\n"


def framed(name, size, callee=None):
    onward = f"{callee}(out);" if callee else ""
    return f"""__attribute__((noipa)) void {name}(void *out) {{
      volatile char frame[{size}]; frame[0] = 1; {onward} *(long *)out += frame[0]; }}\n"""


def ldm_data(space, size):
    return space.slave(f'char tile[{size}] __attribute__((section(".ldm"))) = {{1}};', "tile.c")


def only_kernel(space):
    (kernel,) = space.report()["kernels"]
    return kernel


@pytest.mark.parametrize("level", ["-O0", "-O2"])
@pytest.mark.parametrize("size", [1024, 40_000])
def test_the_bound_is_tight_on_a_chain(space, objects, level, size):
    source = (
        framed("inner", size) + framed("middle", 200, "inner") + framed("kernel", size, "middle")
    )
    space.link("host.o", space.slave(source, flags=[level]), options=["--relax"])
    kernel = only_kernel(space)
    assert 0 <= kernel["stack_bytes"] - trace(space).deepest_stack <= 64
    assert kernel["chain"] == ["slave__Z6kernelPv", "slave__Z6middlePv", "slave__Z5innerPv"]


@pytest.mark.parametrize(
    "body",
    [
        "deep(out);",
        "*(long *)out = 1000 / shared;",
        "void (*volatile to[])(void *) = {shallow, deep}; to[shared & 1](out); ++shared;",
        "struct S { virtual void f(void *p) { deep(p); ++shared; } } s;"
        "S *volatile p = &s; p->f(out);",
    ],
    ids=["tail call", "division", "pointer", "virtual"],
)
def test_other_calls_are_bounded(space, objects, body):
    callees = "extern long shared;" + framed("shallow", 16) + framed("deep", 900)
    space.link("host.o", space.slave(f"{callees} void kernel(void *out) {{ {body} }}"))
    assert 0 <= only_kernel(space)["stack_bytes"] - trace(space).deepest_stack <= 64


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("if (--shared) kernel(out); ++*(long *)out;", "recursion"),
        ("use(__builtin_alloca(shared)); ++shared;", "alloca"),
        ('asm volatile("ldq $30, 0(%0)" : : "r"(out)); use(out); ++shared;', "not understood"),
    ],
    ids=["recursion", "alloca", "another stack"],
)
def test_no_bound_is_claimed(space, objects, body, cause):
    source = f"extern long shared; {framed('use', 500)} void kernel(void *out) {{ {body} }}"
    space.link("host.o", space.slave(source, flags=["-O2", "-g"]))
    kernel = only_kernel(space)
    assert kernel["stack_bytes"] is None and kernel["stack_at_least"] > 0
    assert cause in kernel["unbounded"] and "slave.cpp:" in kernel["unbounded"]
    assert "at least" in space.swlink("report", "app").stdout


@pytest.mark.parametrize("macro", ["", "ATHREAD_VISIBLE(k);"], ids=["generated", "visible"])
def test_a_typed_launch_counts_its_proxy_and_pack(space, macro):
    shared = HEADER + "struct Big { long x[500]; };"
    host = """void slave_k(const Big &, long *); int main() { static long n; athread_init();
      athread_spawn_tupled(slave_k, Big(), &n); athread_join(); }"""
    slave = framed("use", 300) + "void k(const Big &big, long *n) { use(n); *n += big.x[9]; }"
    space.link(space.host(shared + host), space.slave(shared + slave + macro))
    kernel = only_kernel(space)
    assert kernel["function"] == "slave__Z1kRK3BigPl" and len(kernel["chain"]) == 3
    assert 0 <= kernel["stack_bytes"] - trace(space).deepest_stack <= 64


def test_a_function_that_the_host_hands_to_a_kernel(space):
    host = """void slave_inner(void *), slave_outer(void *, void (*)(void *));
    int main() { static long n; athread_init();
      athread_spawn_tupled(slave_outer, &n, slave_inner); athread_join();
      athread_spawn_tupled(slave_inner, &n); athread_join(); }"""
    slave = framed("inner", 900) + "void outer(void *n, void (*f)(void *)) { f(n); f(n); }"
    space.link(space.host(HEADER + host), space.slave(slave))
    stacks = {it["demangled"][:5]: it["stack_bytes"] for it in space.report()["kernels"]}
    assert 0 <= stacks["outer"] - trace(space).deepest_stack <= 64


def test_a_function_without_a_symbol_goes_by_its_address(space, objects):
    source = "void before() {} static " + framed("own", 900) + framed("kernel", 8, "own")
    space.link("host.o", space.slave(source), "-Wl,-x")
    assert only_kernel(space)["chain"][1].startswith("0x4ff")


def test_a_stack_that_would_overwrite_the_data(space, objects):
    line = ["host.o", space.slave(framed("kernel", 33_000)), ldm_data(space, 40_000)]
    warning, _summary = space.link(*line).stderr.splitlines()
    assert warning.startswith("app: warning: kernel kernel(void*) does not fit")
    assert "kernel(void*) 330" in warning and "bsub -b" in warning
    assert "DOES NOT FIT" in space.swlink("report", "app").stdout
    assert "does not fit" in space.swlink("check", "app", status=1).stdout
    space.swlink("check", "--no-ldm-stack", "app")
    assert "warning" not in space.link(*line, options=["--no-ldm-stack", "--strict"]).stderr
    assert "does not fit" in space.link(*line, options=["--no-patch"]).stderr
    space.link(*line, options=["--strict"], status=1)


def test_the_table_shrinks_for_the_stack(space, objects):
    space.link(*objects)
    size = f"--ldm-size={TABLE_START + 16 + only_kernel(space)['stack_bytes'] + 512}"
    done = space.check(*objects, options=[size])
    assert "the stack needs the rest of the LDM), 16 LDM" in done.stderr
    assert "warning" not in done.stderr
    assert only_kernel(space)["verdict"] == "fits"
    assert "0 left" in space.link(*objects, options=[size, "--ldm-budget=64"]).stderr
    assert only_kernel(space)["verdict"] == "may fit"


@pytest.mark.parametrize("loads", [False, True])
def test_strict_refuses_too_much_static_data(space, objects, loads):
    slave = "slave.o" if loads else space.slave(framed("kernel", 8))
    done = space.link("host.o", slave, ldm_data(space, 72_000), options=["--strict"], status=1)
    assert "tile (72000 bytes)" in done.stderr


def test_every_kind_of_ldm_section_counts(space):
    sizes = {".tdata_kernel_demo": 32768, ".tdata_local": 8, ".ldm_fix": 16, ".ldm": 32}
    sizes.update({".ldm_reuse_a": 64, ".ldm_reuse_b": 128, ".ldm_share": 1000})
    source = "".join(f'.section {name},"aw"\n.skip {size}\n' for name, size in sizes.items())
    report = space.report(space.host(source, "data.s"))
    assert (report["ldm"]["used"], report["ldm_shared"]) == (32768 + 8 + 16 + 32 + 128, 1000)


def test_an_sw5cc_link_gets_a_report_and_no_advice_to_relink(space, objects):
    tile = space.host('.section .tdata_local,"awT"\n.skip 4096\n', "tile.s", ["-Wa,--noexecstack"])
    alias = "-Wl,--defsym=_Z12slave_kernelPv=slave__Z6kernelPv"
    space.run("sw5cc", *objects, tile, alias, "-o", "app")
    refusal, report = space.swlink("patch", "app", status=1), space.swlink("report", "app").stdout
    assert "cannot be patched" in refusal.stderr and "GOT loads" not in report
    assert "-Wl,-q" not in refusal.stderr + report
    assert 0 <= only_kernel(space)["stack_bytes"] - trace(space).deepest_stack <= 64


def test_a_dynamic_program_without_slave_code(space):
    space.run("sw5g++", "-mdynamic", space.host("int main() {}"), "-o", "app")
    assert "no slave code" in space.swlink("patch", "app").stderr
