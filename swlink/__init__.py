"""A linker wrapper and ELF rewriter for the slave cores of Sunway supercomputers."""

__version__ = "0.2.0"
