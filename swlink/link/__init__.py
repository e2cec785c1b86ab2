"""The wrapper: it reads the user's link line, and runs it in rounds until nothing is missing.

In goes a command line. Out comes the user's program, patched, at the place that the line names.

Take `sw5g++ host.o slave.o -o app`, where the host wants `slave_add(void*)`:

- line.py finds the driver and the output. wrapper.py starts round one, through linker.py.
- rounds.py opens its result. naming.py finds the alias, and sizing.py the table's size.
- Those make the recipe (recipe.py) of round two, whose table toolchain.py has compiled.
- Round two leads to the same recipe, so deliver.py has it patched, and renames it to `app`.
"""
