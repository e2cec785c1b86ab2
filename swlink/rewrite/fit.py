"""Which opcode model describes a file. The ELF header is the same for every chip."""

from collections import Counter
from typing import Iterable, Optional, Tuple

from swlink.opcodes.model import GP, RETURN_ADDRESS, ZERO, Model
from swlink.rewrite.code import SlaveCode


def choose_model(code: SlaveCode, models: Iterable[Model], tolerant: bool) -> Optional[Model]:
    """The first that decodes every relocated site; or, if `tolerant`, most of them."""
    if not code.sections:
        return None
    for model in models:
        fitting, total = _score(code, model)
        if fitting and (fitting == total or (tolerant and 2 * fitting > total)):
            return model
    return None


def _score(code: SlaveCode, model: Model) -> Tuple[int, int]:
    if not code.sites and not code.gp_pairs:
        return int(_has_returns(code, model)), 1
    words, start = code.words, code.start
    high_mask = ~model.ldih.fields["disp"].mask
    low_mask = ~model.ldi.fields["disp"].mask
    pairs = Counter(
        (words[(high - start) >> 2] & high_mask, words[(low - start) >> 2] & low_mask)
        for high, low in code.gp_pairs.items()
    )
    loads = Counter(words[(site.address - start) >> 2] for site in code.sites)
    fitting = sum(count for pair, count in pairs.items() if _is_gp_pair(model, *pair))
    # Without a pair to confirm the register fields, a load must show them by using gp itself.
    any_base = bool(fitting)
    fitting += sum(count for word, count in loads.items() if _is_load(model, word, any_base))
    return fitting, len(code.gp_pairs) + len(code.sites)


def _is_gp_pair(model: Model, high: int, low: int) -> bool:
    return (
        model.ldih.matches(high)
        and model.ldi.matches(low)
        and model.ldih.fields["ra"].read(high) == model.ldi.fields["rb"].read(low)
    )


def _is_load(model: Model, word: int, any_base: bool) -> bool:
    """A GOT load, or one of the forms that patching gives it."""
    if model.ldl.matches(word):
        return any_base or model.ldl.fields["rb"].read(word) in (GP, ZERO)
    found = model.decode(word)
    return found is not None and found.mnemonic in ("ldi", "nop") and found.rb == ZERO


def _has_returns(code: SlaveCode, model: Model) -> bool:
    ret = model.formats.get("ret")
    return ret is not None and ret.encode(rb=RETURN_ADDRESS) in code.words
