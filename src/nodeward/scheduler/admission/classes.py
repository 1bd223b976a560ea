"""The Priority and RuntimeClass admission plugins."""

from msgspec.structs import replace

from nodeward.kube.cluster import Cluster
from nodeward.kube.objects import PriorityClass, RuntimeClass
from nodeward.kube.pods import Pod, PodSpec
from nodeward.scheduler.admission.validation import RejectedError

_BUILT_IN = {"system-cluster-critical": 2_000_000_000, "system-node-critical": 2_000_001_000}


def with_priority(spec: PodSpec, cluster: Cluster) -> PodSpec:
    classes, name = cluster.all(PriorityClass), spec.priority_class_name
    if not name:
        defaults = (found for found in classes.values() if found.global_default)
        chosen = min(defaults, key=lambda found: found.value, default=PriorityClass())
        name = chosen.name
    elif (known := classes.get(name) or _implied(name, cluster)) is None:
        raise RejectedError(f"no PriorityClass with name {name} was found")
    else:
        chosen = known
    if spec.priority not in (None, chosen.value) and classes:
        raise RejectedError(
            f"the integer value of priority ({spec.priority}) must not be provided in pod spec; priority "
            f"admission controller computed {chosen.value} from the given PriorityClass name"
        )
    if spec.preemption_policy not in ("", chosen.preemption_policy) and classes:
        raise RejectedError(
            f"the string value of PreemptionPolicy ({spec.preemption_policy}) must not be provided in pod "
            f"spec; priority admission controller computed {chosen.preemption_policy} from the given "
            "PriorityClass name"
        )
    return replace(
        spec,
        priority_class_name=name,
        priority=chosen.value if spec.priority is None else spec.priority,
        preemption_policy=spec.preemption_policy or chosen.preemption_policy,
    )


def _implied(name: str, cluster: Cluster) -> PriorityClass | None:
    """Infer a class that the dump leaves out, from the built-in ones or a pod that uses it."""
    if name in _BUILT_IN:
        return PriorityClass(value=_BUILT_IN[name])
    for pod in cluster.all(Pod).values() if not cluster.all(PriorityClass) else ():
        if pod.spec.priority_class_name == name and pod.spec.priority is not None:
            policy = pod.spec.preemption_policy or PriorityClass().preemption_policy
            return PriorityClass(value=pod.spec.priority, preemption_policy=policy)
    return None


def with_runtime_class(spec: PodSpec, cluster: Cluster) -> PodSpec:
    if not (name := spec.runtime_class_name):
        if spec.overhead:
            raise RejectedError(
                "pod rejected: Pod Overhead set without corresponding RuntimeClass defined Overhead"
            )
        return spec
    if (runtime := cluster.all(RuntimeClass).get(name)) is None:
        raise RejectedError(f'pod rejected: RuntimeClass "{name}" not found')
    if spec.overhead and spec.overhead != runtime.overhead.pod_fixed:
        raise RejectedError(
            "pod rejected: Pod's Overhead doesn't match RuntimeClass's defined Overhead"
        )
    for key, value in runtime.scheduling.node_selector.items():
        if (own := spec.node_selector.get(key, value)) != value:
            raise RejectedError(
                f"conflict: runtimeClass.scheduling.nodeSelector[{key}] = {value}; "
                f"pod.spec.nodeSelector[{key}] = {own}"
            )
    return replace(
        spec,
        overhead=runtime.overhead.pod_fixed,
        node_selector=spec.node_selector | runtime.scheduling.node_selector,
        tolerations=spec.tolerations + runtime.scheduling.tolerations,
    )
