"""`swlink selftest`: whether swlink works with this toolchain, and on this machine.

In go the user's drivers, and the command that runs a job. Out come Results.

- workshop.py compiles programs/, and links them by running swlink as a user does.
- toolchain.py judges those links. One of them is the `plain` program, whose kernels are unpatched.
- machine.py runs each program by jobs.py, and judges the answers.
- rows.py prints the rows, and the block for a bug report.
"""
