import re
import textwrap

import pytest

from tests.support.workspace import INCLUDE, ROOT

STRICT = ["-Wall", "-Wextra", "-Wpedantic", "-Werror"]
SHARED = """
#include <tuple_spawn.hpp>
struct Vector { Vector(double x, double y) : x(x), y(y) {} double x, y; };
struct alignas(32) Block { long words[40]; };
extern double result;
"""
HOST = """
#include <cstdio>
double result;
void slave_nothing();
void slave_add(int, double, double *), slave_subtract(int, double, double *);
namespace geometry { int slave_dot(Vector, const Vector &, double &); }
void slave_last(char, Block);
template <class A, class B> void slave_sum(A, B);
__attribute__((noinline)) void launch() { athread_spawn_tupled(slave_add, 1, 4, &result); }
__attribute__((noinline)) void trample() { volatile char junk[999]; for (auto &c : junk) c = 1; }
void finish() { trample(); athread_join(); std::printf("%g ", result); }
int main() {
  athread_init();
  athread_spawn_tupled(slave_nothing); finish();
  launch(); finish();
  athread_spawn_tupled(slave_subtract, 'a', 2.5f, &result); finish();
  athread_spawn_tupled(geometry::slave_dot, {1, 2}, Vector(3, 4), result); finish();
  Block block = {}; block.words[39] = 6;
  athread_spawn_tupled(slave_last, 1, block); block.words[39] = 0; finish();
  athread_spawn_tupled(slave_sum<short, float>, 2, 0.5); finish();
  launch();
  athread_spawn_tupled(slave_add, 200, 200, &result);
  std::printf("refused:%d ", athread_spawn_tupled(slave_add, 100, 100, &result)); finish();
}
"""
SLAVE = """
void nothing() { result = -1; }
void add(int a, double b, double *c) { *c = a + b; }
void subtract(int a, double b, double *c) { *c = a - b; }
namespace geometry {
int dot(Vector a, const Vector &b, double &c) { return c = a.x * b.x + a.y * b.y; }
}
void last(char c, Block block) { result = c + block.words[39]; }
template <class A, class B> void sum(A a, B b) { result = a + b; }
ATHREAD_VISIBLE(nothing); ATHREAD_VISIBLE(add); ATHREAD_VISIBLE(subtract);
ATHREAD_VISIBLE(geometry::dot);
ATHREAD_VISIBLE(last);
ATHREAD_VISIBLE(sum<short, float>);
"""
EXPECTED = "-1 5 94.5 11 7 2.5 refused:1 5 "


def documented(text):
    """The example in the manual that holds this text."""
    blocks = re.findall(r"(?m)(?:^    .*\n)+", (ROOT / "docs/kernels.md").read_text())
    (block,) = (block for block in blocks if text in block)
    return textwrap.dedent(block)


@pytest.mark.parametrize(
    "flags",
    [
        "-std=c++11 -O0",
        "-std=c++14 -O2",
        "-std=c++17 -O3 -DSTAND_IN_PRO",
        "-std=c++20 -O2 -ffunction-sections",
    ],
)
def test_typed_launches(space, flags):
    flags = [*flags.split(), *STRICT]
    host, slave = space.host(SHARED + HOST, flags=flags), space.slave(SHARED + SLAVE, flags=flags)
    done = space.link(
        host, space.archive("libk.a", slave), "-Wl,--gc-sections", options=["--strict"]
    )
    assert space.execute() == EXPECTED
    assert "warning" not in done.stderr


@pytest.mark.parametrize("standard", ["-std=c++11", "-std=c++20"])
def test_types_with_unusual_constructors(space, standard):
    shared = """#include <tuple_spawn.hpp>
    struct Moved { int n; Moved(int n) : n(n) {} Moved(Moved &&) = default; };
    struct Greedy { int n = 3; Greedy() {} template <class T> Greedy(T &) : n(9) {} };
    """
    host = """void slave_k(Moved, const Moved &, Moved &&, Greedy, int *);
    int main() {
      int n; athread_init(); athread_spawn_tupled(slave_k, 1, 2, 4, Greedy(), &n); athread_join();
      __builtin_printf("%d", n);
    }"""
    slave = """void k(Moved a, const Moved &b, Moved &&c, Greedy d, int *n) {
      *n = 1000 * a.n + 100 * b.n + 10 * c.n + d.n;
    }
    ATHREAD_VISIBLE(k);"""
    flags = [standard, *STRICT]
    space.link(space.host(shared + host, flags=flags), space.slave(shared + slave, flags=flags))
    assert space.execute() == "1243"


