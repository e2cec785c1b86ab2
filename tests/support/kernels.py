"""A one-kernel C program, and what `check` says of it."""

HOST = """#include <athread.h>
%s
void slave_go(void *);
int main(void) {
  static long io[512];
  athread_init();
  __real_athread_spawn((void *)slave_go, io);
  athread_join();
}"""
HEAD = "#include <slave.h>\n#define APART __attribute__((noipa))\n"


def compile_both(space, slave, flags=("-O2", "-g"), host=""):
    """The slave's text starts on line 3."""
    return [space.host(HOST % host, "host.c", flags), space.slave(HEAD + slave, "slave.c", flags)]


def build(space, slave, flags=("-O2", "-g"), host="", options=()):
    return space.link(*compile_both(space, slave, flags, host), options=options)


def kernel(space, *options):
    (found,) = space.report("app", *options)["kernels"]
    return found
