"""Random programs of the pointer and control-flow idioms that have made analyses wrong.

Each idiom is a function `long NAME(long *o, long x)`. `o[0]` to `o[7]` hold 0 to 7 in some order.
"""

import random

LEVELS = ["-O0", "-O1", "-O2", "-O3", "-Os"]
# Few free registers make GCC spill, and use $27 or $26 for anything.
RESERVABLE = [*range(2, 9), *range(10, 15), 22]


def builds(rng):
    flags = [rng.choice(LEVELS)]
    flags += [f"-ffixed-{it}" for it in rng.sample(RESERVABLE, rng.choice([0, 0, 6, 11]))]
    for flag in ("-ffunction-sections", "-fdata-sections", "-fno-toplevel-reorder"):
        flags += [flag] * (rng.random() < 0.5)
    for flag in ("-freorder-blocks-and-partition", "-fno-omit-frame-pointer", "-fno-inline"):
        flags += [flag] * (rng.random() < 0.2)
    return flags


def padding(rng, name):
    """Code and data that push what follows across a 64 KiB line."""
    words = rng.randrange(14000, 20000)
    return (
        f'void {name}_code(void) {{ __asm__(".fill {words},4,0x47ff041f"); }}\n'
        f'__asm__(".section .rodata.{name},\\"a\\"; .fill {words},4,1; .previous");\n'
    )


# $T and $U are tables of 8 words, $I an index that is not known, and $N a small constant.
C_IDIOMS = [
    "long F(long *o, long x) { return $T[$I] + x; }",
    "long F(long *o, long x) { return ($T - 100)[100 + $I]; }",
    "long F(long *o, long x) { const long *q = $I & 1 ? $T : $U; return q[$I] + q[$N]; }",
    "APART long F_(const long *q, const long *w) { return w[($T + 8) - q]; }"
    "long F(long *o, long x) { return F_($T + 1 + $N % 7, o); }",
    "APART const long *F_(long i) { return $T + i; } long F(long *o, long x) { return o[F_($I) - $T]; }",
    "static const long *volatile F_ = $T + $N; long F(long *o, long x) { return o[F_ - $T] + $T[$I]; }",
    "long F(long *o, long x) { const long *q = $T + $I; return o[($T + 7) - q] + *q; }",
    "long F(long *o, long x) { for (const long *q = $T + 8; q-- > $T + $I;) x = x * 3 + *q; return x; }",
    "long F(long *o, long x) { for (const long *q = $T; q != $T + $I; ++q) x += *q * o[q - $T]; return x; }",
    "APART long F_(const long *q) { return q == $T + 3 ? $T[q - $T] : 9; }"
    "long F(long *o, long x) { return F_($T + $I); }",
    "long F(long *o, long x) { for (long i = 0; i <= $I; ++i) o[16 + i] = $T[i] + $U[7 - i]; return o[16]; }",
    "APART void F_(const long **q, long i) { if (i) *q = $U; }"
    "long F(long *o, long x) { const long *q = $T; F_(&q, $I); return q[$I] + q[1]; }",
    "long F(long *o, long x) { const long *q[2] = {$T, $T + 1}; q[$I & 1] = $U; return q[0][2] + q[1][$N % 7]; }",
    "struct F_s { const long *p; long n; }; APART struct F_s F_(long i) { struct F_s s = {$T, i}; return s; }"
    "long F(long *o, long x) { struct F_s s = F_($I); return s.p[s.n] + (s.p == $T); }",
    "APART long F_(long a, long b, long c, long d, long e, long f, const long *q) { return q - $T + a + f; }"
    "long F(long *o, long x) { return F_(x, 1, 2, 3, 4, 5, $T + $I) + $T[$I]; }",
    "APART long F_(int n, ...) { va_list a; long r = 0; va_start(a, n);"
    "while (n--) r += va_arg(a, const long *) - $T; va_end(a); return r; }"
    "long F(long *o, long x) { return F_(7, $T, $T + 1, $T, $T + 2, $T, $T + $I, $T + 3) + $T[$I]; }",
    'long F(long *o, long x) { return "0123456789abcdef"[$I] + "89abcdef"[$I]; }',
    "long F(long *o, long x) { const long *u = $T; $LIVE for (long i = 0; i < 8; ++i) switch (o[i]) {"
    "$CASES } return $ALL + u[0] + u[$I]; }",
    "long F(long *o, long x) { switch ($I) { case 0: return $T[x & 7]; case 1: return x * 5; case 2: return deep(o, x);"
    "case 3: return hook(o, x); case 4: return ~x; case 5: return $U[$N]; } return 1; }",
    "long F(long *o, long x) { static const int d[] = {&&a - &&a, &&b - &&a, &&c - &&a}; const long *q = $T;"
    "goto *(&&a + d[$I % 3]); a: x++; goto e; b: q = $U + 7; x += deep(o, x); goto e; c: x--; e: return x + *q; }",
    "long F(long *o, long x) { static void *const l[] = {&&a, &&b, &&e}; const long *q = $T; long n = 0;"
    "a: x += *q; goto *l[(o[n++ & 7] & 1) + (n > 5)]; b: q = $U + $N; x += deep(o, x); goto *l[2 * (n > 3)]; e: return x; }",
    "long F(long *o, long x) { void *l = $I & 1 ? &&a : &&b; const long *q = $T; goto *l; a: q = $U; b: return q[$N]; }",
    "static long (*const F_[])(long *, long) = {shallow, deep}; long F(long *o, long x) { return F_[$I & 1](o, x) + 1; }",
    "APART void F_(long (**f)(long *, long), long n) { if (n) *f = deep; }"
    "long F(long *o, long x) { long (*f)(long *, long) = shallow; F_(&f, $I); return f(o, x) + 1; }",
    "static long F_a(long *o, long x) { volatile char b[$BIG]; b[0] = x; return b[0]; }"
    "APART long F_(long (*f)(long *, long), long *o) { return f(o, 2); } long F(long *o, long x) { return F_(F_a, o) + 1; }",
    "static jmp_buf F_b; APART void F_(void) { longjmp(F_b, 1); } long F(long *o, long x) {"
    "const long *volatile q = $T; if (setjmp(F_b)) return q[1] + q[$I]; q = $U; F_(); return 0; }",
    "static void *F_b[5]; APART void F_(void) { __builtin_longjmp(F_b, 1); } long F(long *o, long x) {"
    "const long *volatile q = $T; if (__builtin_setjmp(F_b)) return q[2]; q = $U; F_(); return 0; }",
    "long F(long *o, long x) { volatile long b[$I + 1]; b[0] = $T[$I]; return deep(o, b[0]); }",
    "long F(long *o, long x) { return x > 2 || x < 0 ? $T[x & 7] : F(o, x + 1) * $U[$I]; }",
    "long F(long *o, long x) { long d = $T[$I] | 1; return x / d + $U[(x % d) & 7]; }",
    "long F(long *o, long x) { if (__builtin_expect($I == 5, 0)) return rare(x) + $T[x & 7]; return $U[$I]; }",
]
CXX_IDIOMS = [
    "APART void F_(long n) { if (n & 1) throw n; } long F(long *o, long x) { const long *q = $T;"
    "try { F_($I); q = $U + 1; F_($I); q += 2; } catch (long n) { return q[n & 3] + q[0]; } return q[$I & 3]; }",
    "struct F_g { long *o; ~F_g() { o[20] += $T[o[1]]; } }; long F(long *o, long x) { F_g g{o}; return hook(o, $U[$I]); }",
    "struct F_b { virtual long f(long *o) { return $T[$I]; } }; struct F_d : F_b { long f(long *o) { return deep(o, 1) + 1; } };"
    "long F(long *o, long x) { F_b b; F_d d; F_b *volatile p = $I & 1 ? &b : &d; return p->f(o) + 1; }",
    "struct F_v { const long *a, *z; const long *begin() const { return a; } const long *end() const { return z; } };"
    "long F(long *o, long x) { for (long v : F_v{$T, $T + $I}) x += v; return x; }",
]
HEAD = """#include <stdarg.h>
#include <setjmp.h>
#define APART __attribute__((noipa))
APART static long shallow(long *o, long x) { return x + 1; }
APART static long deep(long *o, long x) { volatile char b[$BIG]; b[0] = x; return b[0] + o[1]; }
APART __attribute__((cold)) static long rare(long x) { return x ^ 9; }
static long (*volatile hook)(long *, long) = shallow;
"""


