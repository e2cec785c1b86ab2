import pytest

from swlink.link.scripts import assigned_in


@pytest.mark.parametrize(
    ("script", "names"),
    [
        ("a=b; c = d;", ["a", "c"]),
        ("PROVIDE(a.b$1\r\n\t= c);", ["a.b$1"]),
        ('"a" = b;', ["a"]),
        ("a += 1; b <<= 1; c |= 1;", ["a", "b", "c"]),
        ("a /* why */ = b;", ["a"]),
        ("核 = b;", ["核"]),
        ("= INPUT(a.o)", []),
    ],
)
def test_every_spelling_of_an_assignment(script, names):
    assert list(assigned_in(memoryview(script.encode()))) == names
