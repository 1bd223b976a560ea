"""What can be asked of a loaded cluster."""

from collections.abc import Mapping
from datetime import datetime
from typing import overload

from nodeward.commands import fit as fitting
from nodeward.commands import plan as planning
from nodeward.commands.scope import Scope
from nodeward.errors import InputError, NodewardError, parsed
from nodeward.health import Scan
from nodeward.kube.selectors import parse_selector
from nodeward.library import values
from nodeward.library.clusters import Cluster
from nodeward.library.values import Paths, Words
from nodeward.repair import Cap, Plan, Rules
from nodeward.repair.rules import parse_allowed
from nodeward.scheduler.fit import Fit
from nodeward.scheduler.state import State
from nodeward.scheduler.whatif import Cases, Scenario, WhatIf, each_loss, what_if


def fit(
    cluster: Cluster,
    pod: str | None = None,
    *,
    manifests: Paths = (),
    pending: bool = False,
    namespace: str | None = None,
    selector: str = "",
) -> Fit:
    """Say where pods would go, or why they are Pending and what would help.

    It asks about one of the cluster's pods, those that the manifests would make, or the Pending
    ones, which is the default.
    """
    values.expect("cluster", cluster, Cluster, "load_cluster")
    scope = Scope(namespace or None, parsed("selector", selector, parse_selector))
    paths = values.paths(manifests)
    pending = pending or not (pod or paths)
    return fitting.fit(cluster._kubernetes("fit"), pod, paths, scope, pending=pending)


@overload
def whatif(
    cluster: Cluster,
    *,
    drain: Words = (),
    lose: Words = (),
    lose_gpus: Mapping[str, int] | None = None,
    each: None = None,
) -> WhatIf: ...
@overload
def whatif(
    cluster: Cluster,
    *,
    drain: Words = (),
    lose: Words = (),
    lose_gpus: Mapping[str, int] | None = None,
    each: str,
) -> Cases: ...
def whatif(
    cluster: Cluster,
    *,
    drain: Words = (),
    lose: Words = (),
    lose_gpus: Mapping[str, int] | None = None,
    each: str | None = None,
) -> WhatIf | Cases:
    """Say what draining or losing nodes or GPUs would do to the pods.

    Nodes are given by name or as `label=value`. `each` is `node` or a label, and loses each one
    in turn, on top of the rest.
    """
    values.expect("cluster", cluster, Cluster, "load_cluster")
    scenario = Scenario(values.words(drain), values.words(lose), list((lose_gpus or {}).items()))
    if not any(scenario) and not each:
        raise NodewardError("say what happens: drain, lose, lose_gpus or each")
    if any(count < 1 for _, count in scenario.lose_gpus):
        raise InputError("lose_gpus", "each count must be 1 or more")
    state = State(*cluster._kubernetes("whatif"))
    return each_loss(state, scenario, each) if each else what_if(state, scenario)


def plan(
    scan: Scan, cluster: Cluster, *, max_unavailable: int | float | str = "5%", allow: Words = ()
) -> Plan:
    """Say which nodes need which repair, what draining each does, and in what order that is safe.

    `max_unavailable` is a count, or a share of the GPU nodes. `allow` accepts some of the costs
    pending, preemption, loss, gang and unknown. Nothing is changed.
    """
    values.expect("scan", scan, Scan, "scan")
    values.expect("cluster", cluster, Cluster, "load_cluster")
    rules = Rules(
        parsed("max_unavailable", str(max_unavailable), Cap.parse),
        parsed("allow", ",".join(values.words(allow)), parse_allowed),
    )
    return planning.plan(scan, cluster._for_plan(scan), rules, cluster._zone)


def fleet_page(plan: Plan, scan: Scan, cluster: Cluster) -> str:
    """The HTML of `nodeward plan -o html`, given the scan and the cluster that the plan came from."""
    return planning.page(
        plan, scan, cluster._for_plan(scan), datetime.now().astimezone(cluster._zone)
    )
