"""VolumeZone: a volume with a zone or region label can be used only there."""

from collections.abc import Iterator

from nodeward.kube.meta import ZONE, Expression
from nodeward.kube.storage import PersistentVolume
from nodeward.scheduler.framework import FilterResult, Incoming, Plugin, UnschedulableError

REASON = "node(s) had no available volume zone"
_REGION = "topology.kubernetes.io/region"
_PRESENT_NAME = {
    "failure-domain.beta.kubernetes.io/zone": ZONE,
    "failure-domain.beta.kubernetes.io/region": _REGION,
    ZONE: ZONE,
    _REGION: _REGION,
}


def filter_nodes(incoming: Incoming) -> Iterator[FilterResult]:
    if not incoming.spec.volumes or not incoming.claims:
        return
    state, topology = incoming.state, incoming.state.topology
    inside = state.everywhere.copy()
    for claim in incoming.claims.values():
        if not claim or not (name := claim.spec.volume_name):
            continue
        if (volume := state.cluster.all(PersistentVolume).get(name)) is None:
            raise UnschedulableError(f'persistentvolume "{name}" not found')
        for key in _PRESENT_NAME.keys() & volume.labels.keys():
            values = tuple(value.strip() for value in volume.labels[key].split("__"))
            as_named, renamed = (
                topology.having([Expression(k, "In", values)]) for k in (key, _PRESENT_NAME[key])
            )
            inside &= as_named | (renamed & ~topology.domains(key).labelled)
    nowhere = topology.having(Expression(key, "DoesNotExist") for key in _PRESENT_NAME)
    yield FilterResult({REASON: ~inside & ~nowhere})  # a node in no zone passes


PLUGIN = Plugin("VolumeZone", filter_nodes)
