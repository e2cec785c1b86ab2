"""Advice on a program's kernels: whether they fit, whether their DMA is right, what they access.

In go the Facts of a program. Out comes a Study, whose answers are Findings. The link knows nothing
of this package.

Take `athread_get(PE_MODE, tile, p->x, 512, &reply, 0, 0, 0)`, whose ends are swapped:

- run/ follows the kernel, and notes a transfer from the LDM to a pointer of the host's.
- reach.py says which kernels get there. transfers.py sees that the ends are wrong.
- provenance.py walks back to `tile` and `p->x`, and naming.py spells them.
- study.py gathers that with the answers of waits.py, heap.py and fit.py. findings.py prints it.
"""
