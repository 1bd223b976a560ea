"""The rules in the order in which the scheduler applies them."""

from nodeward.scheduler.framework import Filter, Scorer
from nodeward.scheduler.plugins import (
    image_locality,
    inter_pod_affinity,
    node_affinity,
    node_name,
    node_ports,
    node_resources_balanced_allocation,
    node_resources_fit,
    node_unschedulable,
    node_volume_limits,
    pod_topology_spread,
    taint_toleration,
    volume_binding,
    volume_restrictions,
    volume_zone,
)

FILTERS: tuple[Filter, ...] = (
    node_affinity.narrow,
    node_unschedulable.check,
    node_name.check,
    taint_toleration.check,
    node_affinity.check,
    node_ports.check,
    node_resources_fit.check,
    volume_restrictions.check,
    node_volume_limits.check,
    volume_binding.check,
    volume_zone.check,
    pod_topology_spread.check,
    inter_pod_affinity.check,
)

SCORERS: dict[str, Scorer] = {
    "TaintToleration": taint_toleration.score,
    "NodeAffinity": node_affinity.score,
    "NodeResourcesFit": node_resources_fit.score,
    "PodTopologySpread": pod_topology_spread.score,
    "InterPodAffinity": inter_pod_affinity.score,
    "NodeResourcesBalancedAllocation": node_resources_balanced_allocation.score,
    "ImageLocality": image_locality.score,
}
