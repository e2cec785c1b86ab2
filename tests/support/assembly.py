"""Hand-written slave code, and links with several GOTs."""

PREAMBLE = ".set noat\n.set noreorder\n.set nomacro\n"
GP_PAIR = "ldih $29, 0($27) !gpdisp!{0}\nldi $29, 0($29) !gpdisp!{0}\n"
# With the Alpha ABI's frame: a kernel keeps its argument in $9.
ENTER = "ldi $30, -16($30)\nstl $26, 0($30)\nstl $9, 8($30)\nbis $16, $16, $9\n"
LEAVE = "ldl $26, 0($30)\nldl $9, 8($30)\nldi $30, 16($30)\nret $31, ($26), 1\n"


def function(name, body, exported=True):
    """`body` may use `;` for a new line."""
    lines = body.replace(";", "\n")
    binding = f".globl {name}\n" if exported else ""
    size = "" if f".size {name}," in lines else f".size {name}, .-{name}\n"
    return f"{binding}.type {name}, @function\n{name}:\n{lines}\n{size}"


def restore_gp(number):
    return f"ldih $29, 0($26) !gpdisp!{number}\nldi $29, 0($29) !gpdisp!{number}\n"


def call(callee, number):
    return (
        f"ldl $27, {callee}($29) !literal!{number}\n"
        f"call $26, ($27), {callee} !lituse_jsr!{number}\n{restore_gp(number + 1)}"
    )


def kernel(body):
    """The slave function that the standard host spawns."""
    return function("slave__Z6kernelPv", GP_PAIR.format(9000) + ENTER + body + "\n" + LEAVE)


def got_filler(workspace, name):
    """A host object that fills a GOT, so that objects before and after it get different ones."""
    symbols = [f"{name}_{number}" for number in range(8190)]
    loads = "".join(f"ldq $1, {symbol}($29) !literal\n" for symbol in symbols)
    data = "".join(f".globl {symbol}\n{symbol}: .byte 0\n" for symbol in symbols)
    source = f"{PREAMBLE}.text\n{loads}.data\n{data}"
    return workspace.host(source, f"{name}.s", ["-Wa,--noexecstack"])


def assemble(workspace, *parts, name="slave.s"):
    source = PREAMBLE + ".text\n.align 4\n" + "\n".join(parts).replace(";", "\n") + "\n"
    return workspace.slave(source, name, ["-Wa,--noexecstack"])
