"""Structs and variables that the two sides lay out differently."""

import pytest

from tests.support.cases import cases
from tests.support.kernels import HEAD, HOST, build

DRIFT = {
    "float and int": ("float x; int n;", "int x; int n;"),
    "what a member points to": ("float *v;", "double *v;"),
    "an array's shape": ("double m[2][3];", "double m[3][2];"),
    "a member's place": ("int n; long x;", "long x; int n;"),
}
USES = {
    "argument": ("void go(struct P *p) { *(char *)p = 0; }", "struct P given;"),
    "void": ("void go(const void *v) { *(struct P *)v = (struct P){0}; }", "struct P given;"),
    "number": ("void go(long v) { ((struct P *)v)->x = 1; }", "struct P given;"),
    "bytes": ("void go(char *v) { ((struct P *)v)->x = 1; }", "struct P given;"),
    "hidden": (
        "extern void *shared; void go(void) { struct P *p = shared; p->x = 1; }",
        "struct P given; void *shared = &given;",
    ),
    "variable": (
        "extern struct P params; void go(long *io) { *io = *(char *)&params; }",
        "struct P params;",
    ),
}


def drift(space, slave, host, use="argument", flags=("-g",), status=1, strict=()):
    on_slave, on_host = USES[use]
    text = f"struct P {{ {slave} }}; {on_slave}"
    build(space, text, ["-O2", *flags], f"struct P {{ {host} }}; {on_host}")
    done = space.swlink("check", *strict, "app", status=status)
    return done.stdout + done.stderr


@pytest.mark.parametrize("name", DRIFT)
def test_drift_is_a_finding_with_both_layouts(space, name):
    said = drift(space, *DRIFT[name])
    assert "struct P differs" in said and "host" in said and "slave" in said


@pytest.mark.parametrize("use", ["void", "number", "bytes", "variable"])
def test_drift_that_no_parameter_shows(space, use):
    assert "struct P differs" in drift(space, "int x;", "long x;", use)


@pytest.mark.parametrize(
    "flags",
    ["-gdwarf-2", "-gdwarf-3", "-gdwarf-5", "-g -gz", "-gdwarf-4 -fdebug-types-section"],
)
def test_drift_in_each_form_of_dwarf(space, flags):
    assert "struct P differs" in drift(space, "float x;", "int x;", flags=flags.split())


@pytest.mark.parametrize("case", cases("drift"))
def test_the_structs_of_a_typed_launch(space, case):
    case.link(space)
    if case.says("Fails"):
        assert case.says("Fails") in space.swlink("check", "app", status=1).stdout
    elif case.says("Doubt"):
        space.swlink("check", "app", status=0)
        assert case.says("Doubt") in space.swlink("check", "--strict", "app", status=1).stderr
    else:
        assert "ok:" in space.swlink("check", "app", status=0).stdout


def test_one_definition_is_the_same_in_c_and_cpp(space):
    struct = "struct P { long n; char16_t letter; double v[0]; };"
    host = space.host(HOST % f"\n#include <uchar.h>\n{struct} struct P given;", "host.c", ["-g"])
    space.link(host, space.slave(struct + 'extern "C" void go(P *p) { p->n = 1; }', flags=["-g"]))
    space.swlink("check", "--strict", "app", status=0)


def test_fortran_has_no_unsigned_integers(space):
    kernel = """subroutine go(given) bind(C, name="go")
      type, bind(C) :: p
        integer(8) :: n
      end type
      type(p) :: given
      given%n = 1
    end subroutine
    """
    host = space.host(HOST % "struct p { unsigned long n; } given;", "host.c", ["-g"])
    space.link(host, space.slave(kernel, "go.f90", ["-g"]))
    space.swlink("check", "--strict", "app", status=0)


def test_a_flat_view_of_an_array_is_no_drift(space):
    drift(space, "double m[6];", "double m[2][3];", status=0, strict=["--strict"])


def test_typedefs_and_const_are_no_drift(space):
    drift(space, "const __INT32_TYPE__ *v;", "signed *v;", status=0, strict=["--strict"])


