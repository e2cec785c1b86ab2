"""The table `__got1`: its name and its limits, and where the LDM lies."""

TABLE_SYMBOL = "__got1"
SLOT_BYTES = 8
# `disp($31)` has a signed 16-bit displacement.
REACH = 0x8000
MOST_SLOTS = REACH // SLOT_BYTES
# The addresses that stand for LDM address 0.
LDM_BASE, PRO_LDM_BASE = 0x5000004000, 0x500000004000
