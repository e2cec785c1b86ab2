"""Whether a kernel waits for its transfers: which may be in flight here, and what is the reply?

One walk follows one reply word. Its state is a set of Cases, one for each way to get to a place.
Some of those ways may be impossible, so a mistake counts only if it is one in every case.
"""

from typing import Dict, FrozenSet, Iterable, List, NamedTuple, Optional, Set, Tuple

from swlink.advice.mistakes import Mistake
from swlink.advice.polling import Goal, goal_of, spins, waits_alone
from swlink.advice.run import data
from swlink.advice.run.activation import Activation, Touch, Transfer
from swlink.advice.run.data import EXACT, Datum, Place
from swlink.advice.walk import Walk
from swlink.opcodes import runtime

_MOST_CASES, _HIGHEST_COUNT, _NEAR = 64, 16, 64
# An instruction, in one activation.
Step = Tuple[Activation, int]

_NEVER_ENDS = Mistake(
    "the wait for the DMA at {at} can never end: its loop does not read the reply",
    "declare the reply word volatile",
)
_NO_WAIT = Mistake(
    "the buffer of the DMA at {at} is %s with no wait for its reply",
    "wait for the reply word of that transfer first",
)
_TOO_SOON = Mistake(
    "the buffer of the DMA at {at} is %s too soon: the wait is for %d, and the reply gets to %d",
    "wait for the count of all the transfers",
)
_NEVER_COMES = Mistake(
    "the wait for %d never ends: with the DMA at {at}, the reply only gets to %d",
    "wait for the number of transfers since the reply was cleared",
)
_NOT_CLEARED = Mistake(
    "the wait for %d ends too soon the next time: the reply of the DMA at {at} is not cleared",
    "clear the reply before each transfer, or count on",
)
_LEFT_IN_FLIGHT = Mistake(
    "the function returns while the DMA at {at} uses its frame",
    "wait for the reply before the return",
)


class Case(NamedTuple):
    # What the reply will hold once all has arrived. None if that is not known.
    total: Optional[int] = None
    flying: FrozenSet[Step] = frozenset()
    # How many of those a wait has shown to be done, without showing which.
    landed: int = 0
    # Whether the reply was read and not yet tested; and whether it has just failed a test.
    was_read: bool = False
    has_failed: bool = False
    # The last wait that was passed, its number, and whether a transfer has started since.
    last_wait: Optional[Step] = None
    awaited: int = 0
    is_outdated: bool = False


class WaitMistake(NamedTuple):
    where: Step
    transfer: Step
    mistake: Mistake


Cases = FrozenSet[Case]
# Stands for more cases than are worth following.
_TOO_MANY = Case(landed=-1)


