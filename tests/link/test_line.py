import random

import pytest

from swlink.link.line import LinkLine
from swlink.link.response import ResponseFiles, response_text
from swlink.link.trace import traced_file, without_trace
from swlink.system.errors import SwlinkError


@pytest.mark.parametrize(
    ("line", "driver"),
    [
        ("sw5g++ a.o", "sw5g++"),
        ("/opt/sw/bin/swgcc1307 -O2 a.o", "/opt/sw/bin/swgcc1307"),
        ("env -u X CC=gcc nice -n 5 mpiCC a.o", "env -u X CC=gcc nice -n 5 mpiCC"),
        ("nice -n 5 ./mylink -O2 a.o", "nice -n 5 ./mylink"),
        ("ccache sw5g++ a.o", "ccache sw5g++"),
        ("scorep --mpp=mpi mpif90 a.o", "scorep --mpp=mpi mpif90"),
        ("sh link.sh -mhybrid a.o -o swcc", "sh link.sh"),
        ("mylink -L /opt/mpi a.o", "mylink"),
        ("mylink mpi_part.o", "mylink"),
    ],
)
def test_where_the_driver_ends(line, driver):
    assert LinkLine(line.split()).driver == driver.split()


@pytest.mark.parametrize(
    ("line", "is_link"),
    [
        ("sw5gcc a.o", True),
        ("sw5gcc -lapp", True),
        ("sw5gcc -MD -MF a.d a.c", True),
        ("sw5gcc a.o -Xlinker -E -Wl,-S -o -c", True),
        ("sw5gcc a.o -Wl,-rpath,-r", True),
        ("sw5ld -E -S -M a.o", True),
        ("swld453 -E a.c", False),
        ("sw5ld -r a.o", False),
        ("sw5gcc a.o -Wl,-r", False),
        ("sw5gcc a.o -Wl,--relocat", False),
        ("sw5gcc a.o -Wl,-Sr", False),
        ("sw5gcc a.o -Wl,--rela,-rpath-link,x", True),
        ("sw5gcc a.c --compi", False),
        ("sw5gcc -MM a.c", False),
        ("sw5gcc -print-file-name=libm.a", False),
        ("sw5g++ all.hpp -o all.gch", False),
        ("sw5g++ -x c++-header all.cpp", False),
        ("mpicc -show a.o", False),
        ("sw5gcc a.o -o", False),
        ("sw5gcc", False),
    ],
)
def test_what_is_a_final_link(line, is_link):
    assert LinkLine(line.split()).is_final_link == is_link


@pytest.mark.parametrize(
    ("line", "output", "kept"),
    [
        ("cc -s -o x a.o -static -save-temps", "x", "a.o -static -save-temps"),
        (
            "cc a.o -Wl,-z,now,-s,-E -Wl,-soname,-s",
            "a.out",
            "a.o -Wl,-z -Wl,now -Wl,-E -Wl,-soname,-s",
        ),
        ("cc a.o -Xlinker -o -Xlinker x -OPT:IEEE_arith=1", "x", "a.o -OPT:IEEE_arith=1"),
        ("sw5cc -openmp a.o -Wl,-sx", "a.out", "-openmp a.o -Wl,-x"),
        ("cc a.o -Wl,--outp=x,-Ms", "x", "a.o -Wl,-M"),
        ("cc a.o --for-l -s --outp x", "x", "a.o"),
        ("cc a.o -Wl,-sox -Wl,-strip-a,-stats", "x", "a.o -Wl,-stats"),
        ("swld a.o -output --trace -sort-common", "utput", "a.o --trace -sort-common"),
        ("swld a.o --so -s --rpath-l -o", "a.out", "a.o --so --rpath-l -o"),
        ("swld --oformat binary -ox a.o -static", "x", "--oformat binary a.o -static"),
    ],
)
def test_only_the_output_and_stripping_are_taken_out(line, output, kept):
    parsed = LinkLine(line.split())
    assert (parsed.output, parsed.arguments()) == (output, kept.split())


def test_response_files_are_read_as_gcc_reads_them(space):
    rng = random.Random(1)
    pieces = ["a", "b", " ", "\r\n", "\t", "\\\\", "\\ ", "'c \\' \"'", '"d \\" \'"', "中"]
    echo = space.script("echo", 'printf "%s\\0" "$@"')
    for _ in range(25):
        text = " -Wa," + " -Wa,".join(
            f"x{''.join(rng.choices(pieces[:2] + pieces[5:], k=4))}" for _ in "12"
        )
        space.write("words", text.replace(" -Wa,", rng.choice(pieces[2:5]) + "-Wa,"))
        words = ResponseFiles().expand(f"@{space / 'words'}")
        seen = space.run(
            "alpha-linux-gnu-gcc", "-wrapper", echo, "-c", "-xassembler", "/dev/null", "@words"
        ).stdout
        assert len(words) == 2 and all(word[4:] in seen.split("\0") for word in words)
        space.write("again", response_text(words))
        assert ResponseFiles().expand(f"@{space / 'again'}") == words


@pytest.mark.parametrize(
    ("content", "cause"),
    [("@{}", "without end"), ("\ufeffa.o", "without a BOM"), ("a\0.\0o\0", "UTF-8")],
)
def test_response_files_that_gcc_cannot_read(tmp_path, content, cause):
    path = tmp_path / "line.rsp"
    path.write_text(content.format(path), encoding="utf-8")
    with pytest.raises(SwlinkError, match=cause):
        ResponseFiles().expand(f"@{path}")


def test_the_trace_of_an_old_linker(tmp_path):
    library = tmp_path / "libk.a"
    library.touch()
    lines = [f"({library})kernel.o", f"-lk ({library})", str(library)]
    assert [traced_file(line) for line in lines] == [str(library)] * 3
    trace = "\n".join(["/usr/bin/ld: mode elf64sw_64", *lines, "a word from the driver\n"])
    assert without_trace(trace.encode()) == b"a word from the driver\n"
