import os
import re

import pytest

from tests.support.workspace import HOST, OUTPUT, SLAVE, links_run

HAS_FREE_CORE = len(os.sched_getaffinity(0)) > 1
KERNEL = "_Z12slave_kernelPv"
SECOND_KERNEL = "void second(void *out) { ((long *)out)[2] = 1000 % *(long *)out; }"
USES_SECOND = "void slave_second(void *); void *keep = (void *)slave_second;"


def rebuild(space, *line, options=(), **settings):
    """Link over the previous output, require a clean build's bytes and words.

    Returns how many more links it ran than the clean build: 0 if the early link was kept.
    """
    again = space.link(*line, options=["-v", *options], **settings)
    rebuilt = space.read("app")
    (space / "app").unlink()
    clean = space.link(*line, options=["-v", *options], **settings)
    assert rebuilt == space.read("app")
    assert (said(again), again.stdout) == (said(clean), clean.stdout)
    return links_run(again) - links_run(clean)


def said(done):
    return [it for it in done.stderr.splitlines() if not re.search("run: |exit status", it)]


@pytest.mark.parametrize(
    "line",
    [
        "host.o slave.o",
        "host.o slave.o -Wl,--gc-sections",
        "host.o libk.a",
        "libboth.a",
        "libboth.a -Wl,--gc-sections",
    ],
)
@pytest.mark.parametrize("options", [[], ["--relax"], ["--no-patch"]], ids=str)
def test_a_rebuild_keeps_the_early_link(space, objects, line, options):
    space.archive("libk.a", "slave.o")
    space.archive("libboth.a", *objects)
    space.link(*line.split(), options=options)
    assert rebuild(space, *line.split(), options=options) == 0


def test_an_edit_with_the_same_recipe_keeps_the_early_link(space, objects):
    space.link(*objects)
    space.slave(SLAVE.replace("1000", "2000"))
    assert rebuild(space, *objects) == 0
    assert space.execute().startswith("15 285 ")


def test_a_program_without_slave_code_keeps_the_early_link(space):
    space.link(space.host("int main() {}"))
    assert rebuild(space, "host.o") == 0


def test_a_kernel_added_removed_and_renamed(space, objects):
    space.link(*objects)
    for host, slave in [
        (HOST + USES_SECOND, SLAVE + SECOND_KERNEL),
        (HOST, SLAVE + SECOND_KERNEL),
        (HOST + USES_SECOND, SLAVE + SECOND_KERNEL),
        (HOST, SLAVE),
        (HOST.replace("kernel", "renamed"), SLAVE.replace("kernel", "renamed")),
    ]:
        assert rebuild(space, space.host(host), space.slave(slave)) == HAS_FREE_CORE
        assert space.execute() == OUTPUT


@pytest.mark.parametrize(
    "home",
    [
        "own.o",
        "libown.a",
        "own.ld",
        f"-Wl,--defsym={KERNEL}=own",
        "own.CPP",
        "versioned.o",
        "-Wl,--whole-archive,unindexed.a,--no-whole-archive",
    ],
)
def test_a_host_definition_replaces_an_alias(space, objects, home):
    space.link(*objects)
    space.host("void slave_kernel(void *out) { *(long *)out = 99; }", "own.cpp")
    space.archive("libown.a", "own.o")
    space.archive("unindexed.a", "own.o", mode="rcS")
    space.write("own.CPP", space.read("own.cpp"))
    space.host(f'void v(long *p) {{ *p = 99; }} asm(".symver v,{KERNEL}@@V1");', "versioned.c")
    space.write("own.ld", "PROVIDE(_Z12slave_kernelPv = own);")
    plain = space.host("void own(long *out) { *out = 99; }", "plain.c")
    rebuild(space, *objects, plain, home)
    assert space.execute().startswith("99 ")


@pytest.mark.parametrize("how", ["archive", "gc", "gc in the driver"])
def test_a_stale_alias_cannot_keep_itself_alive(space, objects, how):
    """The second kernel refers to host data that refers to the second kernel."""
    space.host(USES_SECOND, "glue.cpp")
    space.slave("extern void *keep; void second(void *out) { *(void **)out = keep; }", "second.cpp")
    line = [*objects, "glue.o", "second.o", "-Wl,--gc-sections"]
    if how == "archive":
        line = [*objects, space.archive("libloop.a", "glue.o", "second.o")]
    elif how == "gc in the driver":
        line[-1] = "-specs=" + space.write("gc.specs", "*link:\n+ --gc-sections\n")
    space.host(
        HOST.replace("athread_init();", "extern void *keep; athread_init(); results[7] = !keep;")
    )
    assert "2 aliases" in space.link(*line).stderr
    space.host()
    rebuild(space, *line)
    assert b"slave__Z6secondPv" not in space.read("app")


def test_a_defsym_cuts_the_references_to_an_alias(space, objects):
    space.archive("libglue.a", space.host(USES_SECOND, "glue.cpp"))
    user = space.host("extern void *keep; void *use() { return keep; }", "user.c")
    line = ["host.o", user, space.slave(SLAVE + SECOND_KERNEL), "libglue.a"]
    assert "2 aliases" in space.link(*line).stderr
    rebuild(space, "-Wl,--defsym=keep=0", *line)
    assert b"slave_second" not in space.read("app")


