"""A linked file as a slave core sees it, with a count of the loads from each kind of memory."""

import struct
from collections import Counter, defaultdict

LDM_BASE, LDM_SIZE = 0x5000004000, 0x10000
THREAD, STACK, STACK_SIZE = 0x6000000000, 0x7000000000, 0x10000


class Fault(Exception):
    pass


class Memory:
    def __init__(self, path):
        with open(path, "rb") as file:
            data = file.read()
        (start,), (count, names) = (
            struct.unpack_from("<Q", data, 40),
            struct.unpack_from("<HH", data, 60),
        )
        headers = [struct.unpack_from("<IIQQQQIIQQ", data, start + 64 * i) for i in range(count)]

        def string(table, at):
            at += headers[table][4]
            return data[at : data.index(0, at)].decode()

        ldm = bytearray(b"\xbd" * LDM_SIZE)
        self.regions = [
            (STACK, bytearray(STACK_SIZE), "stack"),
            (0, ldm, "LDM"),
            (THREAD, bytearray(256), "writable"),
        ]
        for name, kind, flags, address, offset, size, link, *_ in headers:
            name, body = (
                string(names, name),
                bytearray(size if kind == 8 else data[offset : offset + size]),
            )
            if name == ".symtab":
                self.symbols = {
                    string(link, n): value
                    for n, _, _, _, value, _ in struct.iter_unpack("<IBBHQQ", body)
                }
            elif name == ".ldm":
                ldm[address - LDM_BASE : address - LDM_BASE + size] = body
            elif flags & 2:
                self.regions.append(
                    (
                        address,
                        body,
                        "GOT" if name == ".got" else "writable" if flags & 1 else "read-only",
                    )
                )
        if "__private_uniq_start" in self.symbols:  # holds the thread pointer
            struct.pack_into("<Q", ldm, self.symbols["__private_uniq_start"] - LDM_BASE, THREAD)
        self.pc = 0
        # By pc, kind of memory, address, size, and whether the base was a link-time constant.
        self.loads = Counter()

    def locate(self, address, size):
        for start, body, kind in self.regions:
            if start <= address <= start + len(body) - size and address % size == 0:
                return body, address - start, kind
        raise Fault(f"bad address {address:#x} at {self.pc:#x}")

    def read(self, address, size, fixed):
        body, at, kind = self.locate(address, size)
        self.loads[self.pc, kind, address, size, fixed] += 1
        return body[at : at + size], kind

    def write(self, address, data):
        body, at, kind = self.locate(address, len(data))
        if kind in ("GOT", "read-only"):
            raise Fault(f"store to {kind} memory at {self.pc:#x}")
        body[at : at + len(data)] = data

    def traffic(self):
        """Loads and distinct bytes, by kind. A constant always had one link-time address."""
        seen, loads, touched = defaultdict(set), Counter(), defaultdict(set)
        for pc, _, address, _, fixed in self.loads:
            seen[pc].add(address if fixed else None)
        for (pc, kind, address, size, _), count in self.loads.items():
            if kind == "read-only":
                kind = "constant" if seen[pc] == {address} else "table"
            loads[kind] += count
            touched[kind].update(range(address, address + size))
        return {kind: (loads[kind], len(touched[kind])) for kind in loads}
