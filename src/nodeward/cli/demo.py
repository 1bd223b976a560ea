"""`nodeward demo`"""

import contextlib
import shlex
import sys
import tempfile
from datetime import datetime
from pathlib import Path

import click

from nodeward.api import demo
from nodeward.cli import output, plan
from nodeward.cli.output import write
from nodeward.errors import InputError

_ARGUMENTS = [demo.LOGS, "--cluster", demo.CLUSTER, "--max-unavailable", "2"]


@click.command("demo")
@click.option(
    "--keep",
    metavar="FOLDER",
    type=click.Path(path_type=Path),
    help="Leave the fleet's files here.",
)
@output.flags()
def command(keep: Path | None, output: output.Output) -> int:
    """Run `nodeward plan` on a small synthetic fleet.

    \b
    Example:
      nodeward demo --keep fleet
    """
    for name in (demo.LOGS, demo.CLUSTER, demo.USAGE):
        if keep and (keep / name).exists():
            raise InputError(str(keep), f"it holds {name} already; name a new folder")
    arguments = _ARGUMENTS + ["-o", output.form] * (output.form != "table")
    # With JSON, standard output is for the result alone.
    say = write if output.form == "table" else sys.stderr.write
    with tempfile.TemporaryDirectory() as scratch:
        demo.write_fleet(folder := keep or Path(scratch), datetime.now().astimezone())
        say("A synthetic fleet: 24 nodes of 8 GPUs, nearly full, with made-up logs.\n\n")
        say(
            f"$ cd {shlex.quote(str(keep))}\n" * bool(keep)
            + f"$ nodeward plan {shlex.join(arguments)}\n\n"
        )
        with contextlib.chdir(folder):
            plan.command.main(arguments, standalone_mode=False)
    say("\nTo try other commands on this fleet: nodeward demo --keep FOLDER\n" * (not keep))
    return 0
