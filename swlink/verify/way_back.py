"""The file as it was before its patch, and the proof that nothing else has changed."""

from itertools import islice
from typing import Iterator, List, NamedTuple, Optional

from swlink.elf.image import Elf
from swlink.elf.record import Record, digest, old_pieces, read_record, undo
from swlink.elf.symbols import Symbols
from swlink.elf.table import TABLE_SYMBOL
from swlink.system.files import Piece
from swlink.verify.claims import Unproved

_CHUNK, _MOST_LISTED = 1 << 16, 20


class WayBack(NamedTuple):
    # With neither a record nor an original, the patched file itself.
    old: Elf
    wrong: List[str]


def find_way_back(patched: Elf, record: Optional[Record], original: Optional[Elf]) -> WayBack:
    if original:
        earlier = read_record(original)
        return _by_original(patched, record, undo(original, earlier).elf if earlier else original)
    if not record:
        return WayBack(patched, [])
    old = undo(patched, record).elf
    return WayBack(old, list(_against_digests(patched, old, record)))


def _by_original(patched: Elf, record: Optional[Record], original: Elf) -> WayBack:
    """It is the old file if it equals the patched one with the record's old bytes put back."""
    size = min(record.old_size, len(patched.data)) if record else len(patched.data)
    if len(original.data) != size:
        by_record = find_way_back(patched, record, None)
        if by_record.wrong:
            return by_record
        raise Unproved(
            f"{original.path} has another size, so it is not the same link; drop --original"
        )
    pieces = _patchable_pieces(original)
    if record:
        pieces = [Piece(0, record.old_header), *old_pieces(patched, record)]
    differences = list(_differences(patched, pieces, original))
    if differences:
        old, wrong = find_way_back(patched, record, None)
        return WayBack(old, wrong + differences)
    return WayBack(original, list(_against_digests(patched, original, record)) if record else [])


def _against_digests(patched: Elf, old: Elf, record: Record) -> Iterator[str]:
    table_bytes = len(record.old_table)
    if digest(old, record.table, table_bytes) != record.digest_before:
        yield "slave code that the patch did not touch has changed since"
    elif digest(patched, record.table, table_bytes) != record.digest_after:
        yield "the patched instructions or the table have changed since the patch"


def _patchable_pieces(elf: Elf) -> List[Piece]:
    """What a patch may change: the slave code, the table and the build-id."""
    spans = [(section.offset, section.size & ~3) for section in elf.slave_sections]
    symbols = Symbols(elf)
    table = symbols.find(TABLE_SYMBOL)
    home = None if table is None else symbols.section(table)
    if table is not None and home:
        spans.append((home.offset + symbols.values[table] - home.address, symbols.sizes[table]))
    start, end = elf.build_id() or (0, 0)
    spans.append((start, end - start))
    return [Piece(offset, bytes(elf.data[offset : offset + size])) for offset, size in spans]


def _differences(patched: Elf, pieces: List[Piece], original: Elf) -> Iterator[str]:
    """A chunk at a time, so that no third copy of a large file is made."""
    for start in range(0, len(original.data), _CHUNK):
        expected = bytes(original.data[start : start + _CHUNK])
        stop = start + len(expected)
        restored = bytearray(patched.data[start:stop])
        for offset, data in pieces:
            first, last = max(offset, start), min(offset + len(data), stop)
            if first < last:
                restored[first - start : last - start] = data[first - offset : last - offset]
        if restored != expected:
            offsets = (start + n for n, byte in enumerate(expected) if byte != restored[n])
            for offset in islice(offsets, _MOST_LISTED):
                yield f"file offset {offset:#x} differs from {original.path}"
