"""`nodeward agent`"""

import re
from typing import Any

import click

from nodeward.cli import config
from nodeward.cli.flags import Values, flag_group, parsed_flag, text_flag
from nodeward.cli.flags.live import Kubeconfig, address_flag, kubernetes_flags, seconds_flag
from nodeward.cli.flags.slurm import SlurmAgentFlags, agent_flags, node_name, was_typed
from nodeward.errors import InputError, parsed
from nodeward.health import Policy
from nodeward.live.agent import opinions
from nodeward.live.agent.backend import AgentBackend
from nodeward.live.agent.loop import Pace
from nodeward.live.agent.monitor import Monitor, MonitorOptions
from nodeward.live.agent.process import run_agent
from nodeward.live.agent.site_commands import SiteCommands
from nodeward.live.programs import Command, parse_command
from nodeward.live.server import ListenAddress
from nodeward.live.service import log_as_json
from nodeward.protocol.captures import LONGEST_CAPTURE
from nodeward.protocol.maintenance import OWN_TASKS, TASK_NAME

_COMMANDS = {
    "stop": "Stops what holds the GPUs, before a reset.",
    "reset": "Resets them: '{nvidia-smi} --gpu-reset --id={gpus}'.",
    "restore": "Starts again what was stopped.",
    "plugin": "Restarts the device plugin, after a reset.",
    "reboot": "Reboots the node: 'systemctl reboot'. On Slurm the default is scontrol.",
    "check": "The site's own check after a repair. Any status but 0 fails it.",
    "amd-reset": "Resets AMD's GPUs, all at once: 'amd-smi reset --gpureset --gpu all'.",
    "health": "The site's own check, run with every probe. Any status but 0 is a finding.",
    "systemctl": "The host's systemctl. A reset then stops and starts DCGM, IMEX and Fabric Manager.",
}
_TIMEOUTS = {
    "command": ("5m", "For each command but the checks."),
    "check": ("25m", "For the check."),
    "release": ("60s", "For a GPU's holders to let go."),
    "health": ("60s", "For the health command."),
    "task": ("55m", "For a task of the site's."),
}
_USUAL = MonitorOptions()
_SLURMS_REBOOT = ("scontrol", "reboot")
"""With neither ASAP nor nextstate, Slurm waits for the jobs and leaves the drain in place."""


def _site_commands(values: Values) -> SiteCommands:
    given: list[Any] = [values.pop(f"{name}_command".replace("-", "_")) or () for name in _COMMANDS]
    given += [values.pop(f"{name}_timeout") for name in _TIMEOUTS]
    tasks = dict(parsed("--task", text, _parse_task) for text in values.pop("task"))
    if (timeout := values.pop("capture_timeout")) > LONGEST_CAPTURE.total_seconds():
        raise InputError("--capture-timeout", "it can be at most 30m")
    return SiteCommands(*given)._replace(
        tasks=tasks,
        capture=values.pop("capture_command") or (),
        capture_timeout=timeout,
        capture_size=values.pop("capture_size"),
        dcgmi=values.pop("dcgmi_command") or (),
        test_timeout=values.pop("test_timeout"),
        no_repair=values.pop("no_repair"),
    )


def _parse_size(text: str) -> int:
    if not (match := re.fullmatch(r"([1-9]\d{0,5}) ?([MG])iB?", text)):
        raise ValueError(f"{text!r} is not a size such as 512Mi or 2Gi")
    return int(match[1]) << (20 if match[2] == "M" else 30)


def _parse_task(text: str) -> tuple[str, Command]:
    name, _, command = text.partition("=")
    if not re.fullmatch(TASK_NAME, name) or name in OWN_TASKS or not command.strip():
        raise ValueError(f"{text!r} is not NAME=COMMAND, with a name of your own in small letters")
    return name, parse_command(command)


def _monitor_options(values: Values) -> MonitorOptions:
    values["probe_timeout"] = values.pop("nvml_timeout")
    return MonitorOptions(*map(values.pop, MonitorOptions._fields))


