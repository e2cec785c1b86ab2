"""What the runtime's functions do, from isa/runtime.json."""

import json
import re
from functools import lru_cache
from typing import Dict, NamedTuple, Optional, Sequence, Tuple

from swlink.system.files import shipped

GET, PUT = "get", "put"
ALLOCATE, ALLOCATE_THE_REST, FREE = "allocate", "allocate the rest", "free"
ALLOCATE_IN_MAIN, COPY, FILL = "allocate in main memory", "copy", "fill"
STDIO, DIVIDE, LAUNCH = "stdio", "divide", "launch"
# A static or overloaded function with such a name is the user's own.
OF_THE_C_LIBRARY = (STDIO, ALLOCATE_IN_MAIN, COPY, FILL)
_UNSCOPED = re.compile(r"(?:slave_)?(?:_Z(\d+))?")


class RuntimeFunction(NamedTuple):
    name: str
    does: str
    # For a transfer, the meaning of each argument.
    arguments: Sequence[str] = ()


@lru_cache(maxsize=None)
def _functions() -> Dict[str, RuntimeFunction]:
    document = json.loads(shipped("isa/runtime.json"))
    found = {
        name: RuntimeFunction(name, row["direction"], row["arguments"].split())
        for row in document.pop("transfers")
        for name in row["names"].split()
    }
    del document["about"], document["reserved prefixes"]
    for does, names in document.items():
        found.update((name, RuntimeFunction(name, does)) for name in names.split())
    return found


def runtime_function(symbol: str) -> Optional[RuntimeFunction]:
    """The vendor's headers have no extern "C", so the symbol may be mangled."""
    match = _UNSCOPED.match(symbol)
    name = symbol[match.end() :] if match else symbol
    if not match or not match.group(1):
        return _functions().get(name)
    found = _functions().get(name[: int(match.group(1))])
    return None if found and found.does in OF_THE_C_LIBRARY else found


def is_reserved(symbol: str) -> bool:
    return symbol.startswith(_reserved_prefixes())


@lru_cache(maxsize=None)
def _reserved_prefixes() -> Tuple[str, ...]:
    return tuple(json.loads(shipped("isa/runtime.json"))["reserved prefixes"])
