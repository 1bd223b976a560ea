"""`nodeward controller`"""

import click

from nodeward.cli import config
from nodeward.cli.flags import parsed_flag, text_flag
from nodeward.cli.flags.cluster import scheduler_flag
from nodeward.cli.flags.live import Kubeconfig, address_flag, kubernetes_flags, seconds_flag
from nodeward.cli.flags.repair import settings_flags
from nodeward.cli.flags.rules import rules_flags
from nodeward.cli.flags.slurm import SlurmControllerFlags, controller_flags
from nodeward.inputs.cluster import ClusterSource
from nodeward.live.controller.backend import ClusterBackend
from nodeward.live.controller.process import run_controller
from nodeward.live.controller.webhook import parse_url
from nodeward.live.programs import Command, parse_command
from nodeward.live.server import ListenAddress
from nodeward.repair.flow import Settings


@click.command("controller")
@rules_flags
@settings_flags
@seconds_flag("--agent-silence", "5m", "An agent that is silent this long is unknown.")
@address_flag("--listen", "Serves /metrics and /healthz; or off.", "127.0.0.1:9411")
@address_flag("--page", "Serves the fleet page; or off.", "127.0.0.1:9412")
@parsed_flag(
    "--webhook",
    parse_url,
    "URL",
    "Is told what needs people.",
    parse_empty=True,
    envvar="NODEWARD_WEBHOOK",
)
@parsed_flag(
    "--power-cycle-command",
    parse_command,
    "COMMAND",
    "Power-cycles a node that hangs: 'ipmitool -H {node}-bmc ... chassis power cycle'.",
)
@text_flag(
    "--test-job",
    "FILE",
    "Tests a node before it returns: a Job's manifest, or on Slurm a batch script.",
)
@kubernetes_flags
@text_flag("--lease-namespace", "NAME", "Where its Lease is.", "nodeward")
@seconds_flag("--lease", "15s", "How soon another controller takes over.")
@scheduler_flag
@controller_flags
def command(
    settings: Settings,
    agent_silence: float,
    listen: ListenAddress | None,
    page: ListenAddress | None,
    webhook: str | None,
    power_cycle_command: Command | None,
    test_job: str | None,
    kubeconfig: Kubeconfig,
    lease_namespace: str,
    lease: float,
    scheduler_config: str | None,
    slurm: SlurmControllerFlags | None,
) -> int:
    """Cordon, drain, repair, verify and return the nodes whose agents report a fault.

    It only observes until --enable says otherwise. `nodeward repairs` shows what it does.

    \b
    Examples:
      nodeward controller
      nodeward controller --enable cordon,drain,repair --allow gang
      nodeward controller --slurm --enable cordon
    """
    backend: ClusterBackend
    settings = settings._replace(has_test_job=bool(test_job))
    if slurm:
        backend = slurm.backend(settings, agent_silence, test_job)
    else:
        from nodeward.live.kubernetes.cluster_backend import KubernetesBackend
        from nodeward.live.kubernetes.testing import read_manifest

        profiles = ClusterSource(scheduler_config=scheduler_config).profiles()
        manifest = read_manifest(test_job) if test_job else None
        backend = KubernetesBackend(
            kubeconfig.connect(),
            profiles,
            lease_namespace,
            max(1, round(lease)),
            agent_silence,
            site_kinds=config.current().workloads,
            test_job=manifest,
        )
    return run_controller(
        backend,
        settings,
        listen=listen,
        page=page,
        webhook=webhook,
        power_cycle=power_cycle_command or (),
        slurm=bool(slurm),
    )
