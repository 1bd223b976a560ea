"""The scoring strategy and weights, as a KubeSchedulerConfiguration sets them."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta

from nodeward.errors import InputError, did_you_mean
from nodeward.kube.meta import Part
from nodeward.kube.pods import SpreadConstraint
from nodeward.kube.quantity import CPU, MEMORY

DEFAULT_SCHEDULER = "default-scheduler"
WEIGHTS = {
    "TaintToleration": 3,
    "NodeAffinity": 2,
    "NodeResourcesFit": 1,
    "PodTopologySpread": 2,
    "InterPodAffinity": 2,
    "NodeResourcesBalancedAllocation": 1,
    "ImageLocality": 1,
}
_OTHER_PLUGINS = [
    "SchedulingGates",
    "PrioritySort",
    "NodeUnschedulable",
    "NodeName",
    "NodePorts",
    "VolumeRestrictions",
    "NodeVolumeLimits",
    "VolumeBinding",
    "VolumeZone",
    "DynamicResources",
    "DefaultPreemption",
    "DefaultBinder",
]

Weight = Annotated[int, Meta(ge=0, le=1_000_000)]


class Weighted(Part, frozen=True):
    name: str
    weight: Weight = 0


class Point(Part, frozen=True):
    utilization: Annotated[int, Meta(ge=0, le=100)] = 0
    score: Annotated[int, Meta(ge=0, le=10)] = 0


class Shape(Part, frozen=True):
    shape: tuple[Point, ...] = ()


_USUAL_RESOURCES = (Weighted(CPU, 1), Weighted(MEMORY, 1))


class Strategy(Part, frozen=True, forbid_unknown_fields=True):
    type: Literal["LeastAllocated", "MostAllocated", "RequestedToCapacityRatio"] = "LeastAllocated"
    resources: tuple[Weighted, ...] = _USUAL_RESOURCES
    requested_to_capacity_ratio: Shape = Shape()


class Profile(Part, frozen=True):
    weights: Mapping[str, int] = msgspec.field(default_factory=WEIGHTS.copy)
    strategy: Strategy = Strategy()
    balanced: tuple[Weighted, ...] = _USUAL_RESOURCES
    hard_pod_affinity_weight: int = 1
    default_spread: tuple[SpreadConstraint, ...] | None = None
    """None for the system's own."""
    unsupported: str = ""
    """A setting that changes where pods may go, and that nodeward does not follow."""


Profiles = Mapping[str, Profile]
DEFAULT_PROFILES: Profiles = {DEFAULT_SCHEDULER: Profile()}


class _PluginSet(Part, frozen=True):
    enabled: tuple[Weighted, ...] = ()
    disabled: tuple[Weighted, ...] = ()


class _Arguments(Part, frozen=True):
    scoring_strategy: Strategy = Strategy()
    resources: tuple[Weighted, ...] = _USUAL_RESOURCES
    hard_pod_affinity_weight: Annotated[int, Meta(ge=0, le=100)] = 1
    defaulting_type: Literal["System", "List"] = "System"
    default_constraints: tuple[SpreadConstraint, ...] = ()
    added_affinity: Any = None
    ignored_resources: Any = None
    ignored_resource_groups: Any = None
    ignore_preferred_terms_of_existing_pods: bool = False


class _PluginConfig(Part, frozen=True):
    name: str
    args: _Arguments = _Arguments()


class _Profile(Part, frozen=True):
    scheduler_name: str = DEFAULT_SCHEDULER
    plugins: dict[str, _PluginSet] = {}
    plugin_config: tuple[_PluginConfig, ...] = ()


class _Configuration(Part, frozen=True):
    kind: Literal["KubeSchedulerConfiguration"]
    profiles: tuple[_Profile, ...] = ()
    extenders: tuple[Any, ...] = ()


def parse_profiles(file: str, document: object) -> Profiles:
    try:
        configuration = msgspec.convert(document, _Configuration)
    except msgspec.ValidationError as error:
        cause, _, path = str(error).partition(" - at `$")
        raise InputError(
            file, cause, path.strip(".`") or "not a KubeSchedulerConfiguration"
        ) from None
    return {
        profile.scheduler_name: _profile(file, profile, bool(configuration.extenders))
        for profile in configuration.profiles or (_Profile(),)
    }


def _profile(file: str, given: _Profile, has_extenders: bool) -> Profile:
    arguments = {config.name: config.args for config in given.plugin_config}
    known = [*WEIGHTS, *_OTHER_PLUGINS]
    for name in arguments:
        if name not in known and (hint := did_you_mean(name, known)):
            raise InputError(file, f"there is no plugin {name}{hint}", "pluginConfig")
    fit, balanced, affinity, spread, node_affinity = (
        arguments.get(name, _Arguments())
        for name in (
            "NodeResourcesFit",
            "NodeResourcesBalancedAllocation",
            "InterPodAffinity",
            "PodTopologySpread",
            "NodeAffinity",
        )
    )
    strategy = fit.scoring_strategy
    points = [point.utilization for point in strategy.requested_to_capacity_ratio.shape]
    if strategy.type == "RequestedToCapacityRatio" and (
        not points or points != sorted(set(points))
    ):
        raise InputError(file, "needs points in rising order", "requestedToCapacityRatio.shape")
    unsupported = {
        "extenders": has_extenders,
        "addedAffinity": node_affinity.added_affinity,
        "ignoredResources": fit.ignored_resources or fit.ignored_resource_groups,
        "ignorePreferredTermsOfExistingPods": affinity.ignore_preferred_terms_of_existing_pods,
    } | _plugin_changes(given.plugins, known)
    return Profile(
        _weights(given.plugins),
        msgspec.structs.replace(strategy, resources=strategy.resources or _USUAL_RESOURCES),
        balanced.resources or _USUAL_RESOURCES,
        affinity.hard_pod_affinity_weight,
        spread.default_constraints if spread.defaulting_type == "List" else None,
        next((setting for setting, present in unsupported.items() if present), ""),
    )


def _weights(plugins: Mapping[str, _PluginSet]) -> dict[str, int]:
    weights = dict(WEIGHTS)
    for point in (plugins.get("multiPoint", _PluginSet()), plugins.get("score", _PluginSet())):
        off = {plugin.name for plugin in point.disabled}
        weights = {name: n for name, n in weights.items() if not off & {name, "*"}}
        weights |= {p.name: p.weight or 1 for p in point.enabled if p.name in WEIGHTS}
    return weights


def _plugin_changes(plugins: Mapping[str, _PluginSet], known: list[str]) -> dict[str, bool]:
    only_scores = ("NodeResourcesBalancedAllocation", "ImageLocality")
    changes: dict[str, bool] = {}
    for point, plugin_set in plugins.items():
        enabled = {plugin.name for plugin in plugin_set.enabled}
        changes |= {f"the plugin {name}": name not in known for name in sorted(enabled)}
        for plugin in plugin_set.disabled if point not in ("score", "preScore") else ():
            changes[f"{plugin.name} disabled"] = plugin.name not in (*only_scores, *enabled)
    return changes
