import tracemalloc

from swlink.link.inputs import Inputs
from swlink.link.line import LinkLine


def test_large_data_is_searched_without_a_copy(tmp_path):
    data = tmp_path / "data.bin"
    data.write_bytes(b"ACGT" * 500_000 + b"\0kernel$1=")
    line = LinkLine(["sw5g++", f"-Wl,-b,binary,{data}"])
    tracemalloc.start()
    try:
        inputs = Inputs(line, bytes(data), ".swlink-scratch")
        assert inputs.assigned_names() == {"kernel$1"}
        assert tracemalloc.get_traced_memory()[1] < 1_000_000
    finally:
        tracemalloc.stop()


def test_every_form_of_assignment_is_seen(tmp_path):
    script = tmp_path / "own.ld"
    script.write_text('ENTRY(_start) a=f; PROVIDE("b" = f); c\r\n <<= 1; d /* why */ = f;')
    line = LinkLine(["sw5g++", "-T", str(script), "-Wl,--defsym,e=f"])
    assert Inputs(line, b"", ".swlink-scratch").assigned_names() == set("abcde")


def test_an_object_that_the_driver_has_deleted_cannot_be_read(tmp_path):
    line = LinkLine(["sw5g++", "main.unheard-of"])
    assert Inputs(line, b"a word from the driver\n", ".swlink-scratch").is_transparent
    assert not Inputs(line, bytes(tmp_path / "t m p/cc1.o"), ".swlink-scratch").is_transparent
