import pytest

from tests.support.oracle import Binary
from tests.support.workspace import HOST, OUTPUT, SLAVE, links_run, needs_new_ld

SHAPES_SHARED = """
#include <string>
namespace ns { struct T { long v; }; }
template <class X> struct Box { X v; };
"""
SHAPES_HOST = """
#include <cstdio>
extern "C" {
#include <athread.h>
}
long slave_plain(long);
namespace slave_ns { long outer(ns::T *, ns::T *); }
namespace ns { long slave_inner(T *); }
struct Thing { long slave_get() const; long slave_put(); };
template <class X> struct Grid { long slave_step(Box<X> *); };
template <class X> long slave_generic(X *, Box<X> *);
std::string *slave_tagged();
__attribute__((visibility("default"))) long slave_overloaded(int), slave_overloaded(double);
long slave_same_name(int);
void *from_data[] = {(void *)slave_plain, (void *)slave_ns::outer};
template <class F> long run(F function) {
  long (*code)();
  __builtin_memcpy(&code, &function, 8);
  return code();
}
int main() {
  athread_init();
  long (*by_int)(int) = slave_overloaded, (*by_double)(double) = slave_overloaded;
  long results[] = {run(from_data[0]), run(from_data[1]), run(ns::slave_inner),
                    run(&Thing::slave_get), run(&Thing::slave_put), run(&Grid<int>::slave_step),
                    run(slave_generic<char>), run(slave_tagged), run(by_int), run(by_double),
                    run(slave_same_name)};
  for (long result : results) std::printf("%ld ", result);
}
"""
SHAPES_SLAVE = """
long plain(long) { return 1; }
namespace ns { long outer(T *, T *) { return 2; } long inner(T *) { return 3; } }
struct Thing { long get() const; long get(); long put(); };
long Thing::get() const { return 4; }
long Thing::get() { return -4; }
long Thing::put() { return 5; }
template <class X> struct Grid { long step(Box<X> *) { return 6; } };
template struct Grid<int>;
template <class X> long generic(X *, Box<X> *) { return 7; }
template long generic(char *, Box<char> *);
std::string *tagged() { return (std::string *)8; }
long overloaded(int) { return 9; }
long overloaded(double) { return 10; }
long slave_same_name(int) { return 11; }
"""


def test_the_plain_link_fails_and_the_wrapped_one_runs(space, objects):
    assert "slave_kernel(void*)" in space.run("sw5g++", *objects, status=1).stderr
    done = space.link(*objects, options=["-v"])
    assert space.execute() == OUTPUT
    assert links_run(done) == 2


def test_every_shape_of_name_reaches_its_own_kernel(space):
    host = space.host(SHAPES_SHARED + SHAPES_HOST, flags=["-O0"])
    done = space.link(host, space.slave(SHAPES_SHARED + SHAPES_SLAVE))
    assert space.execute() == "1 2 3 4 5 6 7 8 9 10 11 "
    assert "11 aliases" in done.stderr


@pytest.mark.parametrize("attribute", ['visibility("hidden")', "weak"])
def test_hidden_and_weak_references(space, attribute):
    declared = HOST.replace("void slave_kernel", f"__attribute__(({attribute})) void slave_kernel")
    done = space.check(space.host(declared), space.slave(), options=["-v"])
    assert links_run(done) == (2 if attribute == "weak" else 3)
    assert space.execute() == OUTPUT


@pytest.mark.parametrize("language", ["en", "zh_CN", "fr"])
def test_a_function_that_the_linkers_error_quotes_is_not_undefined(space, language):
    source = """__attribute__((visibility("hidden"))) void slave_second(void *);
    void slave_kernel(void *out) { *(long *)out = 99; ((void **)out)[1] = (void *)slave_second; }"""
    own = space.write("own.cpp", source)
    line = [
        space.host(),
        own,
        space.slave(SLAVE + "void second(void *) {}"),
    ]
    done = space.link(*line, env={"LC_ALL": "C.UTF-8", "LANGUAGE": language})
    assert "1 alias," in done.stderr
    assert space.execute().startswith("99 ")


@needs_new_ld
def test_a_kernel_that_no_relocation_names(space, objects):
    slave = space.slave(SLAVE + "void second(void *) {}")
    done = space.link("host.o", slave, "-Wl,--require-defined=_Z12slave_secondPv")
    assert "2 aliases" in done.stderr


def test_a_kernel_with_a_chinese_name(space):
    host = space.host(HOST.replace("slave_kernel", "slave_内核"))
    space.link(host, space.slave(SLAVE.replace("kernel", "内核")))
    assert space.execute() == OUTPUT


