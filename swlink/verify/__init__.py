"""The checker: it proves that patched code does what the old code did, or says that it cannot.

It imports nothing from the analysis. It reads both files itself, and takes what the analysis found
as claims, which it checks in one pass. A claim that is false or missing leaves an edit unproved.
"""
