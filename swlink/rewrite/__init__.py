"""From a linked program to a patched one.

In go a Program, its Facts and the user's Settings. Out come the patched bytes, and what to say.

Take two loads of the address of `f`, `ldl $27, f($29)`:

- survey.py runs the passes. The slot pass proposes to serve both from 8 bytes of the LDM.
- room.py says how large the table may be, and allocate.py grants those bytes.
- plan.py puts them at LDM address 208, so that both words become `ldl $27, 208($31)`.
- apply.py makes the edits in a copy of the file, and records the old words there.
- pipeline.py has the checker prove the copy right, and summary.py says "2 GOT loads patched".
"""
