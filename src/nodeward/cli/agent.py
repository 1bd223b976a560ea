"""`nodeward agent`"""

import functools
from typing import Any

import click

from nodeward.cli import config
from nodeward.cli.flags import live_flags, slurm_flags
from nodeward.cli.flags.live_flags import Kubeconfig, option, seconds
from nodeward.cli.output import Command
from nodeward.health import Policy
from nodeward.live.agent.backend import AgentBackend
from nodeward.live.agent.loop import Pace
from nodeward.live.agent.monitor import Monitor, MonitorOptions
from nodeward.live.agent.process import run_agent
from nodeward.live.agent.site_commands import SiteCommands, parse_command
from nodeward.live.server import ListenAddress
from nodeward.live.service import log_as_json

_COMMANDS = {
    "stop": "Stops what holds the GPUs, before a reset.",
    "reset": "Resets them: 'nvidia-smi --gpu-reset --id={gpus}'.",
    "restore": "Starts again what was stopped.",
    "plugin": "Restarts the device plugin, after a reset.",
    "reboot": "Reboots the node: 'systemctl reboot'. On Slurm the default is scontrol.",
    "check": "The site's own check after a repair: 'dcgmi diag -r 2'.",
}
_TIMEOUTS = {
    "command": ("5m", "For each command but the check."),
    "check": ("25m", "For the check."),
    "release": ("60s", "For a GPU's holders to let go."),
}
_USUAL = MonitorOptions()


def _site_commands(command: Command) -> Command:
    """Add the flags of the site's commands, and pass them on as `commands`."""

    @functools.wraps(command)
    def wrapper(**values: Any) -> int:
        given: list[Any] = [values.pop(f"{name}_command") or () for name in _COMMANDS]
        given += [values.pop(f"{name}_timeout") for name in _TIMEOUTS]
        return command(commands=SiteCommands(*given), **values)

    flagged: Command = wrapper
    for name, rest in reversed(_TIMEOUTS.items()):
        flagged = seconds(f"--{name}-timeout", *rest)(flagged)
    for name, text in reversed(_COMMANDS.items()):
        flagged = option(f"--{name}-command", parse_command, "COMMAND", text)(flagged)
    return flagged


def _monitor_options(command: Command) -> Command:
    """Add the flags that say what to watch, and pass them on as `options`."""

    @click.option(
        "--gpus",
        type=click.IntRange(0),
        metavar="N",
        help="How many to expect. Default: the most ever seen.",
    )
    @click.option(
        "--state-dir",
        default=_USUAL.state_dir,
        show_default=True,
        metavar="FOLDER",
        help="Must outlast a reboot.",
    )
    @click.option(
        "--kmsg", default=_USUAL.kmsg, show_default=True, metavar="FILE", help="The kernel log."
    )
    @click.option(
        "--proc", default=_USUAL.proc, show_default=True, metavar="FOLDER", help="The host's /proc."
    )
    @seconds("--nvml-timeout", "20s", "A driver that takes longer counts as hung.")
    @seconds("--window", "5s", "Like events this near are one incident.")
    @functools.wraps(command)
    def wrapper(**values: Any) -> int:
        values["probe_timeout"] = values.pop("nvml_timeout")
        options = MonitorOptions(*(values.pop(name) for name in MonitorOptions._fields))
        return command(options=options, **values)

    return wrapper


@click.command("agent")
@click.option(
    "--node",
    metavar="NAME",
    envvar="NODE_NAME",
    help="As the cluster knows it. Default: $NODE_NAME, or Slurm's name for this host.",
)
@_site_commands
@_monitor_options
@seconds("--nvml-interval", "60s", "How often NVML is read. A fault is looked into at once.")
@seconds("--heartbeat", "100s", "How often it says that nothing has changed.")
@option(
    "--listen",
    ListenAddress.parse,
    "ADDRESS",
    "Serves /metrics and /healthz; or off.",
    "127.0.0.1:9410",
)
@live_flags.kubernetes
@click.option(
    "--pod-resources",
    default="/var/lib/kubelet/pod-resources/kubelet.sock",
    metavar="SOCKET",
    help="The kubelet's, if it is not in the usual place.",
)
@click.option(
    "--park",
    multiple=True,
    metavar="LABEL",
    help="A node label that keeps a GPU's holder running; off during a reset.",
)
@config.flag
@slurm_flags.agent
def command(
    node: str | None,
    commands: SiteCommands,
    options: MonitorOptions,
    nvml_interval: float,
    heartbeat: float,
    listen: ListenAddress | None,
    kubeconfig: Kubeconfig,
    pod_resources: str,
    park: tuple[str, ...],
    policy: Policy,
    slurm: slurm_flags.ForAgent | None,
) -> int:
    """Watch this node's kernel log and GPUs, publish their health, and carry out orders.

    It resets and reboots only when the controller says so, and only by the commands given here.

    \b
    Examples:
      nodeward agent --node gpu-017
      nodeward agent --node gpu-017 --reboot-command 'systemctl reboot' \\
        --reset-command 'nvidia-smi --gpu-reset --id={gpus}'
      nodeward agent --slurm --once
    """
    log_as_json()
    if slurm and slurm.once:
        return slurm.run_once(node, options, policy)
    backend: AgentBackend
    monitor: Monitor
    if slurm:
        from nodeward.slurm.client.control import Slurm
        from nodeward.slurm.live.agent_backend import SlurmAgentBackend

        name = slurm_flags.node_name(client := Slurm.installed(), node)
        backend = SlurmAgentBackend(client, name, lambda: monitor.gpus(), heartbeat, slurm.poll)
        # With neither ASAP nor nextstate, Slurm waits for the jobs and leaves the drain in place.
        commands = commands._replace(reboot=commands.reboot or ("scontrol", "reboot", name))
    elif node:
        from nodeward.live.kubernetes.agent_backend import KubernetesAgentBackend

        backend = KubernetesAgentBackend(kubeconfig.connect(), node, pod_resources, park)
    else:
        raise click.UsageError("name this node with --node, or use --slurm")
    monitor = Monitor(options, policy)
    return run_agent(monitor, backend, commands, Pace(heartbeat, nvml_interval), listen)
