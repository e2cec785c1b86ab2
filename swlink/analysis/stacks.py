"""The worst-case stack of each kernel."""

from typing import List, NamedTuple, Optional

from swlink.analysis.facts import Facts
from swlink.analysis.frames import Doubt


class Stack(NamedTuple):
    kernel: int
    # A lower bound if there is a doubt.
    size: int
    doubt: Optional[Doubt]
    # The deepest chain of calls. That of a typed launch starts at its proxy.
    chain: List[int]


def kernel_stacks(facts: Facts) -> List[Stack]:
    """The deepest first."""
    kernels = facts.entries.kernels
    found = (stack_of(facts, kernel, proxies) for kernel, proxies in kernels.items())
    return sorted(found, key=lambda stack: (-stack.size, stack.kernel))


def stack_of(facts: Facts, kernel: int, proxies: List[int]) -> Stack:
    graph = facts.graph
    own, chain = graph.depth(kernel), graph.chain(kernel)
    options = [Stack(kernel, own.size, own.doubt, chain)]
    for proxy in proxies:
        # The proxy also calls whatever copies the pack.
        copying = graph.depth(proxy)
        doubt = own.doubt or copying.doubt
        options.append(Stack(kernel, graph.launch_depth(proxy) + own.size, doubt, [proxy, *chain]))
        options.append(Stack(kernel, copying.size, doubt, graph.chain(proxy)))
    deepest = max(options, key=lambda stack: (stack.size, len(stack.chain)))
    return deepest._replace(doubt=next((it.doubt for it in options if it.doubt), None))


def calls_ldm_malloc(facts: Facts) -> bool:
    name = facts.program.labels.function
    return any("ldm_malloc" in name(entry) for entry in facts.graph.reached(facts.entries.kernels))
