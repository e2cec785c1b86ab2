"""Which values deserve a slot when not all can have one."""

from typing import Dict, Iterable, List, Set, Tuple

from swlink.names.demangle import PREFIX, demangle, run_demangler, without_prefix
from swlink.names.remangle import outline
from swlink.opcodes.model import Model
from swlink.rewrite.loads import Load
from swlink.rewrite.loops import loop_depths
from swlink.rewrite.program import Program


def rank(
    program: Program, model: Model, wanted: Dict[int, List[Load]], preferred: Set[int]
) -> List[int]:
    """The preferred first; then by the deepest loop that loads them; then by their sites."""
    depths = loop_depths(program.code, model)

    def heat(value: int) -> Tuple[int, ...]:
        site_depths = [depths.get(load.site.address, 0) for load in wanted[value]]
        deepest = max(site_depths)
        return value in preferred, deepest, site_depths.count(deepest), len(site_depths)

    return sorted(wanted, key=heat, reverse=True)


def values_by_name(program: Program, loads: Iterable[Load]) -> Dict[str, Set[int]]:
    """Each loaded value under every name that a user might give to --prefer."""
    values: Dict[str, Set[int]] = {}
    for load in loads:
        if load.value is not None:
            for name in (program.symbols.name(load.site.symbol), program.name_of_value(load.value)):
                if name:
                    values.setdefault(name.partition("+")[0], set()).add(load.value)
    spellings: Dict[str, Set[int]] = {}
    qualified = run_demangler(map(without_prefix, values), ["--no-params"])
    for name, signature in demangle(values).items():
        full = qualified[without_prefix(name)]
        parts = outline(full)
        for spelling in (name, without_prefix(name), signature, full, "::".join(parts), parts[-1]):
            for prefix in ("", PREFIX):
                spellings.setdefault(prefix + spelling, set()).update(values[name])
    return spellings
