"""The API server's validation of what bears on scheduling. It checks much else besides."""

from collections.abc import Iterable, Iterator

from nodeward.kube.pods import PodSpec, Requirements
from nodeward.kube.quantity import CPU, MEMORY, STORAGE, is_extended, spell
from nodeward.kube.requests import container_totals, is_pod_level


class RejectedError(Exception):
    """No pod is created. The message is in the API server's words."""


def reject_if_any(problems: Iterable[str]) -> None:
    if found := list(dict.fromkeys(problems)):
        raise RejectedError(found[0] if len(found) == 1 else f"[{', '.join(found)}]")


def validate(spec: PodSpec) -> None:
    reject_if_any(_problems(spec))


def _problems(spec: PodSpec) -> Iterator[str]:
    if not spec.containers:
        yield "spec.containers: Required value"
    groups = {"containers": spec.containers, "initContainers": spec.init_containers}
    for field, containers in groups.items():
        for number, container in enumerate(containers):
            yield from _resource_problems(f"spec.{field}[{number}].resources", container.resources)
    if spec.resources:
        yield from _resource_problems("spec.resources", spec.resources)
        yield from _pod_level_problems(spec, spec.resources)
    for number, toleration in enumerate(spec.tolerations):
        place = f"spec.tolerations[{number}].operator: Invalid value"
        if not toleration.key and toleration.operator != "Exists":
            yield f'{place}: "{toleration.operator}": operator must be Exists when `key` is empty'
        if toleration.value and toleration.operator == "Exists":
            yield f"{place}: \"{toleration.value}\": value must be empty when `operator` is 'Exists'"
    for number, constraint in enumerate(spec.topology_spread_constraints):
        if constraint.max_skew <= 0:
            place = f"spec.topologySpreadConstraints[{number}].maxSkew"
            yield f"{place}: Invalid value: {constraint.max_skew}: must be greater than zero"


def _resource_problems(place: str, resources: Requirements) -> Iterator[str]:
    for side, amounts in [("limits", resources.limits), ("requests", resources.requests)]:
        for name, amount in amounts.items():
            invalid = f"{place}.{side}[{name}]: Invalid value"
            if "/" not in name and name != STORAGE and not is_pod_level(name):
                yield f'{invalid}: "{name}": must be a standard resource type or fully qualified'
            if is_extended(name) and amount % 1000:
                yield f'{invalid}: "{spell(name, amount)}": must be an integer'
    for name, request in resources.requests.items():
        limit = resources.limits.get(name)
        exact = is_extended(name) or name.startswith("hugepages-")
        invalid = f'{place}.requests: Invalid value: "{spell(name, request)}": must be'
        if limit is None and exact:
            yield f"{place}.limits: Required value: Limit must be set for non overcommitable resources"
        elif limit is not None and (request > limit or (exact and request != limit)):
            yield f"{invalid} {'' if exact else 'less than or '}equal to {name} limit of {spell(name, limit)}"
    names = {*resources.requests, *resources.limits}
    if any(name.startswith("hugepages-") for name in names) and not names & {CPU, MEMORY}:
        yield f"{place}: Forbidden: HugePages require cpu or memory"


def _pod_level_problems(spec: PodSpec, whole: Requirements) -> Iterator[str]:
    for name in {**whole.requests, **whole.limits}:
        if not is_pod_level(name):
            yield f'spec.resources.requests[{name}]: Unsupported value: "{name}"'
    for name, total in container_totals(spec, "requests").items():
        if total > (request := whole.requests.get(name, total)):
            yield (
                f'spec.resources.requests[{name}]: Invalid value: "{spell(name, request)}": must be greater '
                f"than or equal to aggregate container requests of {spell(name, total)}"
            )
    for number, container in enumerate(spec.containers):
        for name, limit in container.resources.limits.items():
            if limit > (most := whole.limits.get(name, limit)):
                yield (
                    f'spec.resources.containers[{number}][{name}].limits: Invalid value: "{spell(name, limit)}": '
                    f"must be less than or equal to pod limits of {spell(name, most)}"
                )
