"""What the runtime's functions and the `dma` instruction do to a run. See isa/runtime.json."""

from typing import Dict, List, Mapping, Optional, Sequence, Tuple

from swlink.advice.run import data
from swlink.advice.run.activation import Activation, LibraryCall, Touch, Transfer
from swlink.advice.run.arithmetic import field, plus
from swlink.advice.run.core import Core
from swlink.advice.run.data import ANY_NUMBER, ANYTHING, FROM_HOST, Datum, Lanes
from swlink.opcodes import runtime
from swlink.opcodes.instruction import SP, Instruction
from swlink.opcodes.runtime import RuntimeFunction
from swlink.opcodes.table import Convention, DescriptorField

_DIRECTIONS = {0: runtime.PUT, 1: runtime.GET, 2: runtime.PUT, 3: runtime.GET}
_BARRIER, _BROADCAST_MODES = 5, (1, 3)
_ADDRESSES = ("main", "local", "reply")


def call_library(
    core: Core,
    activation: Activation,
    path: Tuple[int, ...],
    function: RuntimeFunction,
    entry: int,
    convention: Convention,
) -> Datum:
    """`path` are the calls that lead here, this one last. Returns the result."""
    address, does = path[-1], function.does
    given = _arguments(core, convention, max(len(function.arguments), 3))
    result: Datum = ANY_NUMBER
    if does in runtime.TRANSFERS:
        _start(core, activation, address, _called_transfer(core, function, given, convention))
    elif does in runtime.ALLOCATORS:
        sizes = data.numbers(given[0]) if does == runtime.ALLOCATE else []
        result = data.pointer_to(core.statics.block(path, sizes))
    elif does == runtime.ALLOCATE_IN_MAIN:
        result = FROM_HOST
    elif does in (runtime.COPY, runtime.FILL):
        result = given[0]
        _copy_or_fill(core, activation, address, does, given)
    elif does in (runtime.QUOTIENT, runtime.REMAINDER):
        result = _divide(does, *map(core.get, convention.division_arguments))
    elif does == runtime.READ:
        activation.touches[address] = [Touch(core.as_address(given[0]), 0, is_store=False)]
    elif does == runtime.FORMAT:
        core.fill(core.as_address(given[0]), ANY_NUMBER, ANY_NUMBER)
    elif does == runtime.REMOTE:
        core.hand_to_stranger(_arguments(core, convention, 8), ANY_NUMBER)
    activation.library_calls[address] = LibraryCall(function, entry, given, result)
    return result


def start_inline(
    core: Core,
    activation: Activation,
    address: int,
    dma: Instruction,
    layout: Mapping[str, DescriptorField],
) -> None:
    descriptor = core.get(dma.first)
    lanes = descriptor.values if isinstance(descriptor, Lanes) else (descriptor, ANY_NUMBER)
    operands = {role: field(lanes[it.lane], it.shift, it.width) for role, it in layout.items()}
    # No finding rests on the direction alone, so a descriptor that is doubted will do.
    operation = data.as_bits(operands.pop("operation"))
    code = operation.ones if operation.known == data.ALL_BITS else None
    if code == _BARRIER:
        activation.disturbances.add(address)
        return
    reply = data.as_bits(operands["reply"])
    if reply.address and not reply.shift:
        operands["reply"] = reply.address
    operands.update(main=core.get(dma.base), local=core.get(dma.third))
    direction = None if code is None else _DIRECTIONS.get(code)
    transfer = Transfer(direction, operands, {"main": dma.base, "local": dma.third})
    _start(core, activation, address, transfer)


def start_unknown(activation: Activation, address: int) -> None:
    """For a call through a pointer, which may start one."""
    operands = dict.fromkeys([*_ADDRESSES, "bytes"], ANYTHING)
    activation.transfers[address] = Transfer(None, dict(operands), {})


def _arguments(core: Core, convention: Convention, count: int) -> List[Datum]:
    given = [core.get(register) for register in convention.arguments[:count]]
    on_stack = range(count - len(given))
    return given + [core.load(plus(core.get(SP), 8 * number), 8) for number in on_stack]


def _called_transfer(
    core: Core, function: RuntimeFunction, given: Sequence[Datum], convention: Convention
) -> Transfer:
    operands: Dict[str, Datum] = dict(zip(function.arguments, given))
    registers = dict(zip(function.arguments, convention.arguments))
    for role in operands.keys() - _ADDRESSES:
        if function.is_by_reference:
            operands[role] = core.load_argument(operands[role])
            registers.pop(role, None)
        else:
            operands[role] = data.halves(operands[role]).low  # an int
    is_broadcast = function.does == runtime.BROADCAST
    return Transfer(
        runtime.GET if is_broadcast else function.does, operands, registers, is_broadcast
    )


def _start(core: Core, activation: Activation, address: int, transfer: Transfer) -> None:
    operands = transfer.operands
    for role in operands.keys() & _ADDRESSES:
        operands[role] = core.as_address(operands[role])
    mode = data.as_bits(operands.get("mode", 0))
    if mode.known != data.ALL_BITS or mode.ones in _BROADCAST_MODES:
        transfer = transfer._replace(is_broadcast=True)
    activation.transfers[address] = transfer
    # In other modes the bytes are divided among cores.
    size = operands["bytes"] if mode.known == data.ALL_BITS and mode.ones <= 1 else ANY_NUMBER
    if transfer.direction == runtime.PUT:
        core.copy(FROM_HOST, operands["local"], size)
    elif data.MAIN not in data.memories(operands["local"]):
        core.fill(operands["local"], size, core.load(FROM_HOST, 8))
    if "reply" in operands and data.exact_place(operands["reply"]):
        core.watch_reply(operands["reply"])


def _copy_or_fill(
    core: Core, activation: Activation, address: int, does: str, given: Sequence[Datum]
) -> None:
    target, size = core.as_address(given[0]), given[2]
    length = size if isinstance(size, int) else 0
    touches = [Touch(target, length, is_store=True)]
    if does == runtime.COPY:
        source = core.as_address(given[1])
        touches.append(Touch(source, length, is_store=False))
        core.copy(target, source, size)
    else:
        core.fill(target, size, 0 if given[1] == 0 else ANY_NUMBER)
    activation.touches[address] = touches
    activation.first_touches.setdefault(address, touches)


def _divide(does: str, dividend: Datum, divisor: Datum) -> Datum:
    """Where neither is negative, all the kinds of division agree."""
    result: Optional[int] = None
    if isinstance(dividend, int) and isinstance(divisor, int) and dividend >= 0 and divisor > 0:
        result = dividend // divisor if does == runtime.QUOTIENT else dividend % divisor
    return ANY_NUMBER if result is None else result
