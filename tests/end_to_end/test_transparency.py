import os
import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.oracle import Binary
from tests.support.workspace import HOST, OUTPUT, SWLINK, TOOLCHAIN, Workspace, needs_new_ld

WRAP = "void *__real_malloc(long); void *__wrap_malloc(long n) { return __real_malloc(n); }"


@pytest.mark.parametrize(
    ("line", "output"),
    [
        ("sw5g++ host.o slave.o", "a.out"),
        ("sw5g++ -oapp host.o slave.o", "app"),
        ("sw5g++ -o other host.o slave.o -Wl,-o,app", "app"),
        ("sw5g++ host.o slave.o -Wl,--outp=short", "short"),
        ("sw5g++ host.o slave.o --for-l -s -o app", "app"),
        ("sw5g++ host.o slave.o -Wl,-Ms -o app", "app"),
        ("link -- sw5g++ host.o slave.o --output=app", "app"),
        ("env A=1 nice -n 5 sw5g++ host.o slave.o -o app", "app"),
        (f"{TOOLCHAIN}/sw5gfortran host.o slave.o -o app", "app"),
        ("sw5g++ -OPT:IEEE_arith=1 -save-temps host.o slave.o -Wl,-q -Wl,-z,muldefs -o app", "app"),
        ("sw5g++ host.o slave.o -Wl,--fatal-warnings -Wl,--no-undefined -o app", "app"),
    ],
)
def test_link_lines(space, objects, line, output):
    before = space.files()
    assert " 0 left" in space.swlink(*line.split()).stderr
    assert space.execute(output) == OUTPUT
    assert space.files() == sorted([*before, output])


def test_wrapped_symbols(space, objects):
    space.check(*objects, space.host(WRAP, "wrap.c"), "-Wl,--wrap,malloc", options=["--strict"])
    assert Binary(space / "app").symbol("__wrap_malloc")


def test_a_raw_linker(space, objects):
    def path(name):
        return space.run("sw5gcc", f"-print-file-name={name}").stdout.strip()

    libraries = map(path, ("libc.a", "libgcc.a", "libgcc_eh.a"))
    line = [*map(path, ("crt1.o", "crti.o", "crtbeginT.o")), *objects, "-lathread", "-lc_slave"]
    line += ["-(", *libraries, "-)", path("crtend.o"), path("crtn.o")]
    space.swlink("--strict", "sw5ld", "-S", "-s", *line, "-o", "app")
    assert space.execute() == OUTPUT
    assert Binary(space / "app").section(".symtab") is None


def test_sources_languages_and_standard_input(space, objects):
    space.write("main.cpp", HOST)
    space.link("-O2", "main.cpp", "slave.o", options=["--strict"])
    assert space.execute() == OUTPUT
    space.link("slave.o", "-x", "c++", "-", input=HOST.replace("= 7", "= 8"), options=["--strict"])
    assert space.execute().startswith("16 125 ")


def test_response_files_as_users_save_them(tmp_path, standard_objects):
    space = Workspace(tmp_path / "工作, 100% 目录")
    space.write("主 核.o", standard_objects["host.o"])
    space.write("slave.o", standard_objects["slave.o"])
    space.write("inner.rsp", "slave.o\r\n")
    space.write("all.rsp", f'"主 核.o"\r\n@inner.rsp\r\n-o\r\n"{space.path}/程 序"\r\n')
    assert "程 序: 1 alias" in space.swlink("--strict", "sw5g++", "@all.rsp").stderr
    assert space.execute("程 序") == OUTPUT


def test_a_line_too_long_for_one_command(space, objects):
    space.write("all.rsp", " ".join([*objects, "-o", "app", *["-DPADDING=" + "x" * 40] * 2200]))
    assert ".rsp" in space.swlink("-v", "sw5g++", "@all.rsp").stderr
    assert space.execute() == OUTPUT


@pytest.mark.parametrize("form", [["-s"], ["-Wl,-O1,--strip-all"], ["-Xlinker", "-s"]])
def test_stripping_comes_last(space, objects, form):
    assert " 0 left" in space.link(*objects, *form).stderr
    assert Binary(space / "app").section(".symtab") is None
    assert space.execute() == OUTPUT


@pytest.mark.parametrize(
    ("form", "name"),
    [
        (["-Wl,-Map", "-Wl,app.map"], "app.map"),
        pytest.param(["-Wl,-Map=."], "app.map", marks=needs_new_ld),
        pytest.param(["-Wl,-Map=%.txt"], "app.txt", marks=needs_new_ld),
    ],
)
def test_the_map_names_the_real_output(space, objects, form, name):
    for _ in ("first link", "rebuild"):
        space.link(*objects, *form)
        assert b"OUTPUT(app " in space.read(name) and b"__got1" in space.read(name)
        assert b".swlink-" not in space.read(name)


@needs_new_ld
def test_make_finds_every_dependency(space, objects):
    space.link(*objects, "-Wl,--dependency-file=app.d")
    assert space.read("app.d").startswith(b"app:") and b"slave.o" in space.read("app.d")
    assert b"swlink" not in space.read("app.d").replace(bytes(TOOLCHAIN.parent), b"")
    space.write("Makefile", "app:\n\tfalse\ninclude app.d\n")
    space.run("make", "--question", "app")


def test_warnings_and_printed_text_appear_once(space, objects):
    noisy = space.script("noisy-g++", 'echo "from the driver"; exec sw5g++ "$@"')
    for _ in ("first link", "rebuild"):
        done = space.link(*objects, "-Wl,-z,unknown-word", driver=noisy)
        assert done.stderr.count("unknown-word") == 1
        assert done.stdout == "from the driver\n"
    assert space.link(*objects, "-Wl,-t").stdout.count("slave.o\n") == 1


