"""GOT loads executed and table bytes, for each kernel in each mode."""

import tempfile

from tests.support.oracle import Binary, executed_got_loads
from tests.support.workspace import Workspace

# Without inlining, the stencil has the many small functions of a large template library.
KERNELS = {"libm": ["-O2"], "pair_force": ["-O2"], "stencil": ["-O2", "-fno-inline"]}
MODES = {"plain": ["--no-patch"], "default": [], "--relax": ["--relax"]}


def measure(space, kernel):
    """By mode: GOT loads executed, and table bytes."""
    arguments = space.program(kernel, KERNELS[kernel])
    figures, outputs = {}, set()
    for mode, options in MODES.items():
        space.link(*arguments, options=options)
        space.swlink("verify", "app")
        outputs.add(space.execute())
        figures[mode] = executed_got_loads(space, "app"), Binary(space / "app").table_bytes()
    assert len(outputs) == 1, f"{kernel}: the outputs differ"
    return figures


def main():
    print(f"{'kernel':<12}{'mode':<10}{'GOT loads executed':>20}{'table bytes':>13}")
    for kernel in KERNELS:
        with tempfile.TemporaryDirectory() as folder:
            for mode, (executed, size) in measure(Workspace(folder), kernel).items():
                print(f"{kernel:<12}{mode:<10}{executed:>20}{size:>13}")


if __name__ == "__main__":
    main()
