"""What the runtime's functions do, and the room that the runtime takes, from isa/runtime.json."""

import json
import re
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import Any, Dict, NamedTuple, Optional, Sequence

from swlink.system.files import shipped

GET, PUT, BROADCAST, WAIT, ORDER, REMOTE = "get", "put", "broadcast", "wait", "order", "remote"
ALLOCATE, ALLOCATE_THE_REST, FREE, FREE_ALL = "allocate", "allocate the rest", "free", "free all"
ALLOCATE_IN_MAIN, COPY, FILL, READ = "allocate in main memory", "copy", "fill", "read"
STDIO, FORMAT, STOP, RETURN_TWICE = "stdio", "format", "stop", "return twice"
QUOTIENT, REMAINDER, LAUNCH, MEASURE = "quotient", "remainder", "launch", "measure the heap"
TRANSFERS, ALLOCATORS = (GET, PUT, BROADCAST), (ALLOCATE, ALLOCATE_THE_REST)
_UNSCOPED = re.compile(r"(?:slave_)?(?:_Z(\d+))?(.*)", re.DOTALL)


class RuntimeFunction(NamedTuple):
    does: str
    # The meaning of each.
    arguments: Sequence[str]
    # As Fortran passes them.
    is_by_reference: bool
    # A static or overloaded function with such a name is the user's own.
    is_of_c_library: bool
    # Where its code is in the file, that is followed instead.
    is_only_if_missing: bool
    # A number, or one by the chip's name.
    stack: Any

    def stack_allowance(self, chip: str) -> Optional[int]:
        allowance: Optional[int] = (
            self.stack.get(chip) if isinstance(self.stack, dict) else self.stack
        )
        return allowance


def runtime_function(symbol: str) -> Optional[RuntimeFunction]:
    """The vendor's headers have no extern "C", so the symbol may be mangled."""
    match = _UNSCOPED.fullmatch(symbol)
    length, name = match.groups() if match else (None, symbol)
    if length:
        name = name[: int(length)]
    # A family is listed by the first two words of its names.
    family = "_".join(name.split("_", 2)[:2]) + "_*"
    function = _functions().get(name) or _functions().get(family)
    return None if function and length and function.is_of_c_library else function


def is_reserved(symbol: str) -> bool:
    """gfortran calls a module's procedure `__module_MOD_name`."""
    return symbol.startswith(tuple(_document()["reserved prefixes"])) and "_MOD_" not in symbol


def is_its_data(symbol: str) -> bool:
    return any(fnmatchcase(symbol, pattern) for pattern in _document()["data"])


def stack_margin() -> int:
    """What the runtime has on the stack below a kernel."""
    return int(_document()["margins"]["stack"]["bytes"])


def block_margin() -> int:
    """What each block of the heap takes beyond its size."""
    return int(_document()["margins"]["block"]["bytes"])


@lru_cache(maxsize=None)
def _document() -> Any:
    return json.loads(shipped("isa/runtime.json"))


@lru_cache(maxsize=None)
def _functions() -> Dict[str, RuntimeFunction]:
    functions: Dict[str, RuntimeFunction] = {}
    for row in _document()["functions"]:
        function = RuntimeFunction(
            does=row["does"],
            arguments=row.get("arguments", "").split(),
            is_by_reference=row.get("by reference", False),
            is_of_c_library=row.get("of the C library", False),
            is_only_if_missing=row.get("if missing", False),
            stack=row.get("stack"),
        )
        functions.update(dict.fromkeys(row["names"].split(), function))
    return functions
