"""Seeded hybrid programs whose slave side calls in every way that a compiler can."""

import random

FILES = 3
KINDS = ("global", "global", "static", "weak", "inline")
COMMON = """
#include <math.h>
#include <string.h>
typedef unsigned long U;
extern U shared;
extern __thread U per_thread;
extern U local_memory[4];
extern "C" U absent(U) __attribute__((weak));
struct Shape { virtual U apply(U x) const = 0; };
"""
HOST = """
extern "C" {
#include <athread.h>
}
#include <cstdio>
void slave_kernel(void *);
unsigned long shared = 11;
int main() {
  static unsigned long results[12];
  athread_init();
  __real_athread_spawn((void *)slave_kernel, results);
  athread_join();
  for (unsigned long result : results) std::printf("%lx ", result);
  std::printf("%lx", shared);
}
"""


def _body(rng, callees):
    """Statements that change x. Functions call only earlier ones, so every run ends."""

    def call(argument="x"):
        return f"{rng.choice(callees)}({argument})" if callees else f"({argument}) * 3"

    def constant():
        return rng.randrange(3, 1000)

    def cases():
        return " ".join(f"case {n}: x += {call(f'x + {n}')}; break;" for n in range(6))

    statements = [
        lambda: f"x ^= {call()};",
        lambda: f"x = x * {constant()} + shared++;",
        lambda: f"x += x / (shared % 7 + 2) + x % (per_thread % 5 + {constant()});",
        lambda: f"per_thread += x & {constant()}; x += per_thread;",
        lambda: f"local_memory[x & 3] += x; x ^= local_memory[{rng.randrange(4)}];",
        lambda: f"for (U i = 0; i < (x & 1) + 1 && i < 2; ++i) shared += {call('x + i')};",
        lambda: f"switch (x % 7) {{ {cases()} }}",
        lambda: f"if (x & {rng.choice((1, 2, 4))}) return {call('x + 1')};",
        lambda: f"if (__builtin_expect(x % 5 == 0, 0)) x += rare({call()});",
        lambda: "if (absent) x = absent(x);",
        lambda: f"x += (U)(1e6 * {rng.choice(('sin', 'exp', 'atan', 'cbrt'))}((x & 63) / 40.0));",
        lambda: '{ char text[40] = "slave"; memset(text, 65, x & 31); x += strlen(text); }',
        lambda: f"{{ U (*volatile to)(U) = {rng.choice(callees or ['rare'])}; x += to(x); }}",
        lambda: f"try {{ if (x & 1) raise(x); x += {call()}; }} catch (U e) {{ x ^= e >> 3; }}",
        lambda: (
            f"{{ struct Own : Shape {{ U apply(U y) const {{ return {call('y')} + 1; }} }} own;"
            " Shape *volatile shape = &own; x = shape->apply(x); }"
        ),
    ]
    chosen = " ".join(rng.choice(statements)() for _ in range(rng.randint(0, 3)))
    return f"{{ {chosen} return {rng.choice((call('x + 7'), 'x * 5 + 1'))}; }}\n"


def generate(seed):
    """Each slave file's source and compiler flags."""
    rng = random.Random(seed)
    header = COMMON + "U rare(U) __attribute__((cold)); void raise(U) __attribute__((noreturn));\n"
    files = [""] * FILES
    exported, private = [], [[] for _ in files]
    for number in range(rng.randint(8, 16)):
        name, kind, home = f"f{number}", rng.choice(KINDS), rng.randrange(FILES)
        if kind == "inline":
            header += f"inline U {name}(U x) {_body(rng, exported)}"
        else:
            body = _body(rng, exported + private[home])
            prefix = {"static": "static __attribute__((noinline))", "weak": "__attribute__((weak))"}
            files[home] += f"{prefix.get(kind, '')} U {name}(U x) {body}"
            header += "" if kind == "static" else f"U {name}(U);\n"
        (private[home] if kind == "static" else exported).append(name)

    for home in range(FILES):
        calls = "".join(f" x += {name}(x);" for name in exported[-3:] + private[home])
        files[home] += f"U part{home}(U x) {{{calls} return x; }}\n"
        header += f"U part{home}(U);\n"
    files[0] += "__thread U per_thread = 5; U rare(U x) { return x + shared; }\n"
    files[1] += 'U local_memory[4] __attribute__((section(".ldm"))) = {1, 2, 3, 4};\n'
    files[1] += "void raise(U x) { throw x; }\n"
    steps = "".join(f" ((U *)out)[{n}] = part{n % FILES}({rng.randrange(999)});" for n in range(12))
    files[2] += f"void kernel(void *out) {{{steps} }}\n"

    extras = (
        "-ffunction-sections",
        "-freorder-blocks-and-partition",
        "-msmall-data",
        "-fno-inline",
    )
    return [
        (header + source, [f"-O{rng.choice('0123s')}", *rng.sample(extras, rng.randint(0, 2))])
        for source in files
    ]
