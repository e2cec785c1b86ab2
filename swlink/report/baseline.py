"""What has got worse since an earlier report."""

import json
import os
from collections import Counter
from typing import Dict, Iterator, List, Optional, Tuple

from swlink.advice.answers import BASELINE, Answer
from swlink.names.demangle import demangle
from swlink.report.document import SCHEMA, Entry
from swlink.system.errors import SwlinkError
from swlink.system.files import read_stream

_LARGEST_FILE = 1 << 28
_SAVE = "save one with `swlink report --json ELF > FILE`"
# What an access does, to what, and in which function. An edit moves all the lines after it.
Key = Tuple[str, str, str]


def compare(path: str, entries: List[Entry]) -> List[Answer]:
    try:
        document = json.loads(read_stream(path, _LARGEST_FILE))
        if document["schema"] > SCHEMA:
            raise SwlinkError(f"{path}: a report of a newer swlink; upgrade this one")
        return [
            it for now in entries for it in _compare(_entry_for(document["files"], now, path), now)
        ]
    except json.JSONDecodeError as error:
        raise SwlinkError(
            f"{path}: line {error.lineno}: not a report: {error.msg}; {_SAVE}"
        ) from None
    except (ValueError, TypeError, KeyError, AttributeError, RecursionError):
        raise SwlinkError(f"{path}: not a report; {_SAVE}") from None


def _entry_for(entries: List[Entry], now: Entry, path: str) -> Entry:
    wanted = now["path"]
    for matching in (
        [it for it in entries if it["path"] == wanted],
        [it for it in entries if os.path.basename(it["path"]) == os.path.basename(wanted)],
        entries,
    ):
        if len(matching) == 1 and matching[0]["kind"] != now["kind"]:
            raise SwlinkError(f"{path}: a report of an {matching[0]['kind']}; save one of {wanted}")
        if len(matching) == 1:
            return matching[0]
    raise SwlinkError(f"{path}: it has no one entry for {wanted}; save a report of that file alone")


def _compare(before: Entry, now: Entry) -> Iterator[Answer]:
    again = "save the baseline again"
    if "kernels" not in before:
        totals = [
            ("GOT loads", before["got_loads"], now["got_loads"]),
            ("LDM bytes", before["ldm"]["used"], now["ldm"]["used"]),
        ]
        yield from (
            Answer(BASELINE, f"{what}: {old} -> {new}") for what, old, new in totals if new > old
        )
        yield Answer(
            BASELINE, "the baseline lists no kernels, so only totals were compared", again, True
        )
        return
    for kernel in now["kernels"]:
        title, old = f"kernel {kernel['demangled']}", _earlier(kernel, before["kernels"])
        if not old:
            yield Answer(BASELINE, f"{title} is not in the baseline", again, is_doubt=True)
            continue
        worse = [*_growth(before, old, now, kernel), *_accesses(before, old, now, kernel)]
        yield from [Answer(BASELINE, f"{title} {it}") for it in worse] or [Answer(BASELINE)]


def _growth(before: Entry, old: Entry, now: Entry, kernel: Entry) -> Iterator[str]:
    parts = {
        "static data and table": (before["ldm"]["used"], now["ldm"]["used"]),
        "stack": (old["stack_at_least"], kernel["stack_at_least"]),
    }
    if "heap_at_least" in old:
        parts["heap"] = old["heap_at_least"], kernel["heap_at_least"]
    was, needs = map(sum, zip(*parts.values()))
    if needs > was:
        each = ", ".join(
            f"{what} {one} -> {other}" for what, (one, other) in parts.items() if other or one
        )
        yield f"needs more LDM: {was} -> {needs} bytes ({each})"
    for what, key in (("stack", "unbounded"), ("heap", "heap_unbounded")):
        if kernel[key] and key in old and not old[key]:
            yield f"has lost its {what} bound: {kernel[key]}"


def _earlier(kernel: Entry, kernels: List[Entry]) -> Optional[Entry]:
    """Its parameters may have changed."""
    name = kernel["demangled"].partition("(")[0]
    same = [it for it in kernels if it["function"] == kernel["function"]]
    same = same or [it for it in kernels if it["demangled"].partition("(")[0] == name]
    return same[0] if len(same) == 1 else None


def _accesses(before: Entry, old: Entry, now: Entry, kernel: Entry) -> Iterator[str]:
    for key, noun in (
        ("accesses", "main-memory accesses to globals and tables"),
        ("pointer_accesses", "pointer accesses in loops"),
    ):
        if key not in before:
            continue
        had, has = (
            [
                it
                for it in entry[key]
                if own["function"] in it["kernels"] and (key == "accesses" or it["loop_depth"])
            ]
            for entry, own in ((before, old), (now, kernel))
        )
        readable = demangle(filter(None, (access.get("symbol") for access in had + has)))
        earlier, later = _by_key(had, readable), _by_key(has, readable)
        more = Counter({it: len(each) - len(earlier.get(it, ())) for it, each in later.items()})
        # A variable may just have a new name, so a new origin counts only by its depth.
        is_new = key != "accesses" and _depths(has) > _depths(had)
        if len(has) > len(had) or is_new:
            lines = (
                f"  +{n} {_spelled(it, later[it], earlier.get(it, []))}"
                for it, n in more.items()
                if n > 0
            )
            change = "more" if len(has) > len(had) else "deeper"
            yield "\n".join([f"has {change} {noun}: {len(had)} -> {len(has)}", *lines])
            continue
        for it, each in later.items():
            was, is_now = _depths(earlier.get(it, each)), _depths(each)
            if any(new > depth for new, depth in zip(is_now, was)):
                deepest = [access for access in each if access["loop_depth"] == is_now[0]]
                access = _spelled(it, deepest, [])
                yield f"has an access in a deeper loop, {was[0]} -> {is_now[0]}: {access}"


def _depths(accesses: List[Entry]) -> List[int]:
    return sorted((access["loop_depth"] for access in accesses), reverse=True)


def _by_key(accesses: List[Entry], readable: Dict[str, str]) -> Dict[Key, List[Entry]]:
    found: Dict[Key, List[Entry]] = {}
    for it in accesses:
        what = it.get("kind", "pointer") + (" store to" if it["store"] else " load of")
        target = it.get("origin") or readable.get(it["symbol"], "unnamed data")
        found.setdefault((what, target, it["demangled"].partition("(")[0]), []).append(it)
    return found


def _spelled(key: Key, accesses: List[Entry], earlier: List[Entry]) -> str:
    old_lines = {access["source"] for access in earlier}
    fresh = [it for it in accesses if it["source"] not in old_lines] or accesses
    places = sorted({it["source"] or f"{it['address']:#x}" for it in fresh})
    return f"{key[0]} {key[1]} in {key[2]}, at {', '.join(places)}"
