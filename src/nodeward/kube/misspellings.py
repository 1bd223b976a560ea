"""Finds requests and limits that a manifest puts where Kubernetes does not look for them."""

from collections.abc import Iterator
from typing import Any

_IN_RESOURCES = ("requests", "limits", "claims")
_NOT_IN_CONTAINER = ("requests", "limits", "resource")


def misplaced_resources(value: Any) -> Iterator[str]:
    """Describe each such field of the containers, at any depth of a document."""
    if isinstance(value, list):
        for inner in value:
            yield from misplaced_resources(inner)
    elif isinstance(value, dict):
        for key, inner in value.items():
            if key in ("containers", "initContainers") and isinstance(inner, list):
                for container in inner:
                    yield from _of_container(container) if isinstance(container, dict) else ()
            else:
                yield from misplaced_resources(inner)


def _of_container(container: dict[str, Any]) -> Iterator[str]:
    fields = [key for key in _NOT_IN_CONTAINER if key in container]
    if isinstance(resources := container.get("resources"), dict):
        fields += (f"resources.{key}" for key in resources if key not in _IN_RESOURCES)
    for field in fields:
        yield (
            f"container {container.get('name', '?')} has the unknown field {field}, which is not "
            "counted; amounts go in resources.requests and resources.limits"
        )
