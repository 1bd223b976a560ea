"""The ConfigMaps among manifests, for the variables that containers take from them.

They can hold secrets, so they are never part of a `Cluster`, a live read or a snapshot.
"""

from collections.abc import Mapping
from typing import Any

import msgspec
from msgspec import Raw
from msgspec.structs import replace

from nodeward.kube.pods import Container, Pod
from nodeward.kube.runtime_settings import entries

ConfigMaps = Mapping[tuple[str, str], Mapping[str, Any]]
"""The data of each, by namespace and name."""


def _dig(value: Any, *path: str) -> Any:
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def read_config_map(document: str) -> ConfigMaps:
    whole = msgspec.json.decode(document)
    namespace, name = (_dig(whole, "metadata", key) for key in ("namespace", "name"))
    data = _dig(whole, "data")
    return {(str(namespace or "default"), str(name)): data if isinstance(data, dict) else {}}


def with_variables(pod: Pod, maps: ConfigMaps) -> Pod:
    """Turn a pod's references to those ConfigMaps into literal values. Other references stay."""

    def data(reference: Any) -> Mapping[str, Any] | None:
        return maps.get((pod.namespace, str(_dig(reference, "name"))))

    def resolved(container: Container) -> Container:
        env, unseen = [], []
        for source in entries(container.env_from):
            if (values := data(_dig(source, "configMapRef"))) is None:
                unseen.append(source)
            else:
                prefix = source.get("prefix") or ""
                env += [{"name": f"{prefix}{key}", "value": text} for key, text in values.items()]
        for entry in entries(container.env):
            reference = _dig(entry, "valueFrom", "configMapKeyRef")
            value = (data(reference) or {}).get(str(_dig(reference, "key")))
            env.append(entry if value is None else {"name": entry.get("name"), "value": value})
        encode = msgspec.json.encode
        return replace(container, env=Raw(encode(env)), env_from=Raw(encode(unseen)))

    return replace(pod, spec=pod.spec.map_containers(resolved))
