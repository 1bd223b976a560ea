"""The `nodeward` group, and how a run ends."""

import gc
import importlib
import os
import sys
from collections.abc import Sequence
from typing import NoReturn

import click

from nodeward import __version__
from nodeward.cli import output
from nodeward.errors import NodewardError, did_you_mean

_TASKS = {
    "Repair a fleet": {
        "plan": "Which nodes need which repair, and in what order that is safe.",
        "demo": "Run plan on a small synthetic fleet.",
    },
    "Read kernel logs": {
        "scan": "What each GPU needs, from its kernel log.",
        "explain": "What an Xid means, and what to do about it.",
    },
    "Check requests and limits": {
        "audit": "Find the requests and limits that will hurt.",
        "rightsize": "Recommend requests and limits from real use.",
    },
    "Ask the scheduler": {
        "fit": "Where a pod would go, or why it is Pending.",
        "whatif": "What draining or losing nodes or GPUs would do.",
        "nodes": "Requests and limits against allocatable, for every node.",
        "snapshot": "Save a cluster as one file without secrets.",
    },
}
_COMMANDS = [name for commands in _TASKS.values() for name in commands]
COULD_NOT_RUN, INTERRUPTED, PIPE_CLOSED = 2, 130, 141


class _Commands(click.Group):
    """Imports only the command that runs, which is most of why a small scan answers at once."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return _COMMANDS

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name in _COMMANDS:
            command: click.Command = importlib.import_module(f"nodeward.cli.{cmd_name}").command
            return command
        if not ctx.resilient_parsing:
            ctx.fail(f"there is no command {cmd_name!r}{did_you_mean(cmd_name, _COMMANDS)}")
        return None

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for task, commands in _TASKS.items():
            with formatter.section(task):
                formatter.write_dl([(name.ljust(9), text) for name, text in commands.items()])


@click.group(
    cls=_Commands,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(__version__, message="nodeward %(version)s")
def nodeward() -> None:
    """Turn a GPU fleet's kernel logs and its cluster into a safe repair plan.

    Exit status: 0 nothing to act on, 1 something to act on, 2 could not run.
    """


def run(arguments: Sequence[str] | None = None) -> int:
    try:
        return int(nodeward.main(arguments, "nodeward", standalone_mode=False) or 0)
    except click.ClickException as error:
        error.show()
    except NodewardError as error:
        output.complain("error", str(error))
    except click.Abort:
        return INTERRUPTED
    except output.PipeClosedError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or exiting flushes again
        return PIPE_CLOSED
    except OSError as error:  # such as a full disk
        output.complain("error", str(error))
    except Exception:
        # Python's own status for this is 1, which would read as "something to act on".
        sys.excepthook(*sys.exc_info())
        output.complain("error", "this is a bug in nodeward; please report it")
    return COULD_NOT_RUN


def main() -> NoReturn:
    # Nothing here gains from BLAS threads, and starting them costs more than importing numpy.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Large results are made of objects without cycles, which the collector would walk in vain.
    gc.set_threshold(200_000, 50, 100)
    sys.exit(run())