class WaitWalk(Walk[Cases]):
    def __init__(
        self, reply: Place, users: Set[Activation], is_shared: bool, may_throw: bool
    ) -> None:
        """`users` may get to the reply. With `is_shared`, another core may add to it."""
        super().__init__(may_throw)
        self._reply, self._users, self._is_shared = reply, users, is_shared
        self.started: Set[Step] = set()
        self.unchecked: Set[Step] = set()
        # By the place and the check: the mistake, as long as every case there has had it.
        self._verdicts: Dict[Tuple[Step, str], Optional[WaitMistake]] = {}

    def run(self, start: Activation) -> None:
        cases, _ = self.through(start, frozenset([Case()]))
        self.lose_track(0, cases or frozenset())

    def mistakes(self) -> List[WaitMistake]:
        """The first for each transfer."""
        verdicts = reversed(list(filter(None, self._verdicts.values())))
        return list({verdict.transfer: verdict for verdict in verdicts}.values())

    def join(self, one: Cases, other: Cases) -> Cases:
        both = one | other
        if len(both) <= _MOST_CASES and _TOO_MANY not in both:
            return both
        self.lose_track(0, both)
        return frozenset([_TOO_MANY])

    def enters(self, callee: Activation, state: Cases) -> bool:
        return callee in self._users or any(case.flying for case in state)

    def lose_track(self, address: int, state: Cases) -> Cases:
        return frozenset(map(self._give_up, state))

    def step(self, activation: Activation, address: int, state: Cases) -> Optional[Cases]:
        here, call = (activation, address), activation.library_calls.get(address)
        does = call.function.does if call else None
        if address in activation.unseen or address in activation.disturbances:
            return self.lose_track(address, state)
        if does in (runtime.ORDER, runtime.REMOTE, runtime.RETURN_TWICE):
            return self.lose_track(address, state)
        if call and does == runtime.WAIT and data.exact_place(call.arguments[0]) == self._reply:
            count = call.arguments[1]
            return self._wait(here, Goal(count if isinstance(count, int) else None), True, state)
        if call and does == runtime.WAIT and self._may_be_reply(call.arguments[0], 4):
            return self.lose_track(address, state)
        touches = activation.touches.get(address, [])
        for touch, first in zip(touches, activation.first_touches.get(address, touches)):
            state = self._touch_reply(touch, self._touch_buffers(here, touch, first, state))
        if address in activation.transfers:
            state = self._start(here, activation.transfers[address], state)
        return state

    def cross(self, activation: Activation, block: int, to: int, state: Cases) -> Optional[Cases]:
        here = activation, activation.routine.blocks[block].addresses.stop - 4
        goal = goal_of(activation, block, to, self._reply)
        if any(case.flying for case in state) and spins(activation, block):
            # `if (error) for (;;);` is no wait.
            is_wait = block in activation.tests or not activation.may_return
            hung = [case.flying if is_wait or case.has_failed else () for case in state]
            self._judge(here, [_blame(here, flying, _NEVER_ENDS) for flying in hung], "spin")
        elif goal is None:
            state = frozenset(case._replace(has_failed=False) for case in state)
        if goal is None:
            return state
        if not goal.is_met:
            return frozenset(case._replace(was_read=False, has_failed=True) for case in state)
        return self._wait(here, goal, waits_alone(activation, block, self._reply), state)

    def leave(self, activation: Activation, block: int, state: Cases) -> Cases:
        here = activation, activation.routine.blocks[block].addresses.stop - 4
        frame = data.Region(data.FRAME, (activation.routine.entry,))
        verdicts, after = [], set()
        for case in state:
            local = [it for it in case.flying if frame in (self._reply.region, _buffer(it).region)]
            is_proved = not case.was_read and len(local) > case.landed
            verdicts.append(_blame(here, local if is_proved else (), _LEFT_IN_FLIGHT))
            after.add(self._give_up(case) if local or frame == self._reply.region else case)
        # One return that is reached with nothing in flight shows that the others may be dead ends.
        self._judge((activation, activation.routine.entry), verdicts, "return")
        return frozenset(after)

    def _give_up(self, case: Case) -> Case:
        self.unchecked |= case.flying
        return Case()

    def _judge(self, where: Step, verdicts: List[Optional[WaitMistake]], check: str) -> None:
        for verdict in filter(None, verdicts):
            self.unchecked.add(verdict.transfer)
        if not all(verdicts):
            self._verdicts[where, check] = None
        elif verdicts:
            first = min(filter(None, verdicts), key=lambda it: (it.transfer[1], it.mistake.cause))
            self._verdicts.setdefault((where, check), first)

    def _may_be_reply(self, target: Datum, size: int) -> bool:
        return any(_may_overlap(place, size, self._reply, 4) for place in data.targets(target))

    def _start(self, here: Step, transfer: Transfer, state: Cases) -> Cases:
        """It uses its own buffer too: a put reads it, and a get writes it."""
        reply, size = transfer.operands.get("reply"), transfer.operands["bytes"]
        if transfer.direction == runtime.PUT:
            use = Touch(transfer.operands["local"], size if isinstance(size, int) else 0, False)
            state = self._touch_buffers(here, use, use, state)
        if reply is None or not self._may_be_reply(reply, 4):
            return state
        if data.exact_place(reply) != self._reply:
            return self.lose_track(0, state)
        self.started.add(here)
        cases = set()
        for case in state:
            is_counted = case.total is not None and case.total < _HIGHEST_COUNT
            total = (case.total or 0) + 1 if is_counted else None
            flying, landed = case.flying | {here}, max(case.landed, 0)
            cases.add(case._replace(total=total, flying=flying, landed=landed, is_outdated=True))
        return frozenset(cases)

    def _touch_reply(self, touch: Touch, state: Cases) -> Cases:
        is_exact = data.exact_place(touch.target) == self._reply
        if not is_exact and not self._may_be_reply(touch.target, touch.size):
            return state
        if not touch.is_store:
            # sw5cc moves the first load of a wait, and later transfers, above a transfer.
            return frozenset(case._replace(was_read=True) for case in state)
        total = touch.stored if is_exact and isinstance(touch.stored, int) else None
        cases = set()
        for case in state:
            self.unchecked |= case.flying
            # What is still in flight will add to the new value.
            cases.add(Case() if case.flying else Case(total, last_wait=case.last_wait))
        return frozenset(cases)

    def _touch_buffers(self, here: Step, touch: Touch, first: Touch, state: Cases) -> Cases:
        """`first` is the same access in a loop's first turn, when its index is still known."""
        verdicts, after = [], set()
        for case in state:
            rivals = [it for it in case.flying if _conflicts(it, touch)]
            hit = [it for it in rivals if _surely_hits(it, touch) or _surely_hits(it, first)]
            self.unchecked.update(rivals)
            verdict = None
            if hit and not case.was_read and not case.landed:
                verb = "written" if touch.is_store else "read"
                if case.last_wait and not case.is_outdated and case.total is not None:
                    verdict = _blame(here, hit, _TOO_SOON, verb, case.awaited, case.total)
                else:
                    verdict = _blame(here, hit, _NO_WAIT, verb)
            elif rivals and case.was_read:
                case = self._give_up(case)
            elif hit:
                case = case._replace(flying=case.flying.difference(hit), landed=case.landed - 1)
            verdicts.append(verdict)
            after.add(case)
        self._judge(here, verdicts, "write" if touch.is_store else "read")
        return frozenset(after)

    def _wait(self, here: Step, goal: Goal, is_alone: bool, state: Cases) -> Optional[Cases]:
        """The reply has met its goal. With `is_alone`, nothing else ends the wait."""
        count, wait = goal.number, self.calls[-1] if self.calls and not self._is_own(here) else here
        if count is None or self._is_shared:
            return self.lose_track(0, state)
        never, again, after = [], [], set()
        for case in state:
            total, passed = case.total, Case(case.total, last_wait=wait, awaited=count)
            is_short = total is not None and total < count
            never.append(
                _blame(here, case.flying, _NEVER_COMES, count, total) if is_short else None
            )
            is_early = total is not None and total > count
            if case.last_wait == wait and case.is_outdated and total is not None:
                is_stale = is_early and case.awaited == count
                again.append(_blame(here, case.flying if is_stale else (), _NOT_CLEARED, count))
            if total is None:
                # Only a wait for one transfer shows what the reply held before.
                self.unchecked |= case.flying
                after.add(passed._replace(total=count) if len(case.flying) == 1 else Case())
            elif is_early:
                landed = max(len(case.flying) - (total - count), 0)
                after.add(passed._replace(flying=case.flying, landed=landed))
            elif not is_short:
                after.add(passed)
        if is_alone:
            self._judge(here, never, "never")
            self._judge(here, again, "again")
        return frozenset(after) or None

    def _is_own(self, here: Step) -> bool:
        """A wait in a helper is told from the others by its call."""
        return any(start[0] is here[0] for start in self.started)


