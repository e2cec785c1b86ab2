"""A compiled application: 300 C++ functions at -O0, with a heap block, DMA and libm."""

from statistics import median

from tests.benchmarks.accounts import cost_of, cost_of_first_link, show

FUNCTIONS, BAR = 300, 8
LIBM = """sin cos tan asin acos atan sinh cosh tanh exp exp2 expm1 log log2 log10 log1p sqrt cbrt
erf erfc floor ceil round trunc asinh rint""".split()
SHARED = "struct Job { double *in, *out; long count; double scale; int *index; };\n"
HOST = """extern "C" {
#include <athread.h>
}
#include <cstdio>
void slave_run(Job *);
int main() {
  static double in[64] = {0.25, 0.5}, out[64];
  static int index[64];
  static Job job = {in, out, 64, 0.5, index};
  athread_init();
  __real_athread_spawn((void *)slave_run, &job);
  athread_join();
  std::printf("%g\\n", out[1]);
}
"""
STEP = """double step{number}(Job *job, double *block, long count) {{
  double sum = 0;
  for (long i = 0; i < count; ++i) {{
    double value = block[i] * job->scale + job->in[job->index[i]];
    if (value > 0.75) value = 0.75;
    sum += block[i] = {function}(value) / {number}.5;
  }}
  if (job->count > {number}) CRTS_dma_put(job->out, block, 8 * count);
  return sum{callees};
}}
"""
KERNEL = """void run(Job *job) {
  long bytes = 8 * job->count;
  double *block = (double *)ldm_malloc(bytes);
  CRTS_dma_get(block, job->in, bytes);
  job->out[0] = step0(job, block, job->count);
  ldm_free(block, bytes);
}
"""


def _step(number):
    below = [it for it in (2 * number + 1, 2 * number + 2) if it < FUNCTIONS]
    callees = "".join(f" + step{it}(job, block, count)" for it in below)
    return STEP.format(number=number, function=LIBM[number % len(LIBM)], callees=callees)


def build(space):
    """Returns the link line."""
    steps = "".join(map(_step, reversed(range(FUNCTIONS))))
    slave = f"#include <math.h>\n#include <slave.h>\n{SHARED}{steps}{KERNEL}"
    objects = [space.host(SHARED + HOST, flags=["-g"]), space.slave(slave, flags=["-O0", "-g"])]
    return ["sw5g++", "-mhybrid", *objects, "-lm_slave"]


def measure(space, turns=7):
    line = build(space)
    plain = [*line, "-Wl,--defsym=_Z9slave_runP3Job=slave__Z3runP3Job,-q", "-o", "plain"]
    ratios = [
        cost_of_first_link(space, *line).cpu / cost_of(space, *plain).cpu for _ in range(turns)
    ]
    assert space.execute() == space.execute("plain")
    print(f"\nThe compiled application, median of {turns} turns")
    show("first link, CPU over that of one -q link", median(ratios), BAR)
