"""The fleet page: a map of every GPU, what needs a person, and each node's repair.

`planned` fills the view model in `model` from a plan, with the nodes that `kubernetes` or `slurm`
describes. `live` fills it from what a controller sees. `page` renders either.
"""

from datetime import datetime

from msgspec.structs import replace

from nodeward.health import Scan
from nodeward.repair import Plan
from nodeward.repair.flow.fleet import Overview
from nodeward.scheduler.state import State
from nodeward.slurm.model import SlurmCluster
from nodeward.views.fleet import kubernetes, live, page, planned, slurm


def plan_page(
    plan: Plan, scan: Scan, cluster: State | SlurmCluster, now: datetime, *, synthetic: bool = False
) -> str:
    """Render a plan, with all times in the zone of `now`."""
    if isinstance(cluster, SlurmCluster):
        members = slurm.cluster_nodes(plan, cluster, now)
        fleet = replace(planned.summary(plan, scan, members, now), unit="job")
    else:
        members = kubernetes.cluster_nodes(plan, cluster)
        fleet = planned.summary(plan, scan, members, now)
        fleet = replace(fleet, hint="To see where they would go: `nodeward whatif --drain NODE`")
    if synthetic:
        fleet = replace(fleet, source="A plan for a synthetic fleet.")
    return page.render(fleet)


def live_page(
    overview: Overview | None,
    now: datetime,
    *,
    slurm: bool = False,
    health_error: str | None = None,
) -> str:
    """Render a controller's page, which refreshes itself. `health_error` is why it is blind."""
    return page.render(live.summary(overview, now, "job" if slurm else "pod", health_error))
