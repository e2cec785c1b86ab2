"""What to tell the user about slave symbols that stayed undefined."""

import difflib
import re
from typing import Collection, Dict, Iterator, List, Optional

from swlink.errors import first_few
from swlink.names.demangle import PREFIX, demangle, without_prefix
from swlink.names.remangle import Demangler, is_host_name_of_kernel, unprefixed

_MOST_HINTS = 10
_PROXY = re.compile(r"void swlink::slave_run_kernel<(.*?) ?>\(void\*\)")
_LIBM = re.compile(
    r"(a?(sin|cos|tan)h?|atan2|sincos|exp(2|10|m1)?|log(2|10|1p|b)?|pow|sqrt|cbrt|hypot|erfc?"
    r"|[lt]gamma|fmod|remainder|remquo|ceil|floor|trunc|l{0,2}round|l{0,2}rint|nearbyint|fabs"
    r"|fma|fmax|fmin|fdim|frexp|ldexp|modf|scalbn|ilogb|nextafter|copysign|[jy][01n]"
    r"|c(abs|arg|exp|log|pow|sqrt|sin|cos|tan))[fl]?"
)


def explain_missing(
    missing: List[str],
    defined: Collection[str],
    kernels: Collection[str],
    given: Dict[str, str],
    demangler: Demangler,
) -> List[str]:
    """`kernels` are the slave functions that host code refers to."""
    slave_side = sorted(name for name in defined if name.startswith(PREFIX))
    libm = [name for name in missing if name.startswith(PREFIX) and _LIBM.fullmatch(name[6:])]
    hints = []
    if libm:
        functions = first_few([without_prefix(name) for name in libm])
        hints.append(f"slave code needs {functions} from libm; add -lm_slave after the objects")
    others = [name for name in missing if name not in libm]
    signatures = demangle(slave_side) if others else {}
    for name in others[:_MOST_HINTS]:
        hint: Optional[str]
        if name in given:
            nearest = _nearest(given[name], {symbol: symbol for symbol in slave_side})
            hint = f"--alias {name}={given[name]}: no input defines {given[name]}{nearest}"
        elif is_host_name_of_kernel(name):
            hint = _missing_kernel(name, signatures, kernels, demangler)
        else:
            hint = _module_procedure(name, slave_side) or _missing_function(name, signatures)
        hints += [hint] if hint else []
    return hints


def _missing_kernel(
    name: str, signatures: Dict[str, str], kernels: Collection[str], demangler: Demangler
) -> Optional[str]:
    spellings = unprefixed([name], demangler)[name]
    if not spellings:
        return None
    readable = demangler([name, spellings[0]], [])
    proxy = _PROXY.fullmatch(readable[name])
    if proxy:
        macros = " or ".join(_visible_macros(proxy.group(1), kernels, demangler))
        return (
            f"a kernel of type {proxy.group(1)} is not visible; "
            f"put {macros} after it in the slave source"
        )
    wanted = readable[spellings[0]]
    return f"the host wants {readable[name]}, but no slave input defines {wanted}" + _nearest(
        wanted, signatures
    )


def _visible_macros(kernel_type: str, kernels: Collection[str], demangler: Demangler) -> List[str]:
    bare = sorted(map(without_prefix, kernels))
    signatures, names = demangler(bare, []), demangler(bare, ["--no-params"])
    typed = [
        names[name]
        for name in bare
        if name.startswith("_Z")
        and kernel_type.endswith(signatures[name].partition(names[name])[2])
        and not names[name].startswith("swlink::")
    ]
    # An extern "C" name does not show its type.
    untyped = [name for name in bare if not name.startswith("_Z")]
    return [f"ATHREAD_VISIBLE({name})" for name in (typed or untyped or ["its name"])[:5]]


def _module_procedure(name: str, slave_side: List[str]) -> Optional[str]:
    if not name.endswith("_"):
        return None
    procedure = re.escape(without_prefix(name)[:-1])
    # gfortran's spelling, then sw5f90's.
    pattern = re.compile(rf"slave_(__\w+_MOD_{procedure}|{procedure}\.in\.\w+)", re.IGNORECASE)
    options = [f"--alias {name}={symbol}" for symbol in slave_side if pattern.fullmatch(symbol)]
    if not options:
        return None
    return f"{name} matches a Fortran module procedure; pass {' or '.join(options)}"


def _missing_function(name: str, signatures: Dict[str, str]) -> Optional[str]:
    if not name.startswith(PREFIX):
        return None
    wanted = demangle([name])[name]
    return f"no slave input defines {wanted}" + _nearest(wanted, signatures)


def _nearest(wanted: str, signatures: Dict[str, str]) -> str:
    """The same name with other parameters or linkage first, then similar names."""
    by_name: Dict[str, List[str]] = {}
    for symbol, signature in signatures.items():
        is_c = symbol != signature and not symbol.startswith(PREFIX + "_Z")
        shown = f'extern "C" {signature}' if is_c else signature
        by_name.setdefault(_last_name(signature), []).append(shown)

    def closest() -> Iterator[str]:
        for name in difflib.get_close_matches(_last_name(wanted), by_name, cutoff=0.65):
            yield from difflib.get_close_matches(wanted, set(by_name[name]), cutoff=0)

    found = list(closest())[:3]
    if not found:
        return "; is its object or library on the link line?"
    return "; the nearest: " + "; ".join(found)


def _last_name(signature: str) -> str:
    return re.split(r"[(<\[]", signature)[0].rpartition("::")[2].rpartition(" ")[2]
