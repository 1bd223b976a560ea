"""The flags that put the agent, the controller and `nodeward repairs` on Slurm.

Imports are lazy, as an agent on Kubernetes should not pay for them.
"""

import functools
import os
from typing import TYPE_CHECKING, Any, NamedTuple

import click
from click.core import ParameterSource

from nodeward.cli.flags.live_flags import seconds
from nodeward.cli.output import Command, write
from nodeward.errors import parsed
from nodeward.logs.hosts import this_host
from nodeward.views.page import printable

if TYPE_CHECKING:
    from nodeward.health import Policy
    from nodeward.live.agent.monitor import MonitorOptions
    from nodeward.live.controller.backend import ClusterBackend
    from nodeward.repair.flow import Settings
    from nodeward.slurm.client.control import Slurm

_slurm = click.option("--slurm", is_flag=True, help="The cluster is Slurm's, not Kubernetes'.")
_journal = click.option(
    "--journal",
    default="/var/lib/nodeward-controller/journal.db",
    show_default=True,
    metavar="FILE",
    help="On Slurm, where the controller keeps its repairs.",
)


class ForController(NamedTuple):
    journal: str
    requeue: str
    poll: float

    def manager(self, settings: "Settings", agent_silence: float) -> "ClusterBackend":
        from nodeward.slurm.client.control import Slurm
        from nodeward.slurm.live.cluster_backend import Options, SlurmBackend
        from nodeward.slurm.live.journal import Journal
        from nodeward.slurm.predictor import Requeue

        options = Options(settings.enabled, Requeue(self.requeue), self.poll, agent_silence)
        return SlurmBackend(Slurm.installed(), Journal(self.journal, leading=True), options)


class ForAgent(NamedTuple):
    poll: float
    once: bool
    enable: tuple[str, ...]
    max_unavailable: str
    record_gpus: bool

    def run_once(self, node: str | None, sources: "MonitorOptions", policy: "Policy") -> int:
        from nodeward.repair.flow.settings import parse_switches
        from nodeward.repair.rules import Cap
        from nodeward.slurm.live import once

        hook = once.Hook(
            bool(parsed("--enable", ",".join(self.enable), parse_switches)),
            parsed("--max-unavailable", self.max_unavailable, Cap.parse),
            self.record_gpus,
        )
        slurm = once.hurried()
        write(
            printable(once.check_once(slurm, node_name(slurm, node), sources, policy, hook)) + "\n"
        )
        return 0


def node_name(slurm: "Slurm", given: str | None) -> str:
    host = this_host().partition(".")[0]
    return given or os.environ.get("SLURMD_NODENAME") or slurm.name_of(host)


def _refuse(names: list[str], lacking: str) -> None:
    """Those that were typed. A configuration file serves many commands."""
    context = click.get_current_context()
    for name in names:
        if context.get_parameter_source(name) is ParameterSource.COMMANDLINE:
            raise click.UsageError(f"--{name.replace('_', '-')} needs {lacking}")


def controller(command: Command) -> Command:
    """Passes them on as `slurm`, which is None without --slurm."""

    @_slurm
    @_journal
    @click.option(
        "--requeue",
        type=click.Choice(["none", "hit", "all"]),
        default="none",
        show_default=True,
        help="On Slurm, the jobs not to wait for: those on a broken GPU, or all.",
    )
    @seconds("--poll", "2s", "On Slurm, how often the nodes are read.")
    @functools.wraps(command)
    def wrapper(slurm: bool, **others: Any) -> int:
        given = ForController(*map(others.pop, ForController._fields))
        if not slurm:
            _refuse([*given._fields], "--slurm")
        return command(slurm=given if slurm else None, **others)

    return wrapper


def agent(command: Command) -> Command:
    """Passes them on as `slurm`, which is None without --slurm or --once."""

    @_slurm
    @seconds("--poll", "2s", "On Slurm, how often a faulty node looks for orders.")
    @click.option("--once", is_flag=True, help="As Slurm's hook: check, and exit with status 0.")
    @click.option(
        "--enable", multiple=True, metavar="cordon", help="With --once, drain for a fault."
    )
    @click.option(
        "--max-unavailable",
        default="5%",
        show_default=True,
        metavar="N|SHARE",
        help="With --once, how many nodes may be drained.",
    )
    @click.option("--record-gpus", is_flag=True, help="As a prolog, note which GPUs the job got.")
    @functools.wraps(command)
    def wrapper(slurm: bool, **others: Any) -> int:
        given = ForAgent(*map(others.pop, ForAgent._fields))
        if not given.once:
            _refuse(["enable", "max_unavailable", "record_gpus"], "--once")
        return command(slurm=given if slurm or given.once else None, **others)

    return wrapper


def repair_client(command: Command) -> Command:
    """Passes them on as `slurm`, which is None without --slurm or a typed --journal."""

    @_slurm
    @_journal
    @functools.wraps(command)
    def wrapper(slurm: bool, journal: str, **others: Any) -> int:
        from nodeward.slurm.live.repair_client import SlurmRepairClient

        typed = click.get_current_context().get_parameter_source("journal")
        chosen = slurm or typed is ParameterSource.COMMANDLINE
        return command(slurm=SlurmRepairClient(journal) if chosen else None, **others)

    return wrapper
