"""`make demo`: a hybrid that does not link, linked through swlink and run."""

import shutil

from tests.support.oracle import Binary, executed_got_loads
from tests.support.workspace import ROOT, Workspace


def main():
    folder = ROOT / "build/demo"
    shutil.rmtree(folder, ignore_errors=True)
    space = Workspace(folder)
    print("A C++ hybrid whose kernel calls 26 functions of Debian's Alpha libm, in build/demo.")
    print("The toolchain is a stand-in, and the programs run under QEMU.")
    line = ["sw5g++", "-mhybrid", *space.program("libm")]

    print(f"\n$ {' '.join(line)} -o app")
    failure = space.run(*line, "-o", "app", status=1).stderr
    print(next(text for text in failure.splitlines() if "slave_tabulate" in text))

    for options, name in ((["--no-patch"], "unpatched"), ([], "app")):
        print(f"\n$ swlink {' '.join(options + line)} -o {name}")
        print(space.swlink(*options, *line, "-o", name).stderr, end="")

    output = space.execute("app")
    assert output == space.execute("unpatched"), "the outputs differ"
    print(f"\nBoth programs print the same {len(output.split())} results.\n")
    print(f"{'GOT loads':<12}{'static':>8}{'executed':>10}")
    for title, name in (("before", "unpatched"), ("after", "app")):
        static, executed = len(Binary(space / name).got_loads()), executed_got_loads(space, name)
        print(f"{title:<12}{static:>8}{executed:>10}")
    assert static == executed == 0, "GOT loads are left"


if __name__ == "__main__":
    main()
