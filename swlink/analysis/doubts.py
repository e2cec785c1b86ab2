"""What an analysis could not prove, and where."""

from typing import NamedTuple


class Reason(NamedTuple):
    cause: str
    # Whether control may go to places that were not analysed.
    hides_flow: bool = False


class Doubt(NamedTuple):
    address: int
    reason: Reason


WILD_JUMP = Reason("a jump whose targets cannot be listed", hides_flow=True)
UNREACHED = Reason("code that no known path reaches", hides_flow=True)
LABEL_GIVEN_AWAY = Reason("a label that another function may jump to", hides_flow=True)
UNKNOWN_ENCODING = Reason("a word that may be a branch", hides_flow=True)
UNREAD_HANDLERS = Reason("exception tables that cannot be read")
ALLOCA = Reason("alloca or a variable-length array")
UNKNOWN_CHANGE = Reason("a change of $30 that is not understood")
BELOW_THE_STACK = Reason("a pointer to the stack below $30")
LEAVES_SLAVE_CODE = Reason("a call that leaves slave code")
NO_TARGET = Reason("a call through a pointer that has no known target")
RECURSION = Reason("recursion")
POINTER_RECURSION = Reason("a call through a pointer, which may be recursion")
