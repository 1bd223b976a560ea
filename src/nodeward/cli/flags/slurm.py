"""The flags that put the agent, the controller and `nodeward repairs` on Slurm.

Imports are lazy, as an agent on Kubernetes should not pay for them.
"""

import logging
import os
from collections.abc import Iterable
from typing import TYPE_CHECKING, NamedTuple

import click
from click.core import ParameterSource

from nodeward.cli.flags import Values, flag_group, text_flag
from nodeward.cli.flags.live import seconds_flag
from nodeward.cli.output import write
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
USUAL_JOURNAL = "/var/lib/nodeward-controller/journal.db"
_journal = text_flag(
    "--journal", "FILE", "On Slurm, where the controller keeps its repairs.", USUAL_JOURNAL
)


class SlurmControllerFlags(NamedTuple):
    journal: str
    requeue: str
    poll: float

    def backend(
        self, settings: "Settings", agent_silence: float, test_job: str | None
    ) -> "ClusterBackend":
        from nodeward.slurm.client.control import Slurm
        from nodeward.slurm.live.cluster_backend import Options, SlurmBackend
        from nodeward.slurm.live.journal import Journal
        from nodeward.slurm.live.testing import Script
        from nodeward.slurm.predictor import Requeue

        script = Script(test_job, settings.deadlines.test) if test_job else None
        options = Options(
            settings.enabled,
            Requeue(self.requeue),
            self.poll,
            agent_silence,
            settings.rules.allow,
            script,
        )
        return SlurmBackend(Slurm.installed(), Journal(self.journal, leading=True), options)


class SlurmAgentFlags(NamedTuple):
    poll: float
    once: bool
    enable: tuple[str, ...]
    max_unavailable: str
    record_gpus: bool

    def run_once(self, node: str | None, options: "MonitorOptions", policy: "Policy") -> int:
        from nodeward.repair.flow.settings import parse_switches
        from nodeward.repair.rules import Cap
        from nodeward.slurm.live import once

        hook = once.Hook(
            bool(parsed("--enable", ",".join(self.enable), parse_switches)),
            parsed("--max-unavailable", self.max_unavailable, Cap.parse),
            self.record_gpus,
        )
        if warning := hook.cap.warning:
            logging.getLogger(__name__).warning(warning)
        slurm = once.hurried()
        said = once.check_once(slurm, node_name(slurm, node), options, policy, hook)
        write(f"{printable(said)}\n")
        return 0


def node_name(slurm: "Slurm", given: str | None) -> str:
    host = this_host().partition(".")[0]
    return given or os.environ.get("SLURMD_NODENAME") or slurm.name_of(host)


def was_typed(name: str) -> bool:
    return click.get_current_context().get_parameter_source(name) is ParameterSource.COMMANDLINE


def _refuse(names: Iterable[str], lacking: str) -> None:
    """Raise if one of these flags was typed. A configuration file may set it for other commands."""
    for name in filter(was_typed, names):
        raise click.UsageError(f"--{name.replace('_', '-')} needs {lacking}")


def _for_controller(values: Values) -> SlurmControllerFlags | None:
    given = SlurmControllerFlags(*map(values.pop, SlurmControllerFlags._fields))
    if values.pop("slurm"):
        return given
    _refuse(given._fields, "--slurm")
    return None


def _for_agent(values: Values) -> SlurmAgentFlags | None:
    given = SlurmAgentFlags(*map(values.pop, SlurmAgentFlags._fields))
    if not given.once:
        _refuse(["enable", "max_unavailable", "record_gpus"], "--once")
    return given if values.pop("slurm") or given.once else None


def _journal_path(values: Values) -> str | None:
    path: str = values.pop("journal")
    return path if values.pop("slurm") or was_typed("journal") else None


# Each group passes None if the cluster is not Slurm's.
journal_flags = flag_group("journal", _journal_path, _slurm, _journal)
controller_flags = flag_group(
    "slurm",
    _for_controller,
    _slurm,
    _journal,
    click.option(
        "--requeue",
        type=click.Choice(["none", "hit", "all"]),
        default="none",
        show_default=True,
        help="On Slurm, the jobs not to wait for: those on a broken GPU, or all. "
        "--strategy cheapest and --allow requeue can requeue too.",
    ),
    seconds_flag("--poll", "2s", "On Slurm, how often the nodes are read."),
)
agent_flags = flag_group(
    "slurm",
    _for_agent,
    _slurm,
    seconds_flag("--poll", "2s", "On Slurm, how often a faulty node looks for orders."),
    click.option("--once", is_flag=True, help="As Slurm's hook: check, and exit with status 0."),
    text_flag("--enable", "cordon", "With --once, drain for a fault.", multiple=True),
    text_flag("--max-unavailable", "N|SHARE", "With --once, how many nodes may be drained.", "5%"),
    click.option("--record-gpus", is_flag=True, help="As a prolog, note which GPUs the job got."),
)