@click.command("agent")
@text_flag(
    "--node",
    "NAME",
    "As the cluster knows it. Default: $NODE_NAME, or Slurm's name for this host.",
    envvar="NODE_NAME",
)
@flag_group(
    "commands",
    _site_commands,
    *(
        parsed_flag(f"--{name}-command", parse_command, "COMMAND", text)
        for name, text in _COMMANDS.items()
    ),
    text_flag(
        "--task",
        "NAME=COMMAND",
        "A task that maintenance can ask for, such as an upgrade.",
        multiple=True,
    ),
    *(seconds_flag(f"--{name}-timeout", *rest) for name, rest in _TIMEOUTS.items()),
    parsed_flag(
        "--capture-command",
        parse_command,
        "COMMAND",
        "Saves the node's state before a reset or reboot: 'nvidia-bug-report.sh'.",
    ),
    seconds_flag("--capture-timeout", "2m", "For the capture. The repair then goes on."),
    parsed_flag(
        "--capture-size", _parse_size, "SIZE", "For all captures; one may take a quarter.", "1Gi"
    ),
    parsed_flag(
        "--dcgmi-command",
        parse_command,
        "COMMAND",
        "DCGM's client, which tests a repaired node if it is installed. Empty means none.",
        "dcgmi",
    ),
    seconds_flag("--test-timeout", "55m", "For `dcgmi diag`."),
    click.option(
        "--no-repair",
        is_flag=True,
        help="Run only the checks. The other commands are looked for, for `nodeward doctor`.",
    ),
)
@flag_group(
    "options",
    _monitor_options,
    text_flag(
        "--gpus", "N", "How many to expect. Default: the most ever seen.", type=click.IntRange(0)
    ),
    text_flag("--state-dir", "FOLDER", "Must outlast a reboot.", _USUAL.state_dir),
    text_flag("--kmsg", "FILE", "The kernel log.", _USUAL.kmsg),
    text_flag("--proc", "FOLDER", "The host's /proc.", _USUAL.proc),
    text_flag("--sysfs", "FOLDER", "The host's /sys. Default: beside --proc."),
    seconds_flag("--nvml-timeout", "20s", "A driver that takes longer counts as hung."),
    seconds_flag("--window", "5s", "Like events this near are one incident."),
)
@seconds_flag("--nvml-interval", "60s", "How often the probes run. A fault is looked into at once.")
@seconds_flag("--heartbeat", "100s", "How often it says that nothing has changed.")
@address_flag("--listen", "Serves /metrics and /healthz; or off.", "127.0.0.1:9410")
@kubernetes_flags
@click.option(
    "--pod-resources",
    default="/var/lib/kubelet/pod-resources/kubelet.sock",
    metavar="SOCKET",
    help="The kubelet's, if it is not in the usual place.",
)
@text_flag(
    "--park",
    "LABEL",
    "A node label that keeps a GPU's holder running; off during a reset.",
    multiple=True,
)
@config.flag
@agent_flags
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
    slurm: SlurmAgentFlags | None,
) -> int:
    """Watch this node's kernel log and devices, publish their health, and carry out orders.

    It resets and reboots only when the controller says so, and only by the commands given here.

    \b
    Examples:
      nodeward agent --node gpu-017
      nodeward agent --node gpu-017 --reboot-command 'systemctl reboot' \\
        --reset-command '{nvidia-smi} --gpu-reset --id={gpus}'
      nodeward agent --slurm --once
    """
    log_as_json()
    if slurm and slurm.once:
        if commands.health and was_typed("health_command"):
            raise click.UsageError("--once is a health check itself, and runs no --health-command")
        return slurm.run_once(node, options, policy)
    backend: AgentBackend
    monitor: Monitor
    conditions = None
    if slurm:
        from nodeward.slurm.client.control import Slurm
        from nodeward.slurm.live.agent_backend import SlurmAgentBackend

        name = node_name(client := Slurm.installed(), node)
        on_slurm = SlurmAgentBackend(client, name, lambda: monitor.gpus(), heartbeat, slurm.poll)
        backend, on_slurm.reboots_by_slurm = on_slurm, not commands.reboot
        commands = commands._replace(reboot=commands.reboot or (*_SLURMS_REBOOT, name))
    elif node:
        from nodeward.live.kubernetes.agent_backend import KubernetesAgentBackend

        backend = own = KubernetesAgentBackend(kubeconfig.connect(), node, pod_resources, park)
        conditions = own.conditions
    else:
        raise click.UsageError("name this node with --node, or use --slurm")
    monitor = Monitor(options, policy, opinions=opinions.asking(commands, conditions, policy))
    return run_agent(monitor, backend, commands, Pace(heartbeat, nvml_interval), listen)


def as_configured(config_file: str) -> tuple[SiteCommands, MonitorOptions]:
    """Return what an agent would be started with by a configuration file, or by none if that is empty."""
    parent = click.get_current_context().parent
    values = command.make_context("agent", [f"--config={config_file}"], parent).params
    commands = _site_commands(values)
    if values["slurm"]:
        commands = commands._replace(reboot=commands.reboot or _SLURMS_REBOOT)
    return commands, _monitor_options(values)
