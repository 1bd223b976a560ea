"""The fleet page. A builder for each source fills one view model, and `page` renders that."""

from datetime import datetime

from msgspec.structs import replace

from nodeward.health import Scan
from nodeward.repair import Plan
from nodeward.repair.flow.fleet import Overview
from nodeward.scheduler.state import State
from nodeward.slurm.model import SlurmCluster
from nodeward.views.fleet import kubernetes, live, page, slurm

__all__ = ["live_page", "plan_page"]


def plan_page(
    plan: Plan, scan: Scan, cluster: State | SlurmCluster, now: datetime, *, synthetic: bool = False
) -> str:
    """All times are shown in the zone of `now`."""
    if isinstance(cluster, SlurmCluster):
        fleet = slurm.fleet_of(plan, scan, cluster, now)
    else:
        fleet = kubernetes.fleet_of(plan, scan, cluster, now)
    return page.render(
        replace(fleet, source="A plan for a synthetic fleet.") if synthetic else fleet
    )


def live_page(
    overview: Overview | None,
    now: datetime,
    *,
    slurm: bool = False,
    health_error: str | None = None,
) -> str:
    """It fetches its own address again, every few seconds. `health_error` is why the controller is blind."""
    return page.render(live.fleet_of(overview, now, "job" if slurm else "pod", health_error))
