"""How the analyses' time grows on a computed-goto interpreter."""

import resource

HANDLERS = (128, 512, 2048)


def _source(count):
    handlers = "".join(
        f"h{n}: x = f{n % 64}(x + {n}); goto *labels[*code++];\n" for n in range(count)
    )
    labels = ", ".join(f"&&h{n}" for n in range(count))
    callees = "".join(
        f"__attribute__((noipa)) long f{n}(long x) {{ return x; }}" for n in range(64)
    )
    return f"""{callees} void kernel(void *out) {{
      static const void *const labels[] = {{&&done, {labels}}};
      const short *code = (const short *)out; long x = 0; goto *labels[*code++];
      {handlers} done: *(long *)out = x; }}"""


def measure(space):
    def cpu(*line, options):
        before = resource.getrusage(resource.RUSAGE_CHILDREN).ru_utime
        space.link(*line, options=options.split())
        return resource.getrusage(resource.RUSAGE_CHILDREN).ru_utime - before

    modes = ["", "--ldm-budget 64", "--relax --tables"]
    print(f"\nCPU s of a link of an interpreter: handlers; default; {'; '.join(modes[1:])}")
    for count in HANDLERS:
        line = space.host(), space.slave(_source(count))
        print(f"{count:8}" + "".join(f"{cpu(*line, options=mode):8.2f}" for mode in modes))
