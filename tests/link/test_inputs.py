import tracemalloc

from swlink.link.inputs import Definitions
from swlink.link.line import LinkLine


def test_large_data_is_searched_without_a_copy(tmp_path):
    data = tmp_path / "data.bin"
    data.write_bytes(b"\x7fELF" + b"ACGT" * 500_000)
    line = LinkLine(["sw5g++", f"-Wl,-b,binary,{data}"])
    tracemalloc.start()
    try:
        assert Definitions(line, ["__got1"]).in_link(bytes(data), ".swlink-scratch") == set()
        assert tracemalloc.get_traced_memory()[1] < 1_000_000
    finally:
        tracemalloc.stop()
