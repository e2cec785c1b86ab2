"""Runs swlink in a fork of a process that has imported it. Imports are half of a small link's time.

The zipapp's tests, and any that sets up Python or its streams, still start it afresh.
"""

import importlib
import json
import os
import pkgutil
import subprocess
import sys
import tempfile
import traceback
from pathlib import Path


class Preloaded:
    def __init__(self, environment):
        self.start_up = start_up_variables(environment)
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        command = [sys.executable, "-P", __file__]
        self._server = subprocess.Popen(command, env=environment, text=True, **pipes)

    def run(self, arguments, folder, environment, stdin):
        with tempfile.TemporaryDirectory() as streams:
            Path(streams, "0").write_text(stdin)
            job = [arguments, str(folder), environment, streams]
            print(json.dumps(job), file=self._server.stdin, flush=True)
            status = int(self._server.stdout.readline())
            output = (Path(streams, name).read_text("utf-8", "replace") for name in "12")
            return subprocess.CompletedProcess(arguments, status, *output)


def start_up_variables(environment):
    """Those that Python reads only as it starts."""
    prefixes = ("PYTHON", "LC_", "LANG")
    return {name: value for name, value in environment.items() if name.startswith(prefixes)}


def _become_swlink(arguments, folder, environment, streams):
    from swlink.entry import main

    for number, flags in enumerate([os.O_RDONLY, *[os.O_WRONLY | os.O_CREAT | os.O_APPEND] * 2]):
        stream = os.open(f"{streams}/{number}", flags)
        os.dup2(stream, number)
        os.close(stream)
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    sys.argv = ["swlink", *arguments]
    try:
        main()
    except SystemExit as leaving:
        os._exit(leaving.code)
    except BaseException:
        traceback.print_exc()
    os._exit(1)


def _serve():
    sys.modules["rich"] = None
    for module in pkgutil.walk_packages(importlib.import_module("swlink").__path__, "swlink."):
        if not module.name.endswith("__main__"):
            importlib.import_module(module.name)
    # Not sys.stdin itself, whose buffer swlink would inherit.
    for line in open(os.dup(0)):  # noqa: SIM115
        child = os.fork()
        if not child:
            _become_swlink(*json.loads(line))
        print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)


if __name__ == "__main__":
    _serve()