def test_a_program_without_slave_code_is_the_plain_links(space):
    host = space.host('extern "C" int puts(const char *); int main() { puts("host"); }')
    space.run("sw5g++", host, "-o", "plain")
    assert "no slave code" in space.link(host, options=["--strict"]).stderr
    assert space.read("app") == space.read("plain")


@pytest.mark.parametrize("words", ["-c a.cpp", "-E a.cpp", "-r a.o b.o -o c.o", "--version", "-v"])
def test_other_commands_are_execd_untouched(space, words):
    driver = space.script("fake-g++", 'echo "$PPID" "$@"; exit 7')
    done = space.run(*SWLINK, "--relax", driver, *words.split(), status=7)
    assert (done.stdout, done.stderr) == (f"{os.getpid()} {words}\n", "")


def test_a_failure_has_the_linkers_status_and_leaves_nothing(space, objects):
    driver = space.script("fake-g++", "echo broken >&2; exit 42")
    before = space.files()
    assert space.link(*objects, driver=driver, status=42).stderr == "broken\n"
    assert space.files() == before
    assert "cannot run absent" in space.link(*objects, driver="absent", status=127).stderr


def test_nothing_is_lost_to_a_wrong_output(space, objects):
    before = space.read("host.o")
    assert "also an input" in space.link(*objects, output="host.o", status=1).stderr
    assert space.read("host.o") == before
    assert "cannot write" in space.link(*objects, output="absent/app", status=1).stderr
    os.mkfifo(space / "pipe")
    with subprocess.Popen(["head", "-c4", space / "pipe"], stdout=subprocess.PIPE) as reader:
        space.link(*objects, output="pipe", status=None)
        assert reader.stdout.read() == b"\x7fELF"
    assert (space / "pipe").is_fifo()


def test_inherited_descriptors_reach_the_linker(space, objects):
    reading, writing = os.pipe()
    driver = space.script("fake-g++", f'printf + >/dev/fd/{writing}; exec sw5g++ "$@"')
    space.link(*objects, driver=driver, pass_fds=[writing])
    os.close(writing)
    assert os.read(reading, 9) == b"++"


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGUSR1])
@pytest.mark.parametrize("stalled_round", [1, 2])
def test_a_signal_leaves_nothing_and_kills(space, objects, number, stalled_round):
    stall = "sh -c 'echo $$ >pid.new; mv pid.new pid; exec sleep 60'"
    driver = space.script(
        "slow-g++", f'sw5g++ "$@"; case "$*" in */round-{stalled_round}/*) {stall};; esac'
    )
    before = space.files()
    wrapper = subprocess.Popen(
        [*SWLINK, driver, *objects, "-Wl,-Map=map", "-o", "app"],
        cwd=space.path,
        env=space.environment,
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(number, signal.SIG_DFL),
    )
    while not (space / "pid").exists():
        assert wrapper.poll() is None
        time.sleep(0.02)
    assert not (space / "app").exists()
    wrapper.send_signal(number)
    assert wrapper.communicate()[1] == b""
    assert wrapper.returncode == -number
    assert space.files() == sorted([*before, "pid"])
    state = space.run("cat", f"/proc/{int(space.read('pid'))}/stat", status=None).stdout
    assert " S " not in state


def test_parallel_links_give_the_same_bytes(space, objects):
    names = [f"app{number}" for number in range(4)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda name: space.link(*objects, output=name), names))
    assert len({space.read(name) for name in names}) == 1
    assert space.execute("app0") == OUTPUT


@pytest.mark.parametrize("output", ["app", "./app", "o d/app"])
def test_the_compilers_dependency_file_names_the_real_output(space, objects, output):
    space.write("o d/main.cpp", HOST)
    space.link("-MMD", "-MF", "main.d", "o d/main.cpp", "slave.o", output=output)
    target = space.read("main.d").decode().partition(":")[0]
    assert target.replace("\\ ", " ") == output.removeprefix("./")


def test_a_dependency_file_that_the_link_does_not_write_stays(space, objects):
    space.link("-MMD", "-MF", space.write("deps.d", "x: y\n"), *objects)
    assert space.read("deps.d") == b"x: y\n"


def test_an_output_folder_that_looks_like_an_option(space, objects):
    (space / "-d").mkdir()
    space.link(*objects, output="-d/app", options=["--strict"])
    assert space.execute("-d/app") == OUTPUT


def test_an_options_file_that_can_be_read_only_once(space, objects):
    space.link(*objects, "-Wl,--version-script=/dev/stdin", input="{ local: *; };")
    assert space.execute() == OUTPUT
    os.mkfifo(space / "pipe")
    assert "save it to a file" in space.link(*objects, "-Wl,-T,pipe", status=1).stderr


def test_a_source_that_can_be_read_only_once(space, objects):
    space.link("slave.o", "-x", "c++", "/dev/stdin", input=HOST)
    assert space.execute() == OUTPUT
    os.mkfifo(space / "pipe.cpp")
    assert "save it to a file" in space.link("slave.o", "pipe.cpp", status=1).stderr


@pytest.mark.parametrize(
    "redirection", ["-Wl,-M >&-", "2>&-", "2>/dev/full", "-Wl,-Map=/dev/stdout"]
)
def test_odd_output_streams_do_no_harm(space, objects, redirection):
    line = f'"$@" sw5g++ host.o slave.o -o app {redirection}'
    space.run("sh", "-c", f"(echo before; {line}) >log", "sh", *SWLINK)
    assert space.execute() == OUTPUT
    assert space.read("log").startswith(b"before")
