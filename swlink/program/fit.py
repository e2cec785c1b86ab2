"""Which opcode model describes a file. The ELF header is the same for every chip."""

from typing import Iterable, Optional

from swlink.opcodes.instruction import GP, LOAD, NOP, OFFSET, RETURN_ADDRESS, ZERO, Instruction
from swlink.opcodes.machine import machine_for
from swlink.opcodes.model import Model
from swlink.program.code import SlaveCode


def choose_model(code: SlaveCode, models: Iterable[Model]) -> Optional[Model]:
    """The first that decodes every relocated site."""
    return next((it for it in models if _fits(code, it)), None) if code.spans else None


def _fits(code: SlaveCode, given: Model) -> bool:
    machine = machine_for(given)
    model, words, start = machine.model, code.words, code.start
    if not code.loads and not code.gp_pairs:
        ret = model.formats.get("ret")
        return ret is not None and ret.encode(rb=RETURN_ADDRESS) in words
    high_mask = ~model.ldih.fields["disp"].mask
    low_mask = ~model.ldi.fields["disp"].mask
    pairs = {
        (words[(high - start) >> 2] & high_mask, words[(low - start) >> 2] & low_mask)
        for high, low in code.gp_pairs.items()
    }
    loads = set(machine.shapes(word for _, _, _, word in code.loads))
    # Without a pair to confirm the register fields, a load must show them by using gp itself.
    return all(_is_gp_pair(model, *pair) for pair in pairs) and all(
        _is_load(machine.decoded[word], any_base=bool(pairs)) for word in loads
    )


def _is_gp_pair(model: Model, high: int, low: int) -> bool:
    return (
        model.ldih.matches(high)
        and model.ldi.matches(low)
        and model.ldih.fields["ra"].read(high) == model.ldi.fields["rb"].read(low)
    )


def _is_load(load: Instruction, any_base: bool) -> bool:
    """A GOT load, or one of the forms that patching gives it."""
    if load.kind == LOAD:
        return load.width == 8 and (any_base or load.base in (GP, ZERO))
    return load.kind in (OFFSET, NOP) and load.base == ZERO
