"""The table `__got1`: its name, its limits and the C source that reserves it."""

TABLE_SYMBOL = "__got1"
SLOT_BYTES = 8
# `disp($31)` has a signed 16-bit displacement.
REACH = 0x8000
MOST_SLOTS = REACH // SLOT_BYTES
# Takes no room and has no user: an output that still has it was linked without --gc-sections.
GC_CANARY = "__swlink_unreferenced"


def table_source(slots: int) -> str:
    return (
        f'long {TABLE_SYMBOL}[{slots}] __attribute__((section(".ldm"))) = {{0}};\n'
        f"static char {GC_CANARY}[0] __attribute__((used));\n"
    )
