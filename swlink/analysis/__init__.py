"""What slave code does. In goes a Program; out come its Facts, each found when first asked for.

Each step starts from "anything may happen here", and narrows only by proof. What it cannot prove
becomes a doubt.

Take a kernel that calls `f` through the GOT:

- loads.py finds what the load yields, by gp.py. marks.py gathers what relocations say.
- routines.py sums the kernel up: its frame, and that call. plain.py is enough for that. A harder
  routine needs its blocks (flow.py), its values (values.py) and its exits (exits.py).
- kernels.py sees that the host launches it. calls.py and stacks.py then bound its stack.
- For an edit, obstacles.py, liveness.py and escapes.py show that nothing could tell the difference.
"""
