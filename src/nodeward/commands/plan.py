"""From verdicts and a cluster of either kind to a plan, and to its page or script."""

from datetime import datetime, timedelta, tzinfo

from msgspec.structs import replace

from nodeward import health
from nodeward.errors import NodewardError
from nodeward.health import Policy, Scan
from nodeward.protocol.maintenance import TEST
from nodeward.repair import Plan, Rules, kubernetes
from nodeward.repair.planning import NO_MAINTENANCE, Wanted
from nodeward.scheduler.state import State
from nodeward.slurm import predictor as slurm
from nodeward.slurm.model import SlurmCluster
from nodeward.sources import outside

NO_LOGS = Scan([], [], [], [], [], [])


def with_conditions(
    scan: Scan, cluster: State | SlurmCluster, policy: Policy, now: datetime
) -> Scan:
    """Add to a scan what the node conditions that the site has chosen call for."""
    if isinstance(cluster, SlurmCluster) or not policy.conditions:
        return scan
    readings = [
        replace(said, host=node.name, file="the cluster", time=now)
        for node in cluster.nodes
        for said in outside.of_conditions(
            ((each.type, each.status, each.reason) for each in node.status.conditions), policy
        )
    ]
    return health.with_readings(scan, readings, policy)


def plan(
    scan: Scan,
    cluster: State | SlurmCluster,
    rules: Rules,
    zone: tzinfo | None,
    now: datetime,
    maintenance: Wanted = NO_MAINTENANCE,
) -> Plan:
    if TEST in maintenance.tasks:
        raise NodewardError(
            f"the task {TEST} needs the agents; use `nodeward repairs start --test`"
        )
    if isinstance(cluster, SlurmCluster):
        return slurm.make_plan(scan, cluster, rules, zone, maintenance)
    # Prices move with the clock, and two plans of one minute should be the same.
    minute = now.replace(second=0, microsecond=0) + timedelta(minutes=1)
    return kubernetes.make_plan(scan, cluster, rules, minute, maintenance)


def script(result: Plan, cluster: State | SlurmCluster, now: datetime) -> str:
    from nodeward.views import script

    if isinstance(cluster, SlurmCluster):
        return script.for_slurm(result, cluster, now)
    return script.for_kubernetes(result, cluster, now)


def page(result: Plan, scan: Scan, cluster: State | SlurmCluster, now: datetime) -> str:
    from nodeward.views.fleet import plan_page

    return plan_page(result, scan, cluster, now)
