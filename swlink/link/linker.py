"""Runs of the user's link, each with its output in a folder of its own."""

import os
import sys
from contextlib import suppress
from typing import Dict, List, NamedTuple, Sequence

from swlink.link.line import LinkLine
from swlink.link.recipe import ROUND_ONE, Recipe, link_command, link_script
from swlink.link.response import response_text
from swlink.link.trace import without_trace
from swlink.system.console import to_stderr, to_stdout
from swlink.system.errors import SwlinkError
from swlink.system.files import explained, is_special, read_file, write_file
from swlink.system.process import Child, Finished, Runner

# Well below Linux's limit on a command line, even with a large environment.
_LONGEST_COMMAND = 100_000
STANDARD_INPUTS = ("-", "/dev/stdin", "/dev/fd/0")
# Stands where the output will, to show whether a failing command removes what it finds there.
_PLACEHOLDER = b"not linked yet\n"


class Attempt(NamedTuple):
    finished: Finished
    trace: bytes
    output: str
    generated: Sequence[str]
    # What it wrote to -Map and the like, by path.
    reports: Dict[str, bytes]
    # Run bare, the command would have left the old output as it was.
    spares_output: bool

    @property
    def made_output(self) -> bool:
        return not (self.finished.status or self.spares_output) and os.path.isfile(self.output)


class _Running(NamedTuple):
    child: Child
    output: str
    generated: Sequence[str]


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
    """Each recipe is linked once."""

    def __init__(self, line: LinkLine, runner: Runner, scratch: str) -> None:
        self._line, self._runner, self._scratch = line, runner, scratch
        self._running: Dict[Recipe, _Running] = {}
        self._attempts: Dict[Recipe, Attempt] = {}
        reads_stdin = sys.stdin and any(path in STANDARD_INPUTS for path in line.may_read)
        self._stdin = sys.stdin.buffer.read() if reads_stdin else b""

    def start(self, recipe: Recipe, objects: Sequence[str] = ()) -> bool:
        """Whether it had not been started yet."""
        if recipe in self._running:
            return False
        folder = os.path.join(self._scratch, f"round-{len(self._running) + 1}")
        # Under the output's own name, which a shared library records.
        output = os.path.join(folder, os.path.basename(self._line.output))
        files, generated = {output: _PLACEHOLDER}, list(objects)
        script = link_script(recipe)
        if script:
            generated.append(os.path.join(os.curdir, folder + ".ld"))
            files[generated[-1]] = os.fsencode(script)
        command = link_command(self._line, recipe, output, generated)
        if sum(map(len, command)) > _LONGEST_COMMAND:
            files[folder + ".rsp"] = response_text(command[len(self._line.driver) :])
            command = [*self._line.driver, f"@{folder}.rsp"]
        with explained(self._line.output, "write"):
            os.mkdir(folder)
            for path, contents in files.items():
                with open(path, "wb") as file:
                    file.write(contents)
        child = self._runner.start(command, in_english=recipe.lenient)
        self._running[recipe] = _Running(child, output, generated)
        return True

    def finish(self, recipe: Recipe) -> Attempt:
        if recipe not in self._attempts:
            child, output, generated = self._running[recipe]
            finished = child.wait(self._stdin)
            stdout = without_trace(finished.stdout) if recipe == ROUND_ONE else finished.stdout
            self._attempts[recipe] = Attempt(
                finished._replace(stdout=stdout),
                finished.stdout,
                output,
                generated,
                self.withdraw_reports(),
                _holds_placeholder(output),
            )
            if not finished.status and not self._attempts[recipe].made_output:
                self.publish(self._attempts[recipe])
                raise SwlinkError(
                    f"{self._line.output}: the link reported success, but wrote no program where "
                    "swlink asked; name the output by a plain -o, and do not run what it wrote"
                )
        return self._attempts[recipe]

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

    def withdraw_reports(self) -> Dict[str, bytes]:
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
        for path in map(os.fsencode, attempt.generated):
            text = text.replace(b" \\\n  " + path, b"").replace(b"\n" + path + b":\n", b"")
            text = text.replace(path, b"<swlink table>" if b"got1.o" in path else b"<swlink>")
        text = text.replace(os.fsencode(attempt.output), os.fsencode(self._line.output))
        # gcc escapes the folders around ours for make, but ours need no escapes.
        ours = os.path.relpath(
            os.path.dirname(attempt.output), os.path.dirname(self._scratch) or "."
        )
        return text.replace(os.fsencode(ours + "/"), b"")


def _holds_placeholder(path: str) -> bool:
    is_small = os.path.isfile(path) and os.path.getsize(path) == len(_PLACEHOLDER)
    return is_small and read_file(path) == _PLACEHOLDER
