"""Reads clusters and manifests from files, folders and standard input."""

import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from nodeward import files
from nodeward.errors import InputError
from nodeward.kube.cluster import Cluster
from nodeward.kube.config_maps import ConfigMaps, read_config_map
from nodeward.kube.decoding import Found, decode_file
from nodeward.kube.meta import Object
from nodeward.kube.objects import Node
from nodeward.kube.pods import Pod
from nodeward.words import some_of

_MANIFEST = re.compile(r"\.(?:json|ya?ml)(?:\.(?:gz|zst|xz|bz2))?$", re.I)
_NOT_MANIFESTS = re.compile(r"(?:Chart|values.*|kustomization)\.ya?ml", re.I)


class Manifests(NamedTuple):
    objects: list[Object]
    other_kinds: list[str]
    """Those that were there too, and that nodeward does not read."""
    places: dict[str, tuple[str, int | None]]
    """For each object's reference, its file and, in YAML, the line on which it starts."""
    config_maps: ConfigMaps


def _found_in(paths: Sequence[str]) -> Iterator[tuple[str, Iterator[Found]]]:
    for path in _files(paths):
        name = files.display_name(path)
        yield name, decode_file(name, files.read_bytes(path))


def load_manifests(paths: Sequence[str]) -> Manifests:
    objects, others, places = [], set(), {}
    maps: dict[tuple[str, str], Mapping[str, Any]] = {}
    for name, found in _found_in(paths):
        for item, line, kind, document in found:
            if item:
                objects.append(item)
                places[item.reference] = name, line
            else:
                others.add(kind)
            if kind == "ConfigMap":
                maps |= read_config_map(files.as_text(bytes(document)))
    return Manifests(objects, sorted(others), places, maps)


def load_cluster(paths: Sequence[str]) -> Cluster:
    cluster = Cluster(each.item for _, found in _found_in(paths) for each in found if each.item)
    names = some_of([files.display_name(path) for path in paths])
    if not cluster.all(Node):
        advice = "save a cluster with `nodeward snapshot` or `kubectl get nodes,pods -A -o json`"
        raise InputError(names, f"there is no Node in it; {advice}")
    if not cluster.all(Pod):
        cluster.warnings.append(f"there is no Pod in {names}, so every node looks empty")
    return cluster


def _files(paths: Sequence[str]) -> Iterator[str]:
    def refuse(error: OSError) -> None:
        raise InputError(files.display_name(error.filename), files.os_cause(error))

    for path in paths:
        if path == files.STDIN or not files.is_folder(path):
            yield path
            continue
        found = [
            str(file)
            for file in files.walk(Path(path), refuse)
            if _MANIFEST.search(file.name)
            and not (file.name.startswith(".") or _NOT_MANIFESTS.fullmatch(file.name))
        ]
        if not found:
            raise InputError(files.display_name(path), "this folder holds no .json or .yaml file")
        yield from found
