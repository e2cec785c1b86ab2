"""A link driver for real SW26010 slave objects and archives, on GNU ld for Alpha.

Relocations are always kept. `-c` compiles data-only C, such as the table; there is no assembler.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.real_code.disguise import ALPHA, SUNWAY, convert_file

CC = "alpha-linux-gnu-gcc"
SCRIPT = Path(__file__).with_name("hybrid.ld")
# What the two libms need from the vendor's libc. The functions are an illegal word each.
MISSING = ["slave_sprintf", "slave_strlen", "slave_strtod", "slave_strtof", "slave___reml"]
RUNTIME = """
.text; .weak _start; _start: .long 0
.section .tdata,"awT"; .align 3; .weak errno; .type errno,@object; errno: .quad 0
.section .ldm_runtime,"aw"; .align 3; .weak __private_uniq_start; __private_uniq_start: .quad 0
.section .note.GNU-stack,""
.section .text1,"ax"; .align 2
""" + "".join(f".weak {f}; .type {f},@function; {f}: .long 0; .size {f},4\n" for f in MISSING)


def main(args):
    args = [a for a in args if a not in ("-mslave", "-mhost", "-mhybrid")]
    if any(a.startswith(("-print", "--version")) for a in args):
        return subprocess.call([CC, *args])
    at = len(args) - 1 - args[::-1].index("-o")
    output, args = args[at + 1], args[:at] + args[at + 2 :]
    if any(a.endswith((".s", ".S")) for a in args):
        sys.exit("there is no SW26010 assembler")
    with tempfile.TemporaryDirectory() as tmp:
        if "-c" not in args:
            runtime = os.path.join(tmp, "runtime.o")
            subprocess.run(
                ["alpha-linux-gnu-as", "-o", runtime], input=RUNTIME.encode(), check=True
            )
            for i, arg in enumerate(args):
                if arg.endswith((".o", ".a")) and os.path.isfile(arg):
                    os.mkdir(os.path.join(tmp, str(i)))
                    args[i] = os.path.join(tmp, str(i), os.path.basename(arg))
                    convert_file(arg, args[i], ALPHA)
            args += [runtime, "-nostdlib", "-static", "-T", SCRIPT]
            args.append("-Wl,-q,--no-relax,--build-id=none,-z,noexecstack")
        status = subprocess.call([CC, *args, "-o", output])
    if not status:
        convert_file(output, output, SUNWAY)
    return status


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
