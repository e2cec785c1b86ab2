"""The standalone commands."""

from argparse import Namespace

from swlink.commands import include_dir, patch, probe, report, reserve, verify
from swlink.files import scratch_folder
from swlink.options import Options
from swlink.process import Runner
from swlink.toolchain import Toolchain


def run_command(arguments: Namespace, options: Options) -> int:
    if arguments.command == "include-dir":
        return include_dir.run()
    commands = {
        "patch": patch.run,
        "probe": probe.run,
        "report": report.run,
        "reserve": reserve.run,
        "verify": verify.run,
    }
    with scratch_folder() as scratch, Runner(options.verbose) as runner:
        # The file may have direct calls already, so probe all that a link with --relax would.
        toolchain = Toolchain(options._replace(relax=True), runner, scratch)
        return commands[arguments.command](arguments, options, toolchain)
