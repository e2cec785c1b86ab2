"""The names by which tuple_spawn.hpp asks for a proxy, the function that unpacks the arguments.

The host calls `swlink::slave_launch<Kernel, codes...>`. There is one code for the result and one
for each parameter, so the name alone says how the arguments are laid out.
"""

import re
from typing import Iterable, NamedTuple, Optional, Tuple

# The kinds, as the header numbers them.
VOID, SIGNED, UNSIGNED, FLOAT, POINTER, COPY_BY_REFERENCE, OTHER = range(7)
PROXY_PREFIX, PROXY_TITLE = "slave_swlink_proxy_", "(proxy)"
TYPED_LAUNCHER, VISIBLE_MARK = "_Z20athread_spawn_tupledI", "swlink_visible_"
_LAUNCH = re.compile(
    r"(?:_ZN6swlink12slave_launch|slave__ZN6swlink6launch)I(.+)J((?:Lm\d+E)+)EEEv(?:Pv|S\w*_)"
)
_DEMANGLED = re.compile(r"void swlink::(?:slave_)?launch<(.*?)(?:, \d+ul)* ?>\(void\*\)")
# How each header's proxies are named. xlink.py's pack is a std::tuple.
XLINK = "xlink"
_STYLES = {
    "launch": re.compile(r"6swlink(12slave_|6)launchI"),
    XLINK: re.compile(r"slave_\w*((tuple|proxy)[a-z_]*I|[a-z]I\w*5tupleI)"),
}


class PackedArgument(NamedTuple):
    kind: int
    alignment: int
    size: int


class Launch(NamedTuple):
    # Mangled, and spelled alike on the two sides.
    kernel_type: str
    # The result, then the parameters.
    fields: Tuple[PackedArgument, ...]

    @property
    def proxy(self) -> Optional[str]:
        """The symbol of a proxy that swlink can write. How a class is passed, only C++ knows."""
        if any(field.kind >= OTHER for field in self.fields):
            return None
        codes = (field.size << 16 | field.alignment << 4 | field.kind for field in self.fields)
        return PROXY_PREFIX + "_".join(map(str, codes))


def parse_launch(symbol: str) -> Optional[Launch]:
    match = _LAUNCH.fullmatch(symbol)
    return Launch(match.group(1), _fields(re.findall(r"\d+", match.group(2)))) if match else None


def launched_type(demangled: str) -> str:
    """The kernel's type in a proxy's demangled name; empty if it is none."""
    match = _DEMANGLED.fullmatch(demangled)
    return match.group(1) if match else ""


def proxy_fields(symbol: str) -> Tuple[PackedArgument, ...]:
    return _fields(symbol[len(PROXY_PREFIX) :].split("_"))


def is_generated_proxy(symbol: str) -> bool:
    return bool(re.fullmatch(PROXY_PREFIX + r"\d+(_\d+)*", symbol))


def proxy_style(symbol: str) -> Optional[str]:
    return next((style for style, pattern in _STYLES.items() if pattern.search(symbol)), None)


def is_proxy(symbol: str) -> bool:
    return symbol.startswith((PROXY_PREFIX, "slave__ZN6swlink6launchI"))


def is_launch_code(symbol: str) -> bool:
    """A proxy, or one of the header's functions that it calls."""
    return symbol.startswith((PROXY_PREFIX, "slave__ZN6swlink"))


def _fields(codes: Iterable[str]) -> Tuple[PackedArgument, ...]:
    return tuple(
        PackedArgument(code & 15, code >> 4 & 0xFFF, code >> 16) for code in map(int, codes)
    )
