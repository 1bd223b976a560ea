"""The `nodeward` group, and how a run ends."""

import importlib
import os
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, cast

import click

from nodeward import __version__
from nodeward.cli import completion, output
from nodeward.errors import NodewardError, did_you_mean

if TYPE_CHECKING:
    from click.shell_completion import CompletionItem

_TASKS = {
    "Repair a fleet": {
        "plan": "Which nodes need which repair, and in what order that is safe.",
        "agent": "Watch one node's GPUs, and carry out the controller's orders.",
        "controller": "Carry out the plan, continuously.",
        "repairs": "List, approve, cancel and pause live repairs.",
        "doctor": "Whether live repair would work here.",
    },
    "Read kernel logs": {
        "scan": "What each GPU needs, from its kernel log.",
        "why": "Why a job died: the machine, a limit or the program.",
        "explain": "What an Xid means, and what to do about it.",
        "evidence": "One archive about a node, for a vendor's ticket.",
    },
    "Measure reliability": {
        "report": "How often the fleet's GPUs fail, and what that costs.",
        "spares": "How many spare nodes a job needs.",
        "simulate": "What each strategy of repair would lose, over months of a fleet.",
    },
    "Ask the scheduler": {
        "fit": "Where a pod would go, or why it is Pending.",
        "whatif": "What draining or losing nodes or GPUs would do.",
        "nodes": "Requests and limits against allocatable, for every node.",
        "snapshot": "Save a cluster as one file without secrets.",
    },
    "Check requests and limits": {
        "audit": "Find the requests and limits that will hurt.",
        "rightsize": "Recommend requests and limits from real use.",
    },
    "Get started": {
        "demo": "Try nodeward on a small synthetic fleet.",
        "config": "Check the configuration file, and show what it sets.",
        "completion": "Set up tab completion for bash, zsh or fish.",
    },
}
_COMMANDS = {name: text for commands in _TASKS.values() for name, text in commands.items()}
_SHARED_MODULES = {
    "reliability": ("report", "spares"),
    "scheduler": ("fit", "whatif"),
    "sizing": ("audit", "rightsize", "nodes"),
}
"""The modules that hold several commands. Any other command is `command` in a module of its name."""
COULD_NOT_RUN, INTERRUPTED, PIPE_CLOSED = 2, 130, 141
_ONLY_IN_THE_FULL_IMAGE = ("polars", "scipy")
_SWITCHES = ("-A", "--all-namespaces")
_WITH_VALUE = (
    *("-n", "--namespace", "-l", "--selector", "-o", "--output"),
    *("--kubeconfig", "--context", "--config"),
)


def _import_command(name: str) -> click.Command:
    shared = next((module for module, names in _SHARED_MODULES.items() if name in names), None)
    module = importlib.import_module(f"nodeward.cli.{shared or name}")
    return cast(click.Command, getattr(module, name if shared else "command"))


class _Commands(click.Group):
    """The group of all commands. It imports only the one that runs, so that a small scan answers at once."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name in _COMMANDS:
            from nodeward.cli import config  # not above, or --help would wait for it

            command = config.with_flag(_import_command(cmd_name))
            return completion.offering_files(command) if ctx.resilient_parsing else command
        if not ctx.resilient_parsing:
            ctx.fail(f"there is no command {cmd_name!r}{did_you_mean(cmd_name, _COMMANDS)}")
        return None

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, _COMMANDS))
        for task, commands in _TASKS.items():
            with formatter.section(task):
                formatter.write_dl([(name.ljust(width), text) for name, text in commands.items()])

    def shell_complete(self, ctx: click.Context, incomplete: str) -> list["CompletionItem"]:
        from click.shell_completion import CompletionItem

        names = [name for name in _COMMANDS if name.startswith(incomplete)]
        flags = click.Command.shell_complete(self, ctx, incomplete)
        return [CompletionItem(name, help=_COMMANDS[name]) for name in names] + flags

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        return super().parse_args(ctx, _command_first(args))

    def make_context(self, *arguments: Any, **settings: Any) -> click.Context:
        with output.noticing_a_closed_pipe():  # --help and --version print from here
            return super().make_context(*arguments, **settings)

    def invoke(self, ctx: click.Context) -> Any:
        from nodeward.cli.config.defaults import blaming_the_file

        with output.noticing_a_closed_pipe(), blaming_the_file(ctx):
            return super().invoke(ctx)


@click.group(
    cls=_Commands,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    epilog="`nodeward COMMAND --help` gives a command's flags, with examples.",
)
@click.version_option(__version__, message="nodeward %(version)s")
def nodeward() -> None:
    """Turn a GPU fleet's kernel logs and its cluster into a safe repair plan.

    Exit status: 0 nothing to act on, 1 something to act on, 2 could not run.
    """


def run(arguments: Sequence[str] | None = None, name: str = "nodeward") -> int:
    try:
        return int(nodeward.main(arguments, name, completion.VARIABLE, standalone_mode=False) or 0)
    except click.ClickException as error:
        error.show()
    except NodewardError as error:
        output.complain("error", str(error))
    except (click.Abort, KeyboardInterrupt):
        return INTERRUPTED
    except output.PipeClosedError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or exiting flushes again
        return PIPE_CLOSED
    except OSError as error:  # such as a full disk
        output.complain("error", str(error))
    except ModuleNotFoundError as error:
        if error.name not in _ONLY_IN_THE_FULL_IMAGE:
            return _report_bug(arguments)
        output.complain("error", f"this needs {error.name}; use the full image, or `pip install`")
    except MemoryError:
        output.complain("error", "the input does not fit in memory; give it in parts")
    except Exception:
        return _report_bug(arguments)
    return _could_not_run(arguments)


def _report_bug(arguments: Sequence[str] | None) -> int:
    # Python's own status for this is 1, which would read as "something to act on".
    sys.excepthook(*sys.exc_info())
    output.complain("error", "this is a bug in nodeward; please report it")
    return _could_not_run(arguments)


def _could_not_run(arguments: Sequence[str] | None) -> int:
    return 0 if _is_slurms_hook(sys.argv[1:] if arguments is None else arguments) else COULD_NOT_RUN


def _is_slurms_hook(arguments: Sequence[str]) -> bool:
    """Say if this is `agent --once`. It must exit with 0 on any error, or Slurm drains the node."""
    return _command_first(arguments)[:1] == ["agent"] and "--once" in arguments


def _command_first(words: Sequence[str]) -> list[str]:
    """Accept `-n ml fit` as kubectl does, and `help fit` and `version` as git and kubectl do."""
    words = list(words)
    if words[:1] == ["help"]:
        return [*words[1:], "--help"]
    if words == ["version"]:
        return ["--version"]
    count = 0
    while count < len(words) and words[count].startswith(_SWITCHES + _WITH_VALUE):
        count += 2 if words[count] in _WITH_VALUE else 1
    flags, rest = words[:count], words[count:]
    if not rest or rest[0] not in _COMMANDS:
        return words
    # After a subcommand, and before the flags there, so that the later of two still wins.
    place = next((n for n, word in enumerate(rest) if word.startswith("-")), len(rest))
    return [*rest[:place], *flags, *rest[place:]]
