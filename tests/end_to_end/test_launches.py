"""Launches with nothing written on the slave side, and the mistakes that must not link silently."""

import pytest

from tests.support.workspace import INCLUDE, links_run

HEADER = "#include <tuple_spawn.hpp>\n"
ADD = "void add(int a, double b, double *c) { *c = a + b; }\n"


def host_of(declarations, launch, header=HEADER):
    return f"""{header}{declarations}
    int main() {{
      static double c; athread_init(); athread_spawn_tupled({launch}); athread_join();
      __builtin_printf("%.12g", c);
    }}"""


ADDING = host_of("void slave_add(int, double, double *);", "slave_add, 1, 2.0, &c")
# Proxies of the kind that xlink.py's users have: templates over a std::tuple.
TUPLE_HEADER = """#include <tuple>
extern "C" int athread_init(), athread_join(), __real_athread_spawn(void *, void *);
template <class Pack> void slave_unpack(Pack *);
template <class Pack> void unpack(Pack *) {}
template <class... All> void athread_spawn_tupled(All... all) {
  __real_athread_spawn((void *)slave_unpack<std::tuple<All...>>, 0);
}
#define ATHREAD_VISIBLE(f) template void unpack(std::tuple<decltype(&f), int, double, double *> *)
"""
HEADERS = {"ours": HEADER, "tuple": TUPLE_HEADER}


@pytest.mark.parametrize("archived", [False, True])
def test_no_header_and_no_macro(space, archived):
    host, slave = space.host(ADDING), space.slave(ADD)
    line = (
        [host, space.archive("libk.a", slave), "-Wl,--gc-sections"] if archived else [host, slave]
    )
    assert "warning" not in space.link(*line, options=["--strict"]).stderr
    assert space.execute() == "3"
    clean = space.read("app")
    assert links_run(space.link(*line, options=["-v"])) <= 3 and space.read("app") == clean


@pytest.mark.parametrize("flags", [["-O0", "-std=c++11"], ["-O2", "-std=c++17"]])
def test_every_kind_of_parameter(space, flags):
    types = """struct Hidden; struct alignas(32) Wide { double x[5]; };
    enum class Small : signed char { minus = -3 }; enum Plain { big = 4000000000u };"""
    parameters = """signed char a, unsigned short b, int d, unsigned e, long f, bool g, Small h,
    Plain i, float j, double k, Hidden *l, const Wide &m, const char &n, float o, double &c"""
    arguments = "-1, 65535, -7, 4000000000u, -9, true, Small::minus, big, 0.5f, 0.25, nullptr"
    launch = f"slave_all, {arguments}, Wide{{{{0, 0, 0, 0, 8}}}}, 'a', 2, c"
    body = "c = 0.0 + a + b + d + e + f + g + (int)h + i + j + k + !l + m.x[4] + n + o;"
    body += "return c += (long)&m % 32;"
    space.link(
        space.host(host_of(f"{types} long slave_all({parameters});", launch), flags=flags),
        space.slave(f"{types} long all({parameters}) {{ {body} }}", flags=flags),
    )
    assert float(space.execute()) == 8_000_000_000 + 65535 - 20 + 2 + 0.75 + 8 + 97 + 2


@pytest.mark.parametrize("has_kernel", [False, True])
def test_a_host_function_is_not_launched(space, has_kernel):
    host = host_of(ADD, "add, 1, 2.0, &c")
    slave = space.slave(HEADER + ADD + ("ATHREAD_VISIBLE(add);" if has_kernel else ""))
    space.link(space.host(host), slave)
    done = space.run("qemu-alpha", "-B", "0x100000000000", "./app", status=None)
    assert done.returncode and "slave_ name" in done.stderr and not done.stdout


def test_a_struct_of_two_sizes(space):
    host = host_of("struct P { long a, b; }; void slave_k(P, double *);", "slave_k, P{}, &c")
    slave = HEADER + "struct P { long a; }; void k(P, double *c) { *c = 1; } ATHREAD_VISIBLE(k);"
    message = space.link(space.host(host), space.slave(slave), status=1).stderr
    assert "parameter 1 has 16 bytes on the host and 8 on the slave" in message


@pytest.mark.parametrize(
    ("on_host", "on_slave", "works"),
    [
        ("ours", "tuple", True),
        ("tuple", "ours", False),
    ],
)
def test_different_headers_work_or_are_named(space, on_host, on_slave, works):
    host = space.host(ADDING.replace(HEADER, HEADERS[on_host]))
    slave = space.slave(HEADERS[on_slave] + ADD + "ATHREAD_VISIBLE(add);")
    message = space.link(host, slave, status=int(not works)).stderr
    if works:
        assert space.execute() == "3"
    else:
        assert "compiled with different headers" in message and "ATHREAD_VISIBLE" not in message


@pytest.mark.parametrize(
    "launch", ["[](int) {}, 1", "slave_each<decltype(twice)>, twice"], ids=["itself", "argument"]
)
def test_a_lambda_gets_one_error(space, launch):
    declarations = "template <class F> void slave_each(F); auto twice = [](int n) { return n; };"
    space.write("host.cpp", host_of(declarations, launch))
    errors = space.run("sw5g++", INCLUDE, "-c", "host.cpp", status=1).stderr.split(" error: ")[1:]
    assert len(errors) == 1 and "functor" in errors[0]


@pytest.mark.parametrize(("parameter", "copies"), [("const Big &", 1), ("Big", 2)])
def test_the_copies_of_a_large_struct_are_as_documented(space, parameter, copies):
    big = "struct Big { double x[1024]; };"
    host = host_of(f"{big} void slave_k({parameter}, double *);", "slave_k, Big{{7}}, &c")
    kernel = f"void k({parameter} big, double *c) {{ *c = big.x[0]; }} ATHREAD_VISIBLE(k);"
    space.link(space.host(host), space.slave(HEADER + big + kernel))
    assert space.execute() == "7"
    assert space.report()["kernels"][0]["stack_bytes"] // 8100 == copies


@pytest.mark.parametrize(
    "includes",
    [
        HEADER,
        'extern "C" {\n#include <athread.h>\n}\n' + HEADER,
        HEADER + "#include <athread.h>\n",
        "#include <athread.h>\n" + HEADER,
    ],
    ids=["alone", "before", "after", "before, bare"],
)
def test_two_host_files_and_the_vendors_header(space, includes):
    other = space.host(includes + "int other() { return athread_join(); }", "other.cpp")
    space.link(space.host(ADDING.replace(HEADER, includes)), other, space.slave(ADD))
    assert space.execute() == "3"