def _filled(rng, text, tables):
    live = rng.randrange(2, 24)
    cases = "".join(
        f"case {n}: {'u = $U;' * (n == 1)}"
        + "".join(f"v{v} += v{(v + n + 1) % live} ^ {n};" for v in range(n % 3, live, 3))
        + "break;"
        for n in range(8)
    )
    fixed = {
        "$LIVE": "".join(f"long v{v} = o[{v % 8}] + {v};" for v in range(live)),
        "$CASES": cases,
        "$ALL": "(" + "^".join(f"v{v}" for v in range(live)) + ")",
        "$T": rng.choice(tables),
        "$U": rng.choice(tables),
    }
    for mark, value in fixed.items():
        text = text.replace(mark, value)
    drawn = {
        "$I": lambda: f"o[{rng.randrange(8)}]",
        "$N": lambda: str(rng.randrange(8)),
        "$BIG": lambda: str(rng.choice([16, 900, 5000, 40000, 70000])),
    }
    for mark, draw in drawn.items():
        while mark in text:
            text = text.replace(mark, draw(), 1)
    return text


def program(seed):
    """The source's name, its text, and its flags."""
    rng = random.Random(seed)
    is_cxx = rng.random() < 0.2
    tables = [f"t{n}" for n in range(rng.randrange(1, 6))]
    parts = [_filled(rng, HEAD, tables)]
    for name in tables:
        words = ", ".join(str(rng.randrange(1, 1000)) for _ in range(8))
        parts.append(f"{rng.choice(['static ', ''])}const long {name}[8] = {{{words}}};")
    chosen = rng.choices(C_IDIOMS, k=rng.randrange(1, 5)) + rng.choices(CXX_IDIOMS, k=is_cxx)
    calls = ""
    for number, idiom in enumerate(chosen):
        parts += [padding(rng, f"pad{number}")] * (rng.random() < 0.15)
        kind = rng.choice(["APART ", "static ", "APART static "])
        text = idiom.replace("long F(long *o", kind + "long F(long *o").replace("F", f"f{number}")
        parts.append(_filled(rng, text, tables))
        calls += f"o[{32 + number}] = f{number}(o, o[{rng.randrange(8)}]);"
    linkage = 'extern "C" ' * is_cxx
    parts.append(f"{linkage}void go(void *p) {{ long *o = (long *)p; {calls} }}")
    return "slave.cpp" if is_cxx else "slave.c", "\n".join(parts) + "\n", builds(rng)
