"""The calls that are made of a math library."""

import itertools
import math
import random
from fractions import Fraction

from tests.real_code.arithmetic import NEAREST, real, rounded
from tests.real_code.memory import Fault

ANY, UNIT, POSITIVE = (-20, 20), (-1, 1), (0.01, 100)
CASES = {
    **{name: [ANY] for name in "exp exp2 expm1 sin cos tan atan sinh cosh tanh".split()},
    **{name: [ANY] for name in "asinh cbrt floor ceil trunc fabs".split()},
    **{name: [UNIT] for name in "asin acos atanh".split()},
    **{name: [POSITIVE] for name in "log log2 log10 log1p sqrt".split()},
    **{name: [ANY, ANY] for name in "atan2 hypot fmod remainder copysign".split()},
    "pow": [POSITIVE, (-8, 8)],
    "acosh": [(1, 100)],
    "erf": [(-4, 4)],
    "erfc": [(-4, 4)],
    "lgamma": [(3, 50)],
}
ORACLES = {"exp2": lambda x: 2**x, "cbrt": lambda x: math.copysign(abs(x) ** (1 / 3), x)}
EDGES = [0.0, -0.0, 1.0, -1.0, 1e22, 1e300, -1e300, 1e-300, 5e-324, math.inf, -math.inf, math.nan]


def run_cases(core, names=CASES, count=20):
    """{function: (results, worst error in ulp)}, in double and in single precision."""
    found = {}
    for name in names:
        ranges = CASES[name]
        for suffix, digits in (("", 53), ("f", 24)):
            if f"slave_{name}{suffix}" in core.symbols:
                draw, results, worst = random.Random(name).uniform, [], 0
                for _ in range(count):
                    arguments = [rounded(Fraction(draw(*r)), bool(suffix), NEAREST) for r in ranges]
                    results.append(core.call(f"slave_{name}{suffix}", *arguments))
                    want = (ORACLES.get(name) or getattr(math, name))(*arguments)
                    if abs(want) < 1e38 or not suffix:
                        error = abs(real(results[-1]) - want) / 2.0 ** (
                            math.frexp(want)[1] - digits
                        )
                        worst = max(worst, error if error == error else math.inf)
                found[name + suffix] = results, worst
    return found


def run_edges(core):
    """Each result, or the fault: the interpreter lacks a few instructions on rare paths."""
    found = {}
    for name, ranges in CASES.items():
        for symbol in {f"slave_{name}", f"slave_{name}f"} & core.symbols.keys():
            for number, arguments in enumerate(itertools.product(EDGES, repeat=len(ranges))):
                try:
                    found[symbol, number] = core.call(symbol, *arguments, limit=50_000)
                except (Fault, OverflowError, ValueError) as fault:
                    found[symbol, number] = type(fault).__name__
    return found
