"""The LimitRanger admission plugin."""

import functools
from collections.abc import Iterator, Mapping, Sequence

from nodeward.kube.objects import LimitRange, Limits
from nodeward.kube.pods import PodSpec, Requirements
from nodeward.kube.quantity import resources_of, spell
from nodeward.kube.requests import container_totals, is_pod_level
from nodeward.scheduler.admission.defaults import each_container
from nodeward.scheduler.admission.validation import reject_if_any


def with_range_defaults(spec: PodSpec, ranges: Sequence[LimitRange]) -> PodSpec:
    for limit_range in ranges:
        requests: dict[str, int] = {}
        limits: dict[str, int] = {}
        for item in limit_range.spec.limits:
            if item.type == "Container":  # a LimitRange fills in its own defaults
                limits |= (own := {**item.max, **item.default})
                requests |= {**item.min, **own, **item.default_request}
        spec = each_container(spec, functools.partial(_filled, requests, limits))
    return spec


def _filled(
    requests: Mapping[str, int], limits: Mapping[str, int], given: Requirements
) -> Requirements:
    return Requirements(
        resources_of({**requests, **given.requests}), resources_of({**limits, **given.limits})
    )


def check_ranges(spec: PodSpec, ranges: Sequence[LimitRange]) -> None:
    for limit_range in ranges:
        items = limit_range.spec.limits
        reject_if_any(problem for item in items for problem in _problems(item, spec))


def _problems(item: Limits, spec: PodSpec) -> Iterator[str]:
    if item.type == "Container":
        for container in spec.containers + spec.init_containers:
            yield from _out_of_range(item, container.resources.requests, container.resources.limits)
    elif item.type == "Pod":
        whole = spec.resources or Requirements()
        requests, limits = (
            container_totals(spec, side)
            | {k: v for k, v in getattr(whole, side).items() if is_pod_level(k)}
            for side in ("requests", "limits")
        )
        yield from _out_of_range(item, requests, limits)


def _out_of_range(
    item: Limits, requests: Mapping[str, int], limits: Mapping[str, int]
) -> Iterator[str]:
    sides = {"request": requests, "limit": limits}
    for word, bounds, sign, order in [
        ("minimum", item.min, -1, ("request", "limit")),
        ("maximum", item.max, 1, ("limit", "request")),
    ]:
        for name, bound in bounds.items():
            rule = f"{word} {name} usage per {item.type} is {spell(name, bound)}"
            beyond = [side for side in order if sign * (sides[side].get(name, bound) - bound) > 0]
            if name not in sides[order[0]]:
                yield f"{rule}.  No {order[0]} is specified"
            elif beyond:
                yield f"{rule}, but {beyond[0]} is {spell(name, sides[beyond[0]][name])}"
    for name, ratio in item.max_ratio.items():
        rule = f"{name} max limit to request ratio per {item.type} is {spell('', ratio)}, but"
        if unset := [side for side in sides if not sides[side].get(name)]:
            yield f"{rule} no {unset[0]} is specified or {unset[0]} is 0"
        elif limits[name] * 1000 > ratio * requests[name]:
            yield f"{rule} provided ratio is {limits[name] / requests[name]:f}"
