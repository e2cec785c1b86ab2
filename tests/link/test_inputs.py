import tracemalloc

from swlink.link.inputs import Inputs
from swlink.link.line import LinkLine


def test_large_data_is_searched_without_a_copy(tmp_path):
    data = tmp_path / "data.bin"
    data.write_bytes(b"\xff" * 8_000_000 + b"kernel$1")
    line = LinkLine(["sw5g++", f"-Wl,-b,binary,{data}"])
    tracemalloc.start()
    try:
        inputs = Inputs(line, bytes(data), ".swlink-scratch")
        assert inputs.scripts_may_define(["other", "kernel$1"])
        assert not inputs.scripts_may_define(["other"])
        assert tracemalloc.get_traced_memory()[1] < 1_000_000
    finally:
        tracemalloc.stop()
