"""A cluster as one file that is fit to attach to a ticket."""

from collections.abc import Iterator
from typing import Any

import msgspec

from nodeward.kube import runtime_settings, storage
from nodeward.kube.cluster import Cluster
from nodeward.kube.decoding import SNAPSHOT_VERSION
from nodeward.kube.meta import IGNORE, Metadata
from nodeward.kube.pods import JOB_INDEX, MIRROR, Container
from nodeward.kube.quantity import Resources

_KEPT_ANNOTATIONS = {IGNORE, MIRROR, JOB_INDEX, *storage.ANNOTATIONS}
"""Others can hold anything, a whole manifest with its environment included."""
_TO_CONTAINERS = {"spec", "template", "job_template", "containers", "init_containers"}
_TO_CLAIMS = {"volumes", "ephemeral", "volume_claim_template", "volume_claim_templates"}
_HOLDERS = {"metadata", *_TO_CONTAINERS, *_TO_CLAIMS}
"""The fields that lead to metadata or to containers."""


def _scrubbed(value: Any) -> Any:
    if isinstance(value, Container):
        return runtime_settings.only_memory_settings(value)
    if isinstance(value, Metadata):
        kept = {key: text for key, text in value.annotations.items() if key in _KEPT_ANNOTATIONS}
        return msgspec.structs.replace(value, annotations=kept)
    if isinstance(value, tuple):
        return tuple(map(_scrubbed, value))
    fields = _HOLDERS.intersection(value.__struct_fields__)
    changes = {field: _scrubbed(inner) for field in fields if (inner := getattr(value, field))}
    return msgspec.structs.replace(value, **changes) if changes else value


def snapshot_of(cluster: Cluster) -> Iterator[bytes]:
    """Encode a cluster as a v1 List, as `--cluster` reads it, with one object to a line."""
    encode = msgspec.json.Encoder(enc_hook=Resources.spelled).encode
    yield b'{"apiVersion":"v1","kind":"List","snapshotVersion":%d,"items":[' % SNAPSHOT_VERSION
    for number, item in enumerate(cluster):
        whole = msgspec.structs.replace(_scrubbed(item), api_version=item.api.versions[0])
        yield (b",\n" if number else b"\n") + encode(whole)
    yield b"\n]}\n"