@pytest.mark.parametrize(
    ("slave", "host"),
    [
        ("union { long count; double value; };", "union { long n; double v; };"),
        ("double __attribute__((vector_size(32))) *v;", "double *v;"),
        ("_Complex double *z;", "struct { double re, im; } *z;"),
    ],
)
def test_other_names_for_the_same_numbers_are_no_drift(space, slave, host):
    drift(space, slave, host, status=0, strict=["--strict"])


def test_a_struct_that_nothing_shows_to_be_shared_is_a_doubt(space):
    said = drift(space, "int x;", "long x;", "hidden", status=0)
    assert "slave.c:3: note: struct P differs" in said


def test_a_variable_that_only_a_table_names(space):
    slave = "extern float x[]; float *all[] = {x}; void go(float *io) { *io = **all; }"
    build(space, slave, host="double x[4];")
    assert (
        "variable x: it is double[4]" in space.swlink("check", "--strict", "app", status=1).stderr
    )


def test_a_users_tag_may_start_with_an_underscore(space):
    slave = "struct _P { float x; }; void go(void *v) { struct _P *p = v; p->x = 1; }"
    build(space, slave, host="struct _P { int x; } given;")
    assert "struct _P differs" in space.swlink("check", "app", status=1).stdout


def test_two_structs_of_one_name_are_a_doubt(space):
    host = """void one(void) { volatile struct P { int x; } p = {1}; }
    void two(void) { volatile struct P { float x; } p = {1}; }"""
    build(space, "struct P { int x; }; void go(struct P *p) { p->x = 1; }", host=host)
    assert "several structs P" in space.swlink("check", "--strict", "app", status=1).stderr


def check_with_fortran(space, declarations, slave, status):
    text = f"module m\nuse iso_c_binding\n{declarations}\nend module\n"
    space.run("sw5gfortran", "-mhost", "-g", "-c", space.write("m.f90", text), "-o", "m.o")
    slave = space.slave(slave, "slave.c", ["-g"])
    space.link(space.host(HOST % "", "host.c", ["-g"]), "m.o", slave)
    return space.swlink("check", "--strict", "app", status=status).stdout


@pytest.mark.parametrize(
    ("fortran", "c", "status"),
    [
        ("real(8) :: v(4, 8)", "double v[8][4]", 0),
        ("real(8) :: v(4, 8)", "double v[4][8]", 1),
        ("real(8) :: v(0:3)", "double v[4]", 0),
        ("character(kind=c_char) :: v(8)", "char v[8]", 0),
    ],
)
def test_fortran_arrays(space, fortran, c, status):
    declared = fortran.replace(" ::", ', bind(C, name="v") ::')
    check_with_fortran(
        space, declared, f"extern {c}; void go(char **io) {{ *io = (char *)v; }}", status
    )


@pytest.mark.parametrize(
    ("members", "status"),
    [
        ("double a[2]; int n;", 0),
        ("union { double a[2]; long b[2]; };", 0),
        ("float a[4];", 1),
        ("double a[1], x;", 1),
    ],
)
def test_a_common_block(space, members, status):
    declared = (
        "contains\nsubroutine s\nreal(8) :: x, y\ncommon /prm/ x, y, n\nn = 1\nend subroutine"
    )
    slave = f"extern struct {{ {members} }} prm_; void go(double *io) {{ *io = prm_.a[0]; }}"
    assert ("COMMON block prm_" in check_with_fortran(space, declared, slave, status)) == bool(
        status
    )


def test_missing_types_are_a_doubt(space):
    assert "-g" in drift(space, "float x;", "int x;", flags=["-g1"], strict=["--strict"])
    slave = space.slave(HEAD + "struct P; void go(struct P *p) {}", "slave.c", ["-g"])
    space.link(space.host((space / "host.c").read_text(), "host.c", ["-g"]), slave)
    assert "only declared" in space.swlink("check", "--strict", "app", status=1).stderr
