"""From verdicts and a cluster of either kind to a plan, and to its page."""

from datetime import datetime, tzinfo

from nodeward.health import Scan
from nodeward.repair import Plan, Rules, make_plan
from nodeward.scheduler.state import State
from nodeward.slurm.model import SlurmCluster
from nodeward.slurm.planning import make_slurm_plan


def plan(scan: Scan, cluster: State | SlurmCluster, rules: Rules, zone: tzinfo | None) -> Plan:
    if isinstance(cluster, SlurmCluster):
        return make_slurm_plan(scan, cluster, rules, zone)
    return make_plan(scan, cluster, rules)


def page(result: Plan, scan: Scan, cluster: State | SlurmCluster, now: datetime) -> str:
    from nodeward.views.fleet import plan_page

    return plan_page(result, scan, cluster, now)
