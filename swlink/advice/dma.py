"""Each transfer of a program, over all the ways in which it is reached: its ends, and its wait."""

from functools import partial
from typing import Dict, Iterator, List, NamedTuple, Optional, Set

from swlink.advice.findings import DMA, Finding
from swlink.advice.mistakes import Judge
from swlink.advice.naming import Namer
from swlink.advice.reach import UNUSED, Reach, Usage
from swlink.advice.run import data
from swlink.advice.run.activation import Activation
from swlink.advice.run.calls import Run
from swlink.advice.run.data import UNKNOWN, Place
from swlink.advice.transfers import ENDS, WAIT, Buffer, TransferCheck
from swlink.advice.waits import Step, WaitWalk
from swlink.analysis.facts import Facts
from swlink.names.demangle import plain_name
from swlink.opcodes import runtime
from swlink.system.graphs import reachable


class CheckedTransfer(NamedTuple):
    address: int
    direction: Optional[str]
    # The memory at each end, and the lengths, if they are known.
    main: str
    local: str
    sizes: List[int]
    mistakes: List[Finding]
    unchecked: List[str]
    usage: Usage


class DmaChecker:
    def __init__(self, facts: Facts, run: Run, reach: Reach, judge: Judge, namer: Namer) -> None:
        self._facts, self._run, self._reach = facts, run, reach
        self._judge, self._namer = judge, namer
        self._waited: Set[Step] = set()
        self._not_waited: Set[Step] = set()
        self._wait_findings: Dict[Step, Finding] = {}

    def check(self) -> List[CheckedTransfer]:
        by_address: Dict[int, List[Activation]] = {}
        for activation in self._reach.usage:
            for address in activation.transfers:
                by_address.setdefault(address, []).append(activation)
        starting = self._reach.leading_to(it for it in self._reach.usage if it.transfers)
        for starts in self._run.starts.values():
            for start in filter(starting.__contains__, starts):
                self._check_waits(start)
        return [self._summed_up(address, each) for address, each in sorted(by_address.items())]

    def _check_waits(self, start: Activation) -> None:
        activations = reachable([start], Activation.all_callees)
        transfers = [transfer for it in activations for transfer in it.transfers.values()]
        replies = {data.exact_place(transfer.operands.get("reply")) for transfer in transfers}
        # By RMA or a broadcast, another core adds to a reply.
        shared = {data.exact_place(it.operands.get("reply")) for it in transfers if it.is_broadcast}
        has_rma = any(map(self._reaches_other_cores, activations))
        repeated = {block for it in activations for block in self._blocks_in_loops(it)}
        for reply in sorted(it for it in replies if it and data.memory_of(it) == data.LOCAL):
            is_shared = has_rma or reply in shared or reply.region in repeated
            walk = WaitWalk(reply, repeated, is_shared, self._facts.graph.may_throw)
            walk.run(start)
            self._waited |= walk.started
            self._not_waited |= walk.unchecked
            for (activation, address), transfer, mistake in walk.mistakes():
                finding = self._judge.finding(DMA, activation, address, mistake)
                if finding:
                    self._wait_findings[transfer] = finding

    def _blocks_in_loops(self, activation: Activation) -> Iterator[data.Region]:
        for address, call in activation.library_calls.items():
            is_in_a_loop = self._reach.at(activation, address).loop_depth > 0
            if call.function.does == runtime.ALLOCATE and is_in_a_loop:
                yield data.targets(call.result)[0].region

    def _reaches_other_cores(self, activation: Activation) -> bool:
        instructions = map(self._facts.listing.at, activation.disturbances)
        calls = (call.function.does for call in activation.library_calls.values())
        return runtime.REMOTE in calls or any(it.operation == "remote" for it in instructions)

    def _summed_up(self, address: int, activations: List[Activation]) -> CheckedTransfer:
        checks, usage = [], UNUSED
        mistakes: Dict[Finding, None] = {}
        unchecked: Set[str] = set()
        for activation in activations:
            check, step = self._check_one(activation, address), (activation, address)
            checks.append(check)
            usage = usage.merged(self._reach.at(activation, address))
            findings = [self._judge.finding(DMA, activation, address, it) for it in check.mistakes]
            if step in self._wait_findings and not check.mistakes:
                findings.append(self._wait_findings[step])
            mistakes.update(dict.fromkeys(filter(None, findings)))
            unchecked |= check.unchecked
            register = activation.transfers[address].registers.get("main")
            if None in findings or (
                register and self._judge.is_skewed(activation, address, register)
            ):
                unchecked.add(ENDS)
            is_waited = step in self._waited and step not in self._not_waited
            if "reply" in activation.transfers[address].operands and not is_waited:
                unchecked.add(WAIT)
        directions = {activation.transfers[address].direction for activation in activations}
        main, local = ({check.memory(role) for check in checks} for role in ("main", "local"))
        sizes = {size for check in checks for size in check.sizes}
        return CheckedTransfer(
            address=address,
            direction=directions.pop() if len(directions) == 1 else None,
            main=main.pop() if len(main) == 1 else UNKNOWN,
            local=local.pop() if len(local) == 1 else UNKNOWN,
            sizes=sorted(sizes) if all(check.sizes for check in checks) else [],
            mistakes=list(mistakes),
            unchecked=sorted(unchecked),
            usage=usage,
        )

    def _check_one(self, activation: Activation, address: int) -> TransferCheck:
        kernels = self._facts.entries.kernels
        reaching = self._reach.kernels(self._reach.usage[activation])
        return TransferCheck(
            activation.transfers[address],
            self._run.statics,
            partial(self._buffers_at, activation, address),
            is_stack_in_ldm=not self._facts.program.job.no_ldm_stack,
            trusts_host=any(kernels[kernel].is_taken for kernel in reaching),
        )

    def _buffers_at(self, activation: Activation, address: int, place: Place) -> List[Buffer]:
        region, offset = place.region, place.offset
        if place.spread != data.EXACT:
            return []
        if region.kind == data.BLOCK and region.size and offset >= 0:
            return [Buffer("a block from ldm_malloc", region.size, offset)]
        if region.kind in (data.LDM_VARIABLE, data.GLOBAL) and 0 <= offset < region.size:
            return [Buffer(plain_name(self._run.statics.name(region) or ""), region.size, offset)]
        if region.kind != data.FRAME:
            return []
        # The variable must be in scope where its function leads to the transfer.
        while activation.routine.entry != region.key[0] and activation in self._reach.caller:
            activation, address = self._reach.caller[activation]
        variables = self._namer.on_stack(self._facts.routines.at(region.key[0]), offset)
        return [
            Buffer(it.name, it.type.size, offset - start, it.is_in_scope(address))
            for start, it in variables
        ]
