"""Reads clusters and manifests from files, folders and standard input."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from nodeward import files
from nodeward.errors import InputError
from nodeward.kube.cluster import Cluster
from nodeward.kube.config_maps import ConfigMaps, read_config_map
from nodeward.kube.decoding import Found, decode_file, left_out, without_nulls
from nodeward.kube.meta import Object
from nodeward.kube.objects import Node
from nodeward.kube.pods import Pod
from nodeward.kube.site_kinds import SiteKinds
from nodeward.kube.workloads.others import read_workload
from nodeward.words import some_of

_MANIFEST = re.compile(r"\.(?:json|ya?ml)(?:\.(?:gz|zst|xz|bz2))?$", re.I)
_SLURM = re.compile(rb"\s*(?:NodeName|JobId)=")
_NOT_MANIFESTS = re.compile(r"(?:Chart|values.*|kustomization)\.ya?ml", re.I)


class Manifests(NamedTuple):
    objects: list[Object]
    other_kinds: list[str]
    """Those that were there too, and that nodeward does not read."""
    places: dict[str, tuple[str, int | None]]
    """For each object's reference, its file and, in YAML, the line on which it starts."""
    config_maps: ConfigMaps
    warnings: list[str]


def _found_in(
    paths: Sequence[str], warn: Callable[[str], None] | None = None
) -> Iterator[tuple[str, Iterator[Found]]]:
    for path in _files(paths):
        name = files.display_name(path)
        data = files.read_bytes(path)
        if _SLURM.match(data):
            raise InputError(
                name,
                "it is Slurm's output, and Kubernetes objects are needed here; "
                "only plan, fit, whatif, why and report answer for Slurm",
            )
        yield name, decode_file(name, data, warn)


def load_manifests(paths: Sequence[str], site_kinds: SiteKinds) -> Manifests:
    objects, others, places = [], set(), {}
    maps: dict[tuple[str, str], Mapping[str, Any]] = {}
    warnings: list[str] = []
    for name, found in _found_in(paths, warnings.append):
        for each in found:
            if each.error:
                raise each.error
            if item := each.item or _other_workload(name, each, site_kinds):
                objects.append(item)
                places[item.reference] = name, each.line
            else:
                others.add(each.kind)
            if each.kind == "ConfigMap":
                maps |= read_config_map(files.as_text(bytes(each.document)))
    return Manifests(objects, sorted(others), places, maps, warnings)


def _other_workload(file: str, found: Found, site_kinds: SiteKinds) -> Object | None:
    document = without_nulls(msgspec.json.decode(files.as_text(bytes(found.document))))
    try:
        return read_workload({"kind": found.kind} | document, site_kinds)
    except ValueError as error:
        place = f"line {found.line}, {found.kind}" if found.line else found.kind
        raise InputError(file, str(error), place) from None
    except RecursionError:
        raise InputError(file, "nested too deeply") from None


def load_cluster(paths: Sequence[str]) -> Cluster:
    errors = []

    def objects() -> Iterator[Object]:
        for _, found in _found_in(paths):
            for each in found:
                if each.item:
                    yield each.item
                elif each.error:
                    errors.append(each.error)

    cluster = Cluster(objects())
    cluster.warnings += map(left_out, errors)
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
