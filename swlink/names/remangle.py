"""Find the slave symbol that a host name stands for.

The slave toolchain prefixes the whole mangled name, while the host mangles a prefixed name:

    host declares    slave_add(void*)     _Z9slave_addPv
    slave defines    add(void*)           slave__Z3addPv

Cutting the prefix out of the host's name keeps it well-formed, but not always canonical: in
`slave_ns::f(ns::T)` the second `ns` becomes a back-reference. Such names are compared demangled.
"""

import os
import re
from typing import Callable, Collection, Dict, Iterable, List, NamedTuple, Sequence, Set

from swlink.names.demangle import PREFIX

# Given names and c++filt's options, the demangled names.
Demangler = Callable[[Iterable[str], Sequence[str]], Dict[str, str]]

_NAME_START = re.compile(r"_Z(N[rVK]*[RO]?)?")
_LENGTH = re.compile(r"B?([1-9][0-9]*)")
_PREFIXED = re.compile(r"([0-9]+)slave_")
_TEMPLATE_ARGUMENTS = re.compile(r"<[^<>]*>")
_STRUCTOR = re.compile(r"[CD][0-3](?=[EIB])")


class Component(NamedTuple):
    """A `<length>slave_<rest>` in a mangled name."""

    start: int
    end: int
    rest: str


def is_host_name_of_kernel(name: str) -> bool:
    # _ZT and _ZG start vtables, typeinfo, thunks and guards.
    return name.startswith("_Z") and name[2:3] not in "TG" and PREFIX in name


def find_kernels(
    wanted: Iterable[str], defined: Collection[str], demangler: Demangler
) -> Dict[str, List[str]]:
    """For each host name that has any, the slave symbols that it can mean, the best first."""
    kernels: Dict[str, List[str]] = {}
    shifted = []
    for name in filter(is_host_name_of_kernel, wanted):
        leading = _leading_components(name)
        spellings = [PREFIX + spelling for spelling in _spellings(name, leading)]
        kernels[name] = [spelling for spelling in spellings if spelling in defined]
        if not kernels[name]:
            shifted.append(name)
    if shifted:
        kernels.update(_match_demangled(shifted, defined, demangler))
    for name, symbols in kernels.items():
        # The slave side may call its function slave_add too.
        if PREFIX + name in defined and (symbols or _own_components([name], demangler)[name]):
            symbols.append(PREFIX + name)
    return {name: symbols for name, symbols in kernels.items() if symbols}


def unprefixed(names: List[str], demangler: Demangler) -> Dict[str, List[str]]:
    """The mangled names that each becomes when a prefix is cut from the function's own name."""
    own = _own_components(names, demangler)
    return {name: _spellings(name, own[name]) for name in names}


def _component(name: str, start: int, length_end: int) -> Component:
    # The length counts bytes.
    end = length_end + len(
        os.fsdecode(os.fsencode(name[length_end:])[: int(name[start:length_end])])
    )
    return Component(start, end, name[length_end + len(PREFIX) : end])


def _leading_components(name: str) -> List[Component]:
    """The prefixed parts of the qualified name, as far as it is made of plain identifiers."""
    opening = _NAME_START.match(name)
    position = opening.end() if opening else len(name)
    components = []
    length = _LENGTH.match(name, position)
    while length:
        component = _component(name, length.start(1), length.end())
        if name.startswith(PREFIX, length.end()) and component.rest and length.group()[0] != "B":
            components.append(component)
        length = _LENGTH.match(name, component.end) if opening and opening.group(1) else None
    return components


def _own_components(names: List[str], demangler: Demangler) -> Dict[str, List[Component]]:
    """The prefixed parts of the qualified name, after template arguments too.

    A prefix in a parameter or a template argument belongs to a type, and stays.
    """
    # A digit before the length may end the previous token, so every split is tried.
    trials = {
        name: [
            _component(name, start, match.end(1))
            for match in _PREFIXED.finditer(name)
            for start in range(match.start(), match.end(1))
            if name[start] != "0"
        ]
        for name in names
    }
    cuts = [_cut(name, [component]) for name in names for component in trials[name]]
    qualified = demangler([*names, *cuts], ["--no-params"])

    def is_own(name: str, component: Component) -> bool:
        cut = _cut(name, [component])
        before, after = outline(qualified[name]), outline(qualified[cut])
        prefixed = PREFIX + component.rest
        return (
            bool(component.rest)
            and qualified[cut] != cut
            and (
                before.count(prefixed) > after.count(prefixed)
                and [part.replace(prefixed, component.rest) for part in before]
                == [part.replace(prefixed, component.rest) for part in after]
            )
        )

    return {
        name: sorted({*_leading_components(name), *(it for it in trials[name] if is_own(name, it))})
        for name in names
    }


def outline(qualified: str) -> List[str]:
    """`a<int>::b[abi:x]` as [a, b]."""
    replaced = 1
    while replaced:
        qualified, replaced = _TEMPLATE_ARGUMENTS.subn("", qualified)
    return [part.partition("[")[0] for part in qualified.split("::")]


def _cut(name: str, components: Sequence[Component]) -> str:
    for start, end, rest in reversed(components):
        name = f"{name[:start]}{len(os.fsencode(rest))}{rest}{name[end:]}"
    return name


def _spellings(name: str, components: List[Component]) -> List[str]:
    """With each prefix cut, the outermost first, and then with all of them cut."""
    singly = [_cut(name, [component]) for component in components]
    return [*singly, _cut(name, components)] if len(components) > 1 else singly


def _match_demangled(
    names: List[str], defined: Collection[str], demangler: Demangler
) -> Dict[str, List[str]]:
    own = _own_components(names, demangler)
    spellings = {name: _spellings(name, own[name]) for name in names}
    identifiers = {component.rest for name in names for component in own[name]}
    candidates = [
        symbol[len(PREFIX) :]
        for symbol in sorted(defined)
        if symbol.startswith(PREFIX + "_Z") and any(word in symbol for word in identifiers)
    ]
    mangled = [*names, *(spelling for name in names for spelling in spellings[name])]
    signature = demangler([*mangled, *candidates], [])
    qualified = demangler(mangled, ["--no-params"])
    by_signature: Dict[str, List[str]] = {}
    for candidate in candidates:
        by_signature.setdefault(signature[candidate], []).append(candidate)

    matched = {}
    for name in names:
        matches: List[str] = []
        for spelling in spellings[name]:
            # In slave_ns::f(slave_ns::T), the slave's type is either ns::T or slave_ns::T.
            types_kept = signature[name].replace(
                qualified[name] + "(", qualified[spelling] + "(", 1
            )
            same = by_signature.get(signature[spelling]) or by_signature.get(types_kept, [])
            matches += [it for it in same if it != name and _marks(it) == _marks(spelling)]
        matched[name] = [PREFIX + match for match in dict.fromkeys(matches)]
    return matched


def _marks(mangled: str) -> Set[str]:
    """What demangling hides: a constructor's variant, and which types are template parameters."""
    return {*_STRUCTOR.findall(mangled), *re.findall(r"T[0-9]*_", mangled)}
