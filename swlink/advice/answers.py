"""Each question that `check` asks holds, fails, or could not be decided."""

from typing import NamedTuple, Optional

# The questions.
FIT, SIDES, WORDS, TYPES = "fit", "sides", "words", "types"
DMA, KERNELS, BASELINE = "dma", "kernels", "baseline"


class Answer(NamedTuple):
    question: str
    # Empty if it holds.
    cause: str = ""
    fix: str = ""
    is_doubt: bool = False
    # The kernel's symbol, if it is about one.
    kernel: str = ""
    address: Optional[int] = None

    @property
    def text(self) -> str:
        return f"{self.cause}; {self.fix}" if self.fix else self.cause
