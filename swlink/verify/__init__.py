"""An independent check that patched code does what the old code did.

It imports nothing from the rewriter, and repeats its analyses on purpose, in plainer ways. A
mistake must be made twice to get past it.
"""