@pytest.mark.parametrize("form", ["macro", "generated"])
def test_the_documented_dma_copy(space, form):
    space.write("dma_copy.h", documented("// dma_copy.h"))
    host = space.host(
        """#include <tuple_spawn.hpp>
        extern int dma_transfers;
        void slave_add(int, double, double *);
        int main() {
          double c; athread_init(); athread_spawn_tupled(slave_add, 1, 2.0, &c); athread_join();
          std::printf("%g %d", c, dma_transfers);
        }"""
    )
    source = "void add(int a, double b, double *c) { *c = a + b; }\n"
    if form == "macro":
        source = f'#include "dma_copy.h"\n#include <tuple_spawn.hpp>\n{source}ATHREAD_VISIBLE(add);'
    options = ["--copy-pack", "dma_copy.h"] if form == "generated" else []
    space.link(host, space.slave(source, flags=["-O2", *STRICT]), options=options)
    assert space.execute() == "3 1"


def test_a_copy_header_gets_the_lines_flags_and_its_errors_are_shown(space):
    space.write("deep/copy.h", "#define SWLINK_COPY_PACK COPY\n")
    space.write("pack.h", "#include <copy.h>\n")
    host = """#include <tuple_spawn.hpp>
    void slave_k(int); int main() { athread_init(); athread_spawn_tupled(slave_k, 1); }"""
    line, options = [space.host(host), space.slave("void k(int) {}")], ["--copy-pack", "pack.h"]
    assert "#include <copy.h>" in space.link(*line, options=options, status=1).stderr
    space.link(*line, "-I", "deep", "-DCOPY=__builtin_memcpy", options=options)
    space.write("pack.h", "")
    assert "does not define" in space.link(*line, options=options, status=1).stderr


def test_the_documented_parallel_for(space):
    space.write("loops.hpp", documented("// loops.hpp"))
    host, slave = (documented(f"// {side}.cpp, with loops.hpp") for side in ("host", "slave"))
    space.link(space.host(host, flags=STRICT), space.slave(slave, flags=STRICT))
    assert space.execute() == "2 4 6\n"


def test_the_documented_casts_for_an_overload(space):
    lines = documented("static_cast<void (*)(int)>(slave_fill)").splitlines()
    header = "#include <tuple_spawn.hpp>\n"
    host = f"""{header} int filled; void slave_fill(int), slave_fill(double);
    int main() {{ athread_init();\n{lines[0]}\n athread_join(); return filled - 1; }}"""
    slave = "extern int filled; inline void fill(int n) { filled = n; } void fill(double) {}\n"
    space.link(space.host(host), space.slave(header + slave + lines[1]))
    assert space.execute() == ""


@pytest.mark.parametrize(
    ("parameter", "cause"),
    [
        ("std::string", "copied bytewise"),
        ("const int (&)[2]", "may be gone"),
        ("std::initializer_list<int>", "may be gone"),
    ],
)
def test_a_type_that_cannot_travel_in_the_pack(space, parameter, cause):
    source = f"#include <string>\n#include <tuple_spawn.hpp>\nvoid slave_k({parameter});\n"
    space.write("host.cpp", source + "int main() { athread_spawn_tupled(slave_k, {65, 66}); }")
    assert cause in space.run("sw5g++", INCLUDE, "-c", "host.cpp", status=1).stderr


@pytest.mark.parametrize(
    ("parameter", "kernel", "argument"),
    [
        ("int", "inline void k(int) {}", "k"),
        ("Box", "void k(Box) {}", "k"),
        ("Box", "void k(Box) {} void k(double) {}", "static_cast<void (*)(Box)>(k)"),
    ],
)
def test_the_suggested_macro_mends_the_link(space, parameter, kernel, argument):
    header = "#include <tuple_spawn.hpp>\nstruct Box { int n; };\n"
    launch = "int main() { athread_spawn_tupled(slave_k, {1}); }"
    host = space.host(f"{header}void slave_k({parameter});{launch}")
    macro = f"ATHREAD_VISIBLE({argument})"
    assert f"put {macro}; after" in space.link(host, space.slave(header + kernel), status=1).stderr
    space.link(host, space.slave(f"{header}{kernel} {macro};"))


@pytest.mark.parametrize("name", ["geometry::dot", "last", "sum<short, float>"])
def test_a_forgotten_macro_is_spelled_out(space, name):
    macro = f"ATHREAD_VISIBLE({name})"
    source = SLAVE.replace(macro + ";", "")
    message = space.link(space.host(SHARED + HOST), space.slave(SHARED + source), status=1).stderr
    assert re.findall(r"ATHREAD_VISIBLE\(.*?\)", message) == [macro]


def test_a_forgotten_macro_of_a_c_kernel(space):
    host = '#include <tuple_spawn.hpp>\nstruct Box { int n; }; extern "C" void slave_add(Box);\n'
    host += "int main() { athread_spawn_tupled(slave_add, {1}); }"
    slave = 'struct Box { int n; }; extern "C" void add(Box) {} extern "C" void other(Box) {}'
    done = space.link(space.host(host), space.slave(slave), status=1)
    assert "put ATHREAD_VISIBLE(add); after" in done.stderr