@pytest.mark.parametrize(
    "form",
    [
        ["libk.a"],
        ["-L.", "-lk"],
        ["-L", ".", "-l:libk.a"],
        ["thin.a"],
        ["-Wl,--whole-archive,libk.a,--no-whole-archive"],
        ["slave.o", "-Wl,--gc-sections"],
    ],
    ids=" ".join,
)
def test_a_kernel_that_round_one_leaves_out(space, objects, form):
    space.archive("libk.a", "slave.o")
    space.archive("thin.a", "slave.o", mode="rcsT")
    space.link("host.o", *form, options=["--strict"])
    assert space.execute() == OUTPUT
    assert Binary(space / "app").got_loads() == []
    assert Binary(space / "app").table_bytes() == 32


def test_a_kernel_in_an_lto_object(space, objects):
    source = 'void k(long *out) __asm__("slave__Z6kernelPv"); void k(long *out) { out[0] = 5; }'
    space.link("host.o", space.host(source, "k.c", ["-O2", "-flto"]), "-flto")
    assert space.execute().startswith("5 0")


def test_code_that_an_alias_brings_in_may_want_another(space, objects):
    space.slave("extern void (*next)(void *); void kernel(void *out) { next(out); }", "first.cpp")
    space.host("void slave_second(void *); void (*next)(void *) = slave_second;", "glue.cpp")
    space.slave("void second(void *out) { *(long *)out = 42; }", "second.cpp")
    done = space.link("host.o", space.archive("libk.a", "first.o", "glue.o", "second.o"))
    assert space.execute().startswith("42 ")
    assert done.stderr.startswith("swlink: app: 2 aliases")


@pytest.mark.parametrize("in_archive", [False, True])
def test_a_host_function_called_slave_x_is_left_alone(space, objects, in_archive):
    own = space.host("void slave_kernel(void *out) { *(long *)out = 99; }", "own.cpp")
    done = space.link(*objects, space.archive("libown.a", own) if in_archive else own)
    assert space.execute().startswith("99 ")
    assert "0 aliases" in done.stderr


def test_a_missing_kernel_shows_the_wanted_and_the_nearest(space, objects):
    slave = space.slave("void kernel(int *) {} void kernal(void *) {} void other() {}")
    message = space.link("host.o", slave, status=1).stderr
    assert "wants slave_kernel(void*), but no slave input defines kernel(void*)" in message
    assert message.endswith("the nearest: kernel(int*); kernal(void*)\n")
    assert not (space / "app").exists()


def test_other_undefined_symbols_get_the_linkers_message_once(space, objects):
    extra = space.host("int nowhere(int); int somewhere() { return nowhere(1) + 1; }", "extra.cpp")
    message = space.link(*objects, extra, status=1).stderr
    assert "undefined reference to `nowhere(int)'" in message
    assert message.count("ld returned") == 1
    assert "swlink" not in message and "slave_kernel" not in message


def test_an_ambiguous_name_is_pointed_out(space, objects):
    twin = space.slave("void slave_kernel(void *) {}", "twin.cpp")
    assert "choose with --alias" in space.link(*objects, twin).stderr
    assert space.execute() == OUTPUT
    space.link(*objects, twin, options=["--alias=_Z12slave_kernelPv=slave__Z12slave_kernelPv"])
    assert space.execute() == "0 " * 8


def test_no_rename_leaves_the_link_to_fail(space, objects):
    assert "slave_kernel(void*)" in space.link(*objects, options=["--no-rename"], status=1).stderr


def test_a_given_alias_never_overrides_a_definition(space, objects):
    done = space.link(*objects, options=["--alias", "shared=slave__Z4leafl"])
    assert "is not used, since an input defines shared" in done.stderr
    assert space.execute() == OUTPUT


def test_a_given_alias_to_nothing_is_named(space, objects):
    alias = "_Z12slave_kernelPv=slave__Z6kernalPv"
    message = space.link(*objects, options=["--alias", alias], status=1).stderr
    assert "no input defines slave__Z6kernalPv; the nearest: slave__Z6kernelPv" in message


def test_a_missing_libm_function_suggests_the_library(space):
    host, slave, _ = space.program("libm")
    assert "add -lm_slave" in space.link(host, slave, status=1).stderr


def test_another_link_error_does_not_make_the_kernel_look_undefined(space, objects):
    twin = space.host("long shared = 1;", "twin.c")
    message = space.link(*objects, twin, status=1).stderr
    assert "multiple definition" in message and "slave_kernel" not in message


def test_a_forgotten_object_is_asked_for(space, objects):
    message = space.link("host.o", "-lm_slave", status=1).stderr
    assert "defines kernel(void*); is it on the link line" in message
