"""A run of the kernels on what is known of their data, in place of the data.

In go the Facts of a program. Out come its Activations: one for each way in which a function is
called, with what each of its loads, stores, transfers and branches met.

Take `tile[i] = p->x[i]`, in a kernel:

- data.py says what a register can hold. `p` starts as a word from the host.
- interpreter.py steps through the words. statics.py makes `tile` a pointer to an LDM variable, and
  arithmetic.py keeps it in that variable when `i` is added.
- memory.py notes that `tile` holds words from the host. activation.py keeps both accesses.
- calls.py goes into the callees, as far as scope.py allows, and passing.py hands over to each.
- library.py stands in for the runtime's functions.

It assumes valid C or Fortran: no store leaves its variable. No edit rests on it.
"""
