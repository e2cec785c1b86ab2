"""Source files that swlink writes for the slave compiler."""

import os
from typing import Iterator, NamedTuple, Optional, Sequence, Tuple

from swlink.elf.table import TABLE_SYMBOL
from swlink.link.line import LinkLine
from swlink.names.demangle import without_prefix
from swlink.names.launches import (
    COPY_BY_REFERENCE,
    FLOAT,
    SIGNED,
    UNSIGNED,
    VOID,
    PackedArgument,
    proxy_fields,
)

_REQUIRE_COPY = """
#ifndef SWLINK_COPY_PACK
#error the header does not define SWLINK_COPY_PACK
#endif
"""
_COPY = """
#define SWLINK_COPY_PACK(to, from, bytes) \\
  __builtin_memcpy(to, __builtin_assume_aligned(from, 8), bytes)
"""
# The empty asm makes the compiler read the pack after the copy, which may be a DMA.
_PROXY = """
void {name}(void *host_pack) {{
  struct {{
    {result} (*kernel)({types});
{members}  }} pack;
  SWLINK_COPY_PACK((unsigned char *)&pack, host_pack, sizeof pack);
  __asm__ __volatile__("" : : "r"(&pack) : "memory");
  pack.kernel({arguments});
}}
"""


class GeneratedFile(NamedTuple):
    name: str
    text: str
    flags: Tuple[str, ...] = ()


def c_source(name: str, body: str, flags: Tuple[str, ...] = ()) -> GeneratedFile:
    # sw5gcc writes no file symbol, and an old ld would then record the object's temporary path.
    return GeneratedFile(name, f'__asm__(".file \\"{name}\\"");\n{body}', flags)


def table_source(slots: int) -> GeneratedFile:
    section = '__attribute__((section(".ldm")))'
    return c_source("got1.c", f"long {TABLE_SYMBOL}[{slots}] {section} = {{0}};\n")


def proxy_source(symbols: Sequence[str], copy_pack: Optional[str], line: LinkLine) -> GeneratedFile:
    """In C, so that the slave compiler settles the calling convention."""
    proxies = "".join(map(_proxy, symbols))
    if not copy_pack:
        return c_source("proxies.c", _COPY + proxies, ("-O2",))
    header = ("-include", os.path.abspath(copy_pack), *_slave_flags(line))
    return c_source("proxies.c", _REQUIRE_COPY + proxies, ("-O2", *header))


def _slave_flags(line: LinkLine) -> Iterator[str]:
    """Those on the link line that the user's header may need."""
    for name, value in line.driver_options:
        if name[:1] in ("I", "D", "U") or name in ("isystem", "iquote", "msimd", "mieee", "mftz"):
            yield from filter(None, ("-" + name, value))


def _proxy(symbol: str) -> str:
    result, *parameters = proxy_fields(symbol)
    members = "".join(
        f"    unsigned char a{n}[{it.size}] __attribute__((aligned({it.alignment})));\n"
        if it.kind == COPY_BY_REFERENCE
        else f"    {_c_type(it)} a{n};\n"
        for n, it in enumerate(parameters)
    )
    return _PROXY.format(
        name=without_prefix(symbol),
        result=_c_type(result),
        types=", ".join(map(_c_type, parameters)) or "void",
        members=members,
        arguments=", ".join(f"pack.a{n}" for n in range(len(parameters))),
    )


def _c_type(field: PackedArgument) -> str:
    if field.kind in (SIGNED, UNSIGNED):
        width = {1: "char", 2: "short", 4: "int"}.get(field.size, "long")
        return f"{'signed' if field.kind == SIGNED else 'unsigned'} {width}"
    if field.kind == FLOAT:
        return "float" if field.size == 4 else "double"
    return "void" if field.kind == VOID else "void *"