@pytest.mark.parametrize("body", ["", "void absent(); absent();"])
def test_a_kernel_displaces_the_member_that_named_another(space, objects, body):
    """Round one takes `config` from glue.o. The real link takes it from the kernel's object."""
    space.archive("libk.a", space.slave(SLAVE + "long config;"))
    space.link("host.o", "libk.a")
    space.host(USES_SECOND + "long config;", "glue.cpp")
    space.slave(f"void second(void *) {{ {body} }}", "second.cpp")
    user = space.host("extern long config; long use() { return config; }", "user.c")
    rebuild(space, "host.o", "libk.a", user, space.archive("libglue.a", "glue.o", "second.o"))
    assert b"slave__Z6secondPv" not in space.read("app")
    assert space.execute() == OUTPUT


def test_a_table_that_grows_and_shrinks(space, objects):
    space.link(*objects)
    for source in (SLAVE + SECOND_KERNEL, SLAVE):
        assert rebuild(space, "host.o", space.slave(source)) == HAS_FREE_CORE


def test_changed_options(space, objects):
    space.link(*objects)
    for options in (
        ["--relax"],
        ["--ldm-budget", "16"],
        ["--no-patch"],
        ["--ldm-size", "88"],
        ["--ldm-base", "0x6000000000"],
        [],
    ):
        rebuild(space, *objects, options=options)
        assert space.execute() == OUTPUT
    space.link(*objects, options=["--no-rename"], status=1)


@pytest.mark.parametrize("damage", ["stripped", "truncated", "empty", "text", "foreign"])
def test_a_useless_previous_output(space, objects, damage):
    space.link(*objects, *(["-s"] if damage == "stripped" else []))
    previous = space.read("app")
    with open("/bin/true", "rb") as native:
        contents = {
            "truncated": previous[:-99],
            "empty": b"",
            "text": b"#!",
            "foreign": native.read(),
        }
    space.write("app", contents.get(damage, previous))
    assert rebuild(space, *objects) == 0


def test_a_weak_kernel_arrives_in_a_program_that_had_no_slave_code(space, objects):
    host = space.host(HOST.replace("void slave_kernel", "__attribute__((weak)) void slave_kernel"))
    assert "no slave code" in space.link(host).stderr
    rebuild(space, host, space.archive("libk.a", "slave.o"))
    assert space.execute() == OUTPUT


@pytest.mark.parametrize(
    "form",
    [
        "including.ld",
        "-Lscripts -Wl,-T,insert.ld",
        "-Wl,--scr=scripts/insert.ld",
        "-specs=own.specs",
        "-specs=script.specs",
        f"-Wl,--wrap={KERNEL}",
    ],
)
def test_a_definition_in_a_file_that_the_trace_does_not_list(space, objects, form):
    space.link(*objects)
    source = f"void own(long *out) {{ *out = 99; }} void __wrap_{KERNEL}(long *p) {{ own(p); }}"
    provide = f"PROVIDE({KERNEL} = own);"
    space.write("including.ld", f"INCLUDE {space.write('own.ld', provide)}")
    space.write("scripts/insert.ld", f"SECTIONS {{ {provide} }} INSERT AFTER .bss;")
    space.write("own.specs", f"*link:\n+ --defsym={KERNEL}=own\n")
    space.write("script.specs", "*link:\n+ -T scripts/insert.ld\n")
    rebuild(space, *objects, space.host(source, "own.c"), *form.split())
    assert space.execute().startswith("99 ")


def test_a_table_that_was_of_no_use_does_not_come_back(space, objects):
    space.link(*objects, driver="sw5cc")
    assert rebuild(space, *objects, driver="sw5cc") == 0


def test_slave_code_arrives_with_a_table_of_its_own(space):
    space.link(space.host("int main() {}"))
    space.swlink("reserve", "--slots", "4")
    rebuild(
        space,
        "got1.o",
        space.host("long shared; int main() {}"),
        space.slave(),
        options=["--strict"],
    )


@pytest.mark.parametrize("libraries", ["-lmid -lrun -lk -lmid", "-Wl,-( -lrun -lmid -lk -Wl,-)"])
def test_libraries_that_are_searched_twice_keep_the_early_link(space, objects, libraries):
    space.archive("libk.a", "slave.o")
    space.archive("librun.a", space.host(HOST.replace("int main", "void run"), "run.cpp"))
    space.archive("libmid.a", space.host("void run(); void mid() { run(); }", "mid.cpp"))
    line = [space.host("void mid(); int main() { mid(); }"), "-L.", *libraries.split()]
    space.link(*line)
    assert rebuild(space, *line) == 0


@pytest.mark.skipif(not HAS_FREE_CORE, reason="one CPU")
def test_the_early_link_runs_beside_round_one_unless_there_is_one_cpu(space, objects):
    def started_before_round_one_ended(**settings):
        log = space.link(*objects, options=["-v"], driver=driver, **settings).stderr
        return log.index("/round-2/") < log.rindex("linker-g++: ", 0, log.rindex("linker-g++: "))

    driver = space.script("linker-g++", 'exec sw5g++ "$@"')
    space.link(*objects)
    assert started_before_round_one_ended()
    one_cpu = [min(os.sched_getaffinity(0))]
    assert not started_before_round_one_ended(preexec_fn=lambda: os.sched_setaffinity(0, one_cpu))
