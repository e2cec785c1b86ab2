"""Programs of awkward shapes, at -g -O0: how the cost grows from a tenth of the size."""

from tests.benchmarks.accounts import cost_of_first_link, cost_of_swlink, show

MOST_GROWTH, MOST_MEGABYTES = 12, 300
HEAD = "static const long row[8] = {3, 1, 4, 1, 5, 9, 2, 6};\nlong next(long x) { return x + 1; }\n"


def _kernel(lines):
    return "void go(long *io) {\n  long sum = 0;\n" + "\n".join(lines) + "\n  io[4] = sum;\n}\n"


def calls(size):
    """Each has a variable of its own."""
    return _kernel(
        f"long x{n} = io[{n % 4}]; if (x{n} & {n % 7 + 1}) sum += next(x{n}) + row[x{n} & 7];"
        for n in range(size)
    )


def loops(size):
    inner = (
        f"for (long i = 0; i < io[{n % 4}]; i++) sum += io[i] + row[i & 7];" for n in range(size)
    )
    return _kernel(["for (long turn = 0; turn < 2; turn++) {", *inner, "}"])


def switch(size):
    cases = (f"case {n}: sum += next({n}) + row[io[1]]; break;" for n in range(size))
    return _kernel(["for (long i = 0; i < 4; i++) switch (io[i]) {", *cases, "}"])


def kernels(size):
    """Each reaches a tree of as many functions."""
    lines = []
    for n in reversed(range(size)):
        below = "".join(f" + node{it}(io)" for it in (2 * n + 1, 2 * n + 2) if it < size)
        lines.append(f"long node{n}(long *io) {{ return io[1]{below}; }}\n")
    lines += (f"void go{n}(long *io) {{ io[5] = node0(io); }}\n" for n in range(size))
    return "".join(lines) + _kernel(["sum = node0(io);"])


def handlers(size):
    """An interpreter with computed gotos."""
    labels = ", ".join(f"&&h{n}" for n in range(size))
    start = f"static const void *const to[] = {{&&done, {labels}}}; goto *to[*io++];"
    each = (f"h{n}: sum = next(sum + {n}); goto *to[*io++];" for n in range(size))
    return _kernel([start, *each, "done:;"])


SIZES = {calls: 2000, loops: 1000, switch: 4000, kernels: 2000, handlers: 2000}


def build(space, shape, size):
    names = ["go", *(f"go{n}" for n in range(size if shape is kernels else 0))]
    launches = "".join(
        f"void slave_{it}(); athread_spawn({it}, io); athread_join();\n" for it in names
    )
    host = f"#include <athread.h>\nlong io[64];\nint main(void) {{ athread_init();\n{launches}}}\n"
    flags = ["-g", "-O0"]
    objects = space.host(host, "host.c", flags), space.slave(HEAD + shape(size), "slave.c", flags)
    return ["sw5gcc", "-mhybrid", *objects]


def _costs(space, shape, size):
    line = build(space, shape, size)
    return {
        "--relax --tables": cost_of_first_link(space, "--relax", "--tables", *line),
        "default link": cost_of_first_link(space, *line),
        "report": cost_of_swlink(space, "report", "app"),
    }


def measure(space):
    for shape, size in SIZES.items():
        tenth, whole = _costs(space, shape, size // 10), _costs(space, shape, size)
        print(f"\nThe shape `{shape.__name__} {size}`")
        for mode, cost in whole.items():
            growth = cost.cpu / tenth[mode].cpu
            show(f"{mode}: {cost.cpu:.1f} CPU s, over that of a tenth", growth, MOST_GROWTH)
            show(f"{mode}: peak memory", cost.megabytes, MOST_MEGABYTES, "MB")
