"""Recommendations as patches: partial objects, for server-side apply, kustomize or kubectl patch."""

from collections import defaultdict
from typing import Any

import yaml

from nodeward.kube.cluster import BUILT_IN
from nodeward.kube.quantity import spell_units
from nodeward.sizing.rightsize import Advice, Rightsizing
from nodeward.views.page import printable

_TEMPLATE = ["spec", "template", "spec"]
_PATHS = dict.fromkeys(
    ["Deployment", "StatefulSet", "DaemonSet", "ReplicaSet", "ReplicationController"], _TEMPLATE
)
_PATHS["CronJob"] = ["spec", "jobTemplate", *_TEMPLATE]


def as_patches(result: Rightsizing) -> str:
    changed: dict[str, list[Advice]] = defaultdict(list)
    for advice in result.containers:
        if advice.recommended not in (None, advice.current):
            changed[advice.object].append(advice)
    comments, patches = [], []
    for reference, containers in changed.items():
        kind, namespace, name = reference.split("/", 2)
        if containers[0].problem or containers[0].custom or kind not in _PATHS:
            why = containers[0].problem or f"The pods of a {kind} cannot be patched."
            comments.append(f"# No patch for {printable(f'{reference}. {why}')}\n")
            continue
        comments += (
            f"# {printable(f'{reference}, container {advice.container}: {note}')}\n"
            for advice in containers
            for note in advice.evidence.notes
        )
        body: dict[str, Any] = {}
        for advice in containers:
            field = "initContainers" if advice.sidecar else "containers"
            body.setdefault(field, []).append(_container(advice))
        for field in reversed(_PATHS[kind]):
            body = {field: body}
        head = {"apiVersion": BUILT_IN[kind].api.versions[0], "kind": kind}
        patches.append(head | {"metadata": {"name": name, "namespace": namespace}} | body)
    return "".join(comments) + yaml.safe_dump_all(patches, sort_keys=False)


def _container(advice: Advice) -> dict[str, Any]:
    resources = {
        side: {name: spell_units(name, units) for name, units in amounts.items()}
        for side in ("requests", "limits")
        if (amounts := getattr(advice.recommended, side))
    }
    return {"name": advice.container, "resources": resources}
