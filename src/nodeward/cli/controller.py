"""`nodeward controller`"""

import click

from nodeward.cli.flags import cluster as cluster_flags
from nodeward.cli.flags import live_flags, repair_flags, slurm_flags
from nodeward.cli.flags.live_flags import Kubeconfig, option, seconds
from nodeward.inputs.cluster import ClusterSource
from nodeward.live.controller import webhook as webhooks
from nodeward.live.controller.backend import ClusterBackend
from nodeward.live.controller.process import run_controller
from nodeward.live.server import ListenAddress
from nodeward.repair.flow import Settings


@click.command("controller")
@repair_flags.flags
@seconds("--agent-silence", "5m", "An agent that is silent this long is unknown.")
@option(
    "--listen",
    ListenAddress.parse,
    "ADDRESS",
    "Serves /metrics and /healthz; or off.",
    "127.0.0.1:9411",
)
@option(
    "--page", ListenAddress.parse, "ADDRESS", "Serves the fleet page; or off.", "127.0.0.1:9412"
)
@option(
    "--webhook", webhooks.parse_url, "URL", "Is told what needs people.", envvar="NODEWARD_WEBHOOK"
)
@live_flags.kubernetes
@click.option(
    "--lease-namespace",
    default="nodeward",
    show_default=True,
    metavar="NAME",
    help="Where its Lease is.",
)
@seconds("--lease", "15s", "How soon another controller takes over.")
@cluster_flags.scheduler_flag
@slurm_flags.controller
def command(
    settings: Settings,
    agent_silence: float,
    listen: ListenAddress | None,
    page: ListenAddress | None,
    webhook: str | None,
    kubeconfig: Kubeconfig,
    lease_namespace: str,
    lease: float,
    scheduler_config: str | None,
    slurm: "slurm_flags.ForController | None",
) -> int:
    """Cordon, drain, repair, verify and return the nodes whose agents report a fault.

    It only observes until --enable says otherwise. `nodeward repairs` shows what it does.

    \b
    Examples:
      nodeward controller
      nodeward controller --enable cordon,drain,repair --allow gang
      nodeward controller --slurm --enable cordon
    """
    manager: ClusterBackend
    if slurm:
        manager = slurm.manager(settings, agent_silence)
    else:
        from nodeward.live.kubernetes.cluster_backend import KubernetesBackend

        profiles = ClusterSource(scheduler_config=scheduler_config).profiles()
        manager = KubernetesBackend(
            kubeconfig.connect(), profiles, lease_namespace, max(1, round(lease)), agent_silence
        )
    return run_controller(
        manager, settings, listen=listen, page=page, webhook=webhook, slurm=bool(slurm)
    )
