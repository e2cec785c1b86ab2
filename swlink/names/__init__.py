"""Joining the host side's names for kernels to the slave side's."""
