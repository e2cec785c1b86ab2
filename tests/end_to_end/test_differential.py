import os
import random

import pytest

from tests.support.assembly import got_filler
from tests.support.generate import HOST, generate
from tests.support.oracle import Binary
from tests.support.trace import trace


@pytest.mark.parametrize("seed", range(int(os.environ.get("SWLINK_TEST_SEEDS", "4"))))
def test_every_mode_gives_the_unpatched_output(space, seed):
    rng = random.Random(seed)
    line = [space.host(HOST)]
    files = generate(seed)
    line += [space.slave(text, f"s{n}.cpp", flags) for n, (text, flags) in enumerate(files)]
    # Small data is out of gp's range once there are several GOTs, and ld refuses that.
    if rng.random() < 0.6 and not any("-msmall-data" in flags for _, flags in files):
        line.insert(rng.randint(2, 3), got_filler(space, "filler"))
    line += ["-lm_slave", *rng.choice(([], ["-Wl,--gc-sections"]))]
    space.link(*line, options=["--no-patch"])
    expected = space.execute()
    assert len(expected.split()) == 13

    for mode in ([], ["--relax"], ["--relax", "--tables"]):
        for budget in (None, rng.randrange(120)):
            space.link(*line, options=mode + ([] if budget is None else [f"--ldm-budget={budget}"]))
            assert space.execute() == expected
            space.swlink("verify", "app")
            binary = Binary(space / "app")
            assert not binary.got_loads() if budget is None else binary.table_bytes() <= budget
    (kernel,) = space.report()["kernels"]
    ran = trace(space, most_steps=100_000)
    assert kernel["unbounded"] or kernel["stack_bytes"] >= ran.deepest_stack
