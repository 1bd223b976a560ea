"""From verdicts and a cluster of either kind to a plan, and to its page."""

from datetime import datetime, tzinfo

from nodeward.health import Scan
from nodeward.repair import Plan, Rules, kubernetes
from nodeward.scheduler.state import State
from nodeward.slurm import predictor as slurm
from nodeward.slurm.model import SlurmCluster


def plan(scan: Scan, cluster: State | SlurmCluster, rules: Rules, zone: tzinfo | None) -> Plan:
    if isinstance(cluster, SlurmCluster):
        return slurm.make_plan(scan, cluster, rules, zone)
    return kubernetes.make_plan(scan, cluster, rules)


def page(result: Plan, scan: Scan, cluster: State | SlurmCluster, now: datetime) -> str:
    from nodeward.views.fleet import plan_page

    return plan_page(result, scan, cluster, now)
