"""One run of the user's link, with a guess added and the output in a folder of its own."""

import os
import sys
from contextlib import suppress
from typing import Callable, Dict, List, NamedTuple, Optional, Tuple

from swlink.errors import to_stderr, to_stdout
from swlink.files import explained, is_special, read_file, write_file
from swlink.link.inputs import without_trace
from swlink.link.line import LinkLine
from swlink.link.response import response_text
from swlink.process import Finished, Runner
from swlink.table import TABLE_SYMBOL

# Well below Linux's limit on a command line, even with a large environment.
_LONGEST_COMMAND = 100_000
STANDARD_INPUTS = ("-", "/dev/stdin", "/dev/fd/0")


class Guess(NamedTuple):
    # Sorted (host name, slave symbol) pairs.
    aliases: Tuple[Tuple[str, str], ...] = ()
    slots: int = 0
    # An input has a table already.
    own_table: bool = False
    # There is no slave code, so the link runs as the user wrote it.
    plain: bool = False


class Attempt(NamedTuple):
    finished: Finished
    trace: bytes
    output: str
    table: Optional[str]
    # What it wrote to -Map and the like, by path.
    reports: Dict[str, bytes]


def link_command(
    line: LinkLine, guess: Guess, output: str, table: Optional[str], lenient: bool, trace: bool
) -> List[str]:
    # A -u pulls a member from an archive only if it comes first, and --gc-sections keeps it.
    first = [f"--undefined={TABLE_SYMBOL}"] if table or guess.own_table else []
    for host, slave in guess.aliases:
        first += [f"--undefined={slave}", f"--defsym={_quoted(host)}={_quoted(slave)}"]
    last = [] if guess.plain else ["-q"]
    if lenient:
        # It must get past other errors too, or the link that reports them would lack the aliases.
        last += ["--unresolved-symbols=ignore-all", "--noinhibit-exec", "--no-fatal-warnings"]
        last.append("--no-demangle")
    if trace:
        last.append("-t")
    return [
        *line.driver,
        *([table] if table else []),
        *line.for_linker(first),
        *line.arguments(),
        *(line.strip_option if guess.plain else []),
        *line.for_linker(last),
        *("-o", output),
    ]


def _quoted(name: str) -> str:
    """ld's expressions take only ASCII names bare."""
    return name if max(name) < "\x7f" else f'"{name}"'


def report_paths(line: LinkLine) -> List[str]:
    """The files besides the output that name it. One derived from its path lands beside it."""
    paths = line.values("dependency-file", "MF")
    for path in line.values("Map")[-1:]:
        if os.path.isdir(path):
            paths.append(os.path.join(path, os.path.basename(line.output) + ".map"))
        elif "%" not in path:
            paths.append(path)
    return [path for path in paths if not is_special(path) and not is_stream(path)]


def is_stream(path: str) -> bool:
    return path in STANDARD_INPUTS or path.startswith(("/dev/std", "/dev/fd/", "/proc/"))


class Linker:
    def __init__(
        self, line: LinkLine, runner: Runner, scratch: str, meanwhile: Callable[[], None]
    ) -> None:
        self._line, self._runner, self._scratch = line, runner, scratch
        self._meanwhile = meanwhile
        self._attempts: Dict[Tuple[Guess, bool], Attempt] = {}
        reads_stdin = sys.stdin and any(path in STANDARD_INPUTS for path in line.may_read)
        self._stdin = sys.stdin.buffer.read() if reads_stdin else b""

    def link(
        self, guess: Guess, table: Optional[str], lenient: bool = False, trace: bool = False
    ) -> Attempt:
        if (guess, lenient) not in self._attempts:
            self._attempts[guess, lenient] = self._run(guess, table, lenient, trace)
        return self._attempts[guess, lenient]

    def publish(self, attempt: Attempt) -> None:
        """Hand over what this attempt made besides the output, as if it were the only one."""
        to_stdout(self._scrub(attempt.finished.stdout, attempt))
        to_stderr(self._scrub(attempt.finished.stderr, attempt))
        for path, text in attempt.reports.items():
            write_file(path, memoryview(self._scrub(text, attempt)))
        folder, output_name = os.path.split(attempt.output)
        destination = "" if is_special(self._line.output) else os.path.dirname(self._line.output)
        for name in set(os.listdir(folder)) - {output_name}:
            made = read_file(os.path.join(folder, name))
            scrubbed = made if b"\0" in made else self._scrub(made, attempt)
            write_file(os.path.join(destination, name), memoryview(scrubbed))

    def _run(self, guess: Guess, table: Optional[str], lenient: bool, trace: bool) -> Attempt:
        folder = os.path.join(self._scratch, f"round-{len(self._attempts) + 1}")
        # Under the output's own name, which a shared library records.
        output = os.path.join(folder, os.path.basename(self._line.output))
        command = link_command(self._line, guess, output, table, lenient, trace)
        with explained(self._line.output, "write"):
            os.mkdir(folder)
            if sum(map(len, command)) > _LONGEST_COMMAND:
                with open(folder + ".rsp", "wb") as file:
                    file.write(response_text(command[len(self._line.driver) :]))
                command = [*self._line.driver, f"@{folder}.rsp"]
        try:
            job = self._runner.start(command, in_english=lenient)
            self._meanwhile()
            finished = job.wait(self._stdin)
        finally:
            reports = self._collect_reports()
        stdout = without_trace(finished.stdout) if trace else finished.stdout
        return Attempt(finished._replace(stdout=stdout), finished.stdout, output, table, reports)

    def _collect_reports(self) -> Dict[str, bytes]:
        """Those that name temporaries must not stay where make would read them."""
        reports = {}
        for path in filter(os.path.isfile, report_paths(self._line)):
            text = read_file(path)
            if os.fsencode(os.path.basename(self._scratch)) in text:
                reports[path] = text
                with suppress(OSError):
                    os.unlink(os.path.realpath(path))
        return reports

    def _scrub(self, text: bytes, attempt: Attempt) -> bytes:
        if attempt.table:
            table = os.fsencode(attempt.table)
            text = text.replace(b" \\\n  " + table, b"").replace(b"\n" + table + b":\n", b"")
            text = text.replace(table, b"<swlink table>")
        text = text.replace(os.fsencode(attempt.output), os.fsencode(self._line.output))
        # gcc escapes the folders around ours for make, but ours need no escapes.
        ours = os.path.relpath(
            os.path.dirname(attempt.output), os.path.dirname(self._scratch) or "."
        )
        return text.replace(os.fsencode(ours + "/"), b"")
