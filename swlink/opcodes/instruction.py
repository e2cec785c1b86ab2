"""What an instruction does, in terms that hold for every encoding."""

from typing import List, NamedTuple

# The registers that the calling convention gives a role.
RESULT, FRAME_POINTER, DIVISION_RETURN, RETURN_ADDRESS = 0, 15, 23, 26
CALLEE_ADDRESS, GP, SP, ZERO = 27, 29, 30, 31

NOP = "nop"
OFFSET = "offset"  # result = base + displacement; a move is an offset of 0
ADD = "add"  # result = first * scale + base + displacement
SUBTRACT = "subtract"  # result = first - base
COMPARE = "compare"  # first against base, by a signed test
SELECT = "select"  # result = base + displacement, or third, by a test of first
COMPUTE = "compute"  # result = some function of what it reads
LOAD = "load"  # result = `width` bytes at base + displacement
STORE = "store"  # first goes to `width` bytes at base + displacement
BRANCH = "branch"  # result = the return address
CONDITIONAL = "conditional"
JUMP = "jump"  # to base; result = the return address
RETURN = "return"  # a jump that is marked as one
HALT = "halt"
DMA = "dma"  # first is the descriptor, base the main-memory address, and third the LDM address
OPAQUE = "opaque"  # it may write what `writes` names, and need not; with a width, at base too
TRANSFERS = frozenset((BRANCH, CONDITIONAL, JUMP, RETURN, HALT))


class Instruction(NamedTuple):
    displacement: int
    name: str
    kind: str
    # Bit masks of registers, without $31.
    reads: int
    writes: int
    result: int = ZERO
    first: int = ZERO
    base: int = ZERO
    third: int = ZERO
    scale: int = 1
    width: int = 0
    # It accesses the aligned block of `width` bytes that holds its address.
    is_block_access: bool = False
    # If followed: what it computes from first * scale and base + displacement, or tests in first.
    operation: str = ""
    # It yields the low half of that, sign-extended.
    is_narrow: bool = False

    def target(self, address: int) -> int:
        return address + 4 + self.displacement

    def may_read(self, register: int) -> bool:
        return bool(self.reads >> register & 1)

    def may_write(self, register: int) -> bool:
        return bool(self.writes >> register & 1)

    @property
    def named_registers(self) -> List[int]:
        used = self.reads | self.writes
        return [register for register in range(used.bit_length()) if used >> register & 1]

    @property
    def only_runs_on(self) -> bool:
        """Whether the next word may run right after it, with no other code in between."""
        return self.kind == CONDITIONAL or self.kind not in TRANSFERS

    @property
    def is_upper_half(self) -> bool:
        return self.name == "ldih"

    @property
    def is_call(self) -> bool:
        """`br $1, .+4` is none: it only takes its own address."""
        if self.result == ZERO:
            return False
        return self.kind == JUMP or (self.kind == BRANCH and self.displacement != 0)