def _blame(
    where: Step, transfers: Iterable[Step], mistake: Mistake, *details: object
) -> Optional[WaitMistake]:
    transfer = max(transfers, key=lambda step: step[1], default=None)
    if transfer is None:
        return None
    return WaitMistake(
        where, transfer, mistake._replace(cause=mistake.cause % details, other=transfer[1])
    )


def _transfer(step: Step) -> Transfer:
    return step[0].transfers[step[1]]


def _buffer(step: Step) -> Place:
    places = data.targets(_transfer(step).operands["local"])
    return places[0] if len(places) == 1 else data.SOME_LOCAL


def _length(step: Step) -> int:
    """0 if it is not known."""
    operands = _transfer(step).operands
    size = operands["bytes"]
    return size if isinstance(size, int) and operands.get("mode", 0) in (0, 1) else 0


def _conflicts(transfer: Step, touch: Touch) -> bool:
    """The buffer of a get may not be read, nor that of a put written."""
    if _transfer(transfer).direction == (runtime.GET if touch.is_store else runtime.PUT):
        return False
    buffers = data.targets(_transfer(transfer).operands["local"])
    pairs = ((place, buffer) for place in data.targets(touch.target) for buffer in buffers)
    return any(_may_overlap(it, touch.size, buffer, _length(transfer)) for it, buffer in pairs)


def _may_overlap(one: Place, size: int, other: Place, other_size: int) -> bool:
    """In a frame, an index is taken to stay near its array. A size of 0 is not known."""
    if data.MAIN in (data.memory_of(one), data.memory_of(other)):
        return False
    if not one.region.key or not other.region.key:
        return True
    if one.region != other.region:
        return False
    is_exact = one.spread == other.spread == EXACT and size and other_size
    if not is_exact and one.region.kind != data.FRAME:
        return True
    slack = 0 if one.spread == other.spread == EXACT else _NEAR
    stop, other_stop = one.offset + (size or _NEAR), other.offset + (other_size or _NEAR)
    if one.spread == EXACT and size:
        return other.offset < stop and one.offset < other_stop + slack
    return other.offset < stop + slack and one.offset < other_stop + slack


def _surely_hits(transfer: Step, touch: Touch) -> bool:
    buffer, length, places = _buffer(transfer), _length(transfer), data.targets(touch.target)
    if not _transfer(transfer).direction or buffer.spread != EXACT or len(places) > 1:
        return False
    place = places[0]
    if place.region != buffer.region:
        return False
    if place.spread == EXACT:
        return buffer.offset <= place.offset < buffer.offset + max(length, 1)
    # One ldm_malloc may make several blocks.
    is_one = buffer.region.kind == data.LDM_VARIABLE
    return is_one and buffer.offset == 0 and length >= buffer.region.size > 0
