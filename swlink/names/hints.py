"""What to tell the user about slave symbols that stayed undefined."""

import difflib
import re
from typing import Collection, Dict, List, Optional

from swlink.names.aliases import rival_launch
from swlink.names.demangle import PREFIX, demangle, without_prefix
from swlink.names.launches import (
    XLINK,
    Launch,
    is_generated_proxy,
    launched_type,
    parse_launch,
    proxy_style,
)
from swlink.names.remangle import Demangler, is_host_name_of_kernel, unprefixed
from swlink.system.console import first_few

_MOST_HINTS = 10
_RUNTIME_CALL = re.compile(r"(ldm_malloc|ldm_free)\(.*")
_OTHER_HEADERS = (
    "the two sides were compiled with different headers; "
    "compile both with the tuple_spawn.hpp in `swlink include-dir`"
)
_LIBM = re.compile(
    r"(c?(a?(sin|cos|tan)h?|exp|log|log10|pow|sqrt)|atan2|sincos|exp(2|10|m1)|log(2|1p|b)|cbrt"
    r"|hypot|erfc?|[lt]gamma|fmod|remainder|remquo|ceil|floor|trunc|l{0,2}round|l{0,2}rint"
    r"|nearbyint|fabs|fma|fmax|fmin|fdim|frexp|ldexp|modf|scalbl?n|ilogb|nextafter|nexttoward"
    r"|copysign|nan|[jy][01n]|cabs|carg|cproj|conj)[fl]?(_r)?"
    r"|fe(clear|raise|test|hold)except|fe[gs]et(round|env|exceptflag)"
)
_INCLUDE = " (with #include <tuple_spawn.hpp>)"
_WHERE_IS_IT = "is it on the link line, compiled with -mslave, and not static?"


def explain_missing(
    missing: List[str],
    defined: Collection[str],
    kernels: Collection[str],
    given: Dict[str, str],
    demangler: Demangler,
) -> List[str]:
    """`kernels` are the slave functions that host code refers to."""
    slave_side = sorted(name for name in defined if name.startswith(PREFIX))
    libm = [
        name for name in missing if name.startswith(PREFIX) and _LIBM.fullmatch(name, len(PREFIX))
    ]
    hints = []
    if libm:
        functions = first_few([without_prefix(name) for name in libm])
        hints.append(f"slave code needs {functions} from libm; add -lm_slave after the objects")
    others = [name for name in missing if name not in libm]
    signatures = demangle(slave_side) if others else {}
    # An inline or template kernel does not exist until the macro names it.
    meant = unprefixed([name for name in others if is_host_name_of_kernel(name)], demangler)
    kernels = {*kernels, *(PREFIX + spellings[0] for spellings in meant.values() if spellings)}
    readable = demangle(others)
    for name in others[:_MOST_HINTS]:
        hint: Optional[str]
        runtime_call = _RUNTIME_CALL.fullmatch(readable[name])
        if runtime_call:
            hint = f'{runtime_call.group(1)} is a C function; put extern "C" {{ }} around <slave.h>'
        elif "{lambda(" in readable[name]:
            hint = "a lambda exists on the host alone; launch a functor, a struct with operator()"
        elif _is_header_clash(name, slave_side):
            hint = _OTHER_HEADERS
        elif name in given:
            nearest = _nearest(given[name], {it: it for it in slave_side}, "_Z" in given[name])
            hint = f"--alias {name}={given[name]}: no input defines {given[name]}{nearest}"
        elif meant.get(name):
            hint = _missing_kernel(name, meant[name][0], signatures, kernels, demangler)
        else:
            hint = _module_procedure(name, slave_side) or _missing_function(name, signatures)
        hints += [hint] if hint and hint not in hints else []
    return hints


def _is_header_clash(name: str, slave_side: List[str]) -> bool:
    """The host wants a proxy, and the slave side has them from another header alone."""
    styles = set(map(proxy_style, slave_side)) - {None}
    wanted = proxy_style(name)
    return bool(wanted and wanted not in styles and (styles or wanted == XLINK))


