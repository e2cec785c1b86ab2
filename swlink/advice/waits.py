"""Whether a kernel waits for its transfers: which may be in flight here, and what is the reply?

One walk follows one reply word. Its state is a set of Cases, one for each way to get to a place.
Some of those ways may be impossible, so a mistake counts only if it is one in every case.
"""

from typing import Dict, FrozenSet, Iterable, List, NamedTuple, Optional, Sequence, Set, Tuple

from swlink.advice import overlap, polling
from swlink.advice.mistakes import Mistake
from swlink.advice.polling import Goal
from swlink.advice.run import data
from swlink.advice.run.activation import Activation, Touch, Transfer
from swlink.advice.run.data import Datum, Place, Region
from swlink.advice.walk import Walk
from swlink.opcodes import runtime

_MOST_CASES, _HIGHEST_COUNT = 64, 16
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
    # Whether the kernel has started no transfer yet; and whether it stands for too many cases.
    is_first: bool = False
    is_crowd: bool = False


class WaitMistake(NamedTuple):
    where: Step
    transfer: Step
    mistake: Mistake


Cases = FrozenSet[Case]
_TOO_MANY = Case(is_crowd=True)


class WaitWalk(Walk[Cases]):
    def __init__(
        self, reply: Place, repeated: Set[Region], is_shared: bool, may_throw: bool
    ) -> None:
        """Each of `repeated` may be several blocks. With `is_shared`, others add to the reply."""
        super().__init__(may_throw)
        self._reply, self._repeated, self._is_shared = reply, repeated, is_shared
        self.started: Set[Step] = set()
        self.unchecked: Set[Step] = set()
        # As in `if (turn == 0) get(…)`, which may start only once.
        self._occasional: Set[Step] = set()
        # By the place and the check: the mistake, as long as every case there has had it.
        self._verdicts: Dict[Tuple[Step, str], Optional[WaitMistake]] = {}

    def run(self, start: Activation) -> None:
        cases, _ = self.through(start, frozenset([Case(is_first=True)]))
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

    def lose_track(self, address: int, state: Cases) -> Cases:
        return frozenset(map(self._give_up, state))

    def step(self, activation: Activation, address: int, state: Cases) -> Optional[Cases]:
        here, call = (activation, address), activation.library_calls.get(address)
        does = call.function.does if call else None
        if address in activation.unseen or address in activation.disturbances:
            return self.lose_track(address, state)
        if does in (runtime.ORDER, runtime.REMOTE, runtime.RETURN_TWICE, runtime.FREE_ALL):
            return self.lose_track(address, state)
        if call and does in (runtime.FREE, runtime.STDIO, runtime.FORMAT):
            self._hand_over(call.arguments, state)
        if call and does == runtime.WAIT and data.exact_place(call.arguments[0]) == self._reply:
            count = call.arguments[1]
            return self._wait(here, Goal(count if isinstance(count, int) else None), True, state)
        if call and does == runtime.WAIT and self._may_be_reply(call.arguments[0]):
            return self.lose_track(address, state)
        touches = activation.touches.get(address, [])
        for touch, first in zip(touches, activation.first_touches.get(address, touches)):
            state = self._touch_buffers(here, touch, first, state)
            if self._touches_reply(here, touch):
                state = self._touch_reply(touch, state)
        if address in activation.transfers:
            state = self._start(here, activation.transfers[address], state)
        return state

    def cross(self, activation: Activation, block: int, to: int, state: Cases) -> Optional[Cases]:
        here = activation, activation.routine.blocks[block].addresses.stop - 4
        goal = polling.goal_of(activation, block, to, self._reply)
        if any(case.flying for case in state) and polling.spins(activation, block):
            # `if (error) for (;;);` is no wait, nor is the end of a function like `die`.
            is_wait = not activation.may_return and self._is_own(here)
            is_tested = block in activation.tests
            hung = [
                case.flying if is_wait or case.has_failed or (is_tested and case.was_read) else ()
                for case in state
            ]
            self._judge(here, [_blame(here, flying, _NEVER_ENDS) for flying in hung], "spin")
        elif goal is None:
            state = frozenset(case._replace(has_failed=False) for case in state)
        if goal is None:
            return state
        if not goal.is_met:
            return frozenset(case._replace(was_read=False, has_failed=True) for case in state)
        if not all(case.was_read for case in state):  # it may test an old copy
            return self.lose_track(0, state)
        return self._wait(here, goal, polling.waits_alone(activation, block, self._reply), state)

    def leave(self, activation: Activation, block: int, state: Cases) -> Cases:
        here = activation, activation.routine.blocks[block].addresses.stop - 4
        frame = data.Region(data.FRAME, (activation.routine.entry,))
        verdicts, after = [], set()
        for case in state:
            regions = {it: overlap.buffer_of(_transfer(it)).region for it in case.flying}
            local = [it for it in case.flying if frame in (self._reply.region, regions[it])]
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

    def _may_be_reply(self, target: Datum) -> bool:
        return overlap.may_reach(Touch(target, 4, is_store=False), self._reply)

    def _hand_over(self, pointers: Sequence[Datum], state: Cases) -> None:
        """The runtime may print or free a buffer, or the reply."""
        places = [place for pointer in pointers for place in data.targets(pointer)]
        regions = {place.region for place in places}
        flying = {transfer for case in state for transfer in case.flying}
        for transfer in flying:
            if regions & {self._reply.region, overlap.buffer_of(_transfer(transfer)).region}:
                self.unchecked.add(transfer)

    def _start(self, here: Step, transfer: Transfer, state: Cases) -> Cases:
        reply, use = transfer.operands.get("reply"), overlap.use_of_buffer(transfer)
        state = self._touch_buffers(here, use, use, state)
        if reply is None or not self._may_be_reply(reply):
            return state
        is_one_of_many = overlap.buffer_of(transfer).region in self._repeated
        if data.exact_place(reply) != self._reply or is_one_of_many:
            return self.lose_track(0, state)
        self.started.add(here)
        if not self._is_repeated(here):
            self._occasional.add(here)
        cases = set()
        for case in state:
            total = None if case.total in (None, _HIGHEST_COUNT) else (case.total or 0) + 1
            case = case._replace(is_outdated=True, is_first=False, is_crowd=False)
            cases.add(case._replace(total=total, flying=case.flying | {here}))
        return frozenset(cases)

    def _touches_reply(self, here: Step, touch: Touch) -> bool:
        """From far along a frame, an index may test or clear it, as in `slots[k].reply`."""
        if overlap.is_near(touch, self._reply):
            return True
        if touch.is_store and not isinstance(touch.stored, int):
            return False
        if not overlap.may_reach(touch, self._reply):
            return False
        activation, address = here
        is_of_a_buffer = any(overlap.starts_in(_transfer(it), touch) for it in self.started)
        return not is_of_a_buffer or polling.polls(activation, activation.routine.block_at(address))

    def _touch_reply(self, touch: Touch, state: Cases) -> Cases:
        if not touch.is_store:
            # sw5cc moves the first load of a wait, and later transfers, above a transfer.
            return frozenset(case._replace(was_read=True) for case in state)
        total = None
        if data.exact_place(touch.target) == self._reply and isinstance(touch.stored, int):
            total = touch.stored if 0 <= touch.stored <= _HIGHEST_COUNT else None
        cases = set()
        for case in state:
            self.unchecked |= case.flying
            cleared = Case(total, last_wait=case.last_wait, is_first=case.is_first)
            # What is still in flight will add to the new value.
            cases.add(Case() if case.flying else cleared)
        return frozenset(cases)

    def _touch_buffers(self, here: Step, touch: Touch, first: Touch, state: Cases) -> Cases:
        """`first` is the same access in a loop's first turn, when its index is still known."""
        # A test may skip that turn, as in `if (!is_edge[i])`.
        if first != touch and any(case.flying for case in state) and not self._is_repeated(here):
            first = touch
        verdicts, after = [], set()
        for case in state:
            if case.is_first and self._spoils_each_turn(here, touch):
                after.add(case)
                continue
            rivals = [it for it in case.flying if overlap.conflicts(_transfer(it), touch)]
            hit = [
                it
                for it in rivals
                if any(overlap.surely_spoils(_transfer(it), turn) for turn in (touch, first))
            ]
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

    def _spoils_each_turn(self, here: Step, touch: Touch) -> bool:
        """As in `for (…) { fill(tile); put(tile); }`, whose first turn proves nothing right."""
        activation, address = here
        return any(
            overlap.surely_spoils(transfer, touch)
            and polling.is_in_each_turn(activation, start, of=address)
            and polling.is_in_each_turn(activation, address, of=start)
            for start, transfer in activation.transfers.items()
        )

    def _wait(self, here: Step, goal: Goal, is_alone: bool, state: Cases) -> Optional[Cases]:
        """The reply has met its goal. With `is_alone`, nothing else ends the wait."""
        count = goal.number
        # A wait in a helper is told from the others by its call.
        wait = self.calls[-1] if self.calls and not self._is_own(here) else here
        if count is None or self._is_shared:
            return self.lose_track(0, state)
        never, again, after = [], [], set()
        for case in state:
            total, passed = case.total, Case(case.total, last_wait=wait, awaited=count)
            is_short = total is not None and total < count
            if is_short:  # it hangs, if that way is possible
                self.unchecked.update(*(other.flying for other in state))
            never.append(
                _blame(here, case.flying, _NEVER_COMES, count, total) if is_short else None
            )
            is_early = total is not None and total > count
            if case.last_wait == wait and case.is_outdated and total is not None:
                stale = case.flying if is_early and case.awaited == count else frozenset()
                self.unchecked |= stale
                again.append(_blame(here, stale - self._occasional, _NOT_CLEARED, count))
            if total is None:
                # Only a wait for one transfer shows what the reply held before.
                self.unchecked |= case.flying
                after.add(passed._replace(total=count) if len(case.flying) == 1 else Case())
            elif is_early:
                self.unchecked.update(case.flying if goal.is_exact else ())
                landed = max(len(case.flying) - (total - count), 0)
                after.add(passed._replace(flying=case.flying, landed=landed))
            elif not is_short:
                after.add(passed)
        if is_alone:
            self._judge(here, never, "never")
            self._judge(here, again, "again")
        return frozenset(after) or None

    def _is_repeated(self, here: Step) -> bool:
        return polling.is_repeated([here, *reversed(self.calls)])

    def _is_own(self, here: Step) -> bool:
        """Whether its function has started a transfer itself."""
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
