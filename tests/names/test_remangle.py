import random
import re

import pytest

from swlink.names.demangle import run_demangler
from swlink.names.remangle import find_kernels

TYPES = """
namespace a { struct T; template <class, int = 1> struct Box; namespace b { struct U; enum E {}; } }
namespace std { inline namespace __cxx11 __attribute__((abi_tag("cxx11"))) { struct text; } }
struct slave_type;
"""
SIMPLE = ["int", "double", "a::T", "a::b::U", "a::b::E", "std::text", "slave_type"]


def random_type(rng, extra, depth=0):
    inner = rng.choice(SIMPLE + extra) if depth == 2 or rng.random() < 0.5 else None
    if inner:
        return inner + rng.choice((" *", " const *", " **"))
    first, second = random_type(rng, extra, depth + 1), random_type(rng, extra, depth + 1)
    return rng.choice((f"a::Box<{first}> *", f"a::Box<void({first}, {second}), 12> *"))


def random_function(rng, number):
    """A definition with {0} before its one prefixed name, which must be instantiated."""
    name, shape = f"f{number}", rng.randrange(7)
    extra = ["X"] if shape in (4, 5, 6) else []
    parameters = ", ".join(random_type(rng, extra) for _ in range(rng.randrange(5)))
    concrete = re.sub(r"\bX\b", "a::T", parameters)
    head = f"{rng.choice(('void', 'std::text *'))} "
    qualifier = rng.choice(("", "const", "const &"))
    tail = f"({parameters}) {qualifier if shape in (3, 5) else ''}"
    body = "{{ __builtin_trap(); }}"
    return [
        f"{head}{{0}}{name}{tail}{body}",
        f"namespace {{0}}a {{{{ namespace b {{{{ {head}{name}{tail}{body} }}}} }}}}",
        f"namespace a {{{{ namespace b {{{{ {head}{{0}}{name}{tail}{body} }}}} }}}}",
        f"struct {{0}}S{number} {{{{ {head}{name}{tail}; }}}};"
        f"{head}{{0}}S{number}::{name}{tail}{body}",
        f"template <class X> {head}{{0}}{name}{tail}{body}"
        f"template {head}{{0}}{name}<a::T>({concrete});",
        f"template <class X> struct S{number} {{{{ {head}{{0}}{name}{tail}{body} }}}};"
        f"template struct S{number}<a::Box<slave_type>>;",
        f"namespace {{0}}a {{{{ template <class X, class... Y> {head}{name}{tail}{body}"
        f"template {head}{name}<a::T, int, a::T>({concrete}); }}}}",
    ][shape]


def compiled_names(space, functions, prefix):
    source = TYPES + "\n".join(function.format(prefix) for function in functions)
    listing = space.run("alpha-linux-gnu-nm", "-j", space.host(source, flags=["-O0", "-w"])).stdout
    names = [name for name in listing.split() if name.startswith("_Z")]
    return {int(re.search(r"f(\d{3})", name)[1]): name for name in names}


@pytest.mark.parametrize("seed", range(3))
def test_against_the_compilers_own_names(space, seed):
    rng = random.Random(seed)
    functions = [random_function(rng, number) for number in range(100, 400)]
    host, slave = compiled_names(space, functions, "slave_"), compiled_names(space, functions, "")
    assert len(host) == len(slave) == len(functions)
    found = find_kernels(host.values(), {"slave_" + name for name in slave.values()}, run_demangler)
    assert found == {host[number]: ["slave_" + slave[number]] for number in host}
    assert sum(len(host[n]) - len(slave[n]) > 7 for n in host) > 20, "no substitution shifted"


@pytest.mark.parametrize(
    ("host", "slave", "matches"),
    [
        ("_Z9slave_addPv", "_Z3addPv", True),
        ("_Z9slave_addPv", "_Z3addPi", False),
        # The prefix of a parameter's or a template argument's type is not the function's.
        ("_Z3useP10slave_type", "_Z3useP4type", False),
        ("_Z3useP10slave_type", "_Z3useP10slave_type", False),
        ("_Z3useI10slave_typeEvv", "_Z3useI4typeEvv", False),
        # slave_ns::f(slave_ns::T), with the type in either namespace.
        ("_ZN8slave_ns1fENS_1TE", "_ZN2ns1fENS_1TE", True),
        ("_ZN8slave_ns1fENS_1TE", "_ZN2ns1fEN8slave_ns1TE", True),
        ("_ZN8slave_ns7slave_fEv", "_ZN2ns1fEv", True),
        # These demangle alike, but are other templates and other constructors.
        ("_ZN8slave_ns1fIiEEvT_N2ns1TE", "_ZN2ns1fIiEEviNS_1TE", False),
        ("_ZN8slave_ns1SC1EN2ns1TE", "_ZN2ns1SC2ENS_1TE", False),
        ("_ZTV9slave_Foo", "_ZTV3Foo", False),
        ("_Z99slave_", "_Z0", False),
        ("_Z9slave_加i", "_Z3加i", True),
    ],
)
def test_particular_names(host, slave, matches):
    found = find_kernels([host], {"slave_" + slave}, run_demangler)
    assert found == ({host: ["slave_" + slave]} if matches else {})


def test_a_name_longer_than_cxxfilt_likes():
    types = "".join(f"P40{'t' * 38}{number:02}" for number in range(40))
    host, slave = f"_ZN8slave_ns1fEN2ns1TE{types}", f"slave__ZN2ns1fENS_1TE{types}"
    assert find_kernels([host], {slave}, run_demangler) == {host: [slave]}