def _missing_kernel(
    name: str,
    meant: str,
    signatures: Dict[str, str],
    kernels: Collection[str],
    demangler: Demangler,
) -> str:
    readable = demangler([name, meant], [])
    kernel_type = launched_type(readable[name])
    if not kernel_type:
        wanted = readable[meant]
        nearest = _nearest(wanted, signatures, is_cxx=True)
        bare = demangler([meant], ["--no-params"])[meant]
        return (
            f"the host wants {readable[name]}, but no slave input defines {wanted}{nearest}"
            + f"\n  if it is inline or a template, put ATHREAD_VISIBLE({bare}); after it{_INCLUDE}"
            * (bare.endswith(">") or not nearest.startswith("; the nearest"))
        )
    own, rival = parse_launch(name), rival_launch(name, signatures, demangler)
    if own and rival and own.kernel_type == rival.kernel_type:
        return f"a kernel of type {kernel_type} has two layouts: {_size_clash(own, rival)}"
    macros = " or ".join(_visible_macros(kernel_type, kernels, signatures, demangler))
    return (
        f"a kernel of type {kernel_type} is not visible; put {macros} after it in the slave "
        f"source{_INCLUDE}, and check that it has that type there, return type included"
    )


def _size_clash(host: Launch, slave: Launch) -> str:
    pairs = enumerate(zip(host.fields, slave.fields))
    number, (here, there) = next((n, pair) for n, pair in pairs if pair[0] != pair[1])
    sizes = f"has {here.size} bytes on the host and {there.size} on the slave"
    if here.size == there.size:
        sizes += f", aligned to {here.alignment} and {there.alignment}"
    what = f"parameter {number}" if number else "its result"
    return f"{what} {sizes}; make both sides include one definition of its type"


def _visible_macros(
    kernel_type: str, kernels: Collection[str], slave_side: Dict[str, str], demangler: Demangler
) -> List[str]:
    bare = sorted(without_prefix(it) for it in kernels if not is_generated_proxy(it))
    signatures, names = demangler(bare, []), demangler(bare, ["--no-params"])
    arguments = []
    for symbol in bare:
        name = names[symbol]
        # An extern "C" name does not show its type, so it may always be the one.
        if kernel_type.endswith(signatures[symbol].partition(name)[2]) and "swlink::" not in name:
            overloads = {it for it in slave_side.values() if it.startswith(name + "(")}
            pointer_type = kernel_type.replace(" (", " (*)(", 1)
            arguments.append(f"static_cast<{pointer_type}>({name})" if len(overloads) > 1 else name)
    return [f"ATHREAD_VISIBLE({argument});" for argument in arguments[:5] or ["its name"]]


def _module_procedure(name: str, slave_side: List[str]) -> Optional[str]:
    if not name.endswith("_"):
        return None
    procedure = re.escape(without_prefix(name)[:-1])
    # gfortran's spelling, then sw5f90's.
    pattern = re.compile(
        rf"slave_(__\w+_MOD_(slave_)?{procedure}|{procedure}\.in\.\w+)", re.IGNORECASE
    )
    options = [f"--alias {name}={symbol}" for symbol in slave_side if pattern.fullmatch(symbol)]
    if not options:
        return None
    return f"{name} matches a Fortran module procedure; pass {' or '.join(options)}"


def _missing_function(name: str, signatures: Dict[str, str]) -> Optional[str]:
    if not name.startswith(PREFIX):
        return None
    wanted = demangle([name])[name]
    return f"no slave input defines {wanted}" + _nearest(wanted, signatures, "_Z" in name)


def _nearest(wanted: str, signatures: Dict[str, str], is_cxx: bool) -> str:
    """The same name with other parameters or linkage first, then similar names."""
    own_name = _last_name(wanted)
    by_name: Dict[str, List[str]] = {}
    for symbol, signature in signatures.items():
        name, is_c = _last_name(signature), not symbol.startswith(PREFIX + "_Z")
        # Among the C library's thousands of names, some resemble any other.
        if name == own_name or is_c != is_cxx:
            shown = f'extern "C" {signature}' if is_c and is_cxx else signature
            by_name.setdefault(name, []).append(shown)
    closest = [
        signature
        for name in difflib.get_close_matches(own_name, by_name, cutoff=0.7 if is_cxx else 0.85)
        for signature in difflib.get_close_matches(wanted, set(by_name[name]), cutoff=0)
    ]
    nearest = "; the nearest: " + "; ".join(closest[:3]) if closest else ""
    return nearest if own_name in by_name else f"{nearest}; {_WHERE_IS_IT}"


def _last_name(signature: str) -> str:
    return re.split(r"[(<\[]", signature)[0].rpartition("::")[2].rpartition(" ")[2]
