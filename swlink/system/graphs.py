"""Two walks over a directed graph. Neither recurses, since call chains can be thousands long."""

from typing import Callable, Dict, Iterable, Iterator, List, Set, TypeVar

_Node = TypeVar("_Node")


def reachable(roots: Iterable[_Node], successors: Callable[[_Node], Iterable[_Node]]) -> Set[_Node]:
    seen = set(roots)
    pending = list(seen)
    while pending:
        for node in successors(pending.pop()):
            if node not in seen:
                seen.add(node)
                pending.append(node)
    return seen


def components(
    roots: Iterable[_Node], successors: Callable[[_Node], Iterable[_Node]]
) -> Iterator[List[_Node]]:
    """The strongly connected components, each after all that it reaches, by Tarjan's method."""
    finished = 1 << 62
    lowest: Dict[_Node, int] = {}
    open_nodes: List[_Node] = []
    for root in roots:
        if root in lowest:
            continue
        lowest[root] = 0
        open_nodes.append(root)
        path = [(root, 0, iter(successors(root)))]
        while path:
            node, position, onward = path[-1]
            for following in onward:
                if following not in lowest:
                    lowest[following] = len(open_nodes)
                    path.append((following, len(open_nodes), iter(successors(following))))
                    open_nodes.append(following)
                    break
                if lowest[following] < lowest[node]:
                    lowest[node] = lowest[following]
            else:
                path.pop()
                if lowest[node] == position:
                    members = open_nodes[position:]
                    del open_nodes[position:]
                    lowest.update(dict.fromkeys(members, finished))
                    yield members
                elif lowest[node] < lowest[path[-1][0]]:
                    lowest[path[-1][0]] = lowest[node]
