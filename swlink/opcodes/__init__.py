"""Opcode models: what they hold, how they are stored, and how they are probed."""
