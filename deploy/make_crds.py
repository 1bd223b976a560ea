"""Writes the chart's CRDs from the types that are stored in them: `python -m deploy.make_crds`."""

from pathlib import Path

import msgspec
import yaml

from nodeward.kubeapi.definitions import schemas_of
from nodeward.kubeapi.node_health import NodeHealth
from nodeward.kubeapi.repairs import NodeMaintenance, NodeRepair, RepairFleet
from nodeward.kubeapi.resources import GROUP, VERSION

PATH = Path(__file__).parent / "chart/templates/crds.yaml"
_COLUMNS = {
    NodeHealth: {
        "Action": "status.action",
        "Later-Action": "status.laterAction",
        "Urgency": "status.urgency",
        "Unchecked": "status.unchecked",
        "Heard": "status.heardAt",
    },
    NodeRepair: {
        "Phase": "status.repair.phase",
        "Action": "status.repair.action",
        "Later-Action": "status.repair.laterAction",
        "Since": "status.repair.since",
        "Reason": "status.repair.reason",
    },
    RepairFleet: {"Enabled": "status.enabled", "Brake": "status.brake", "Heard": "status.heardAt"},
    NodeMaintenance: {
        "Stage": "status.stage",
        "Nodes": "status.nodes",
        "Done": "status.done",
        "Reason": "spec.reason",
    },
}
_COLUMN_TYPES = {"Heard": "date", "Since": "date", "Nodes": "integer", "Done": "integer"}


def unpinned(schema):
    """A status takes any value of a list, so that a later release's record is never refused."""
    if not isinstance(schema, dict):
        return schema
    return {key: unpinned(value) for key, value in schema.items() if key != "enum"}


def crd(kind):
    parts = schemas_of(kind)
    columns = [
        {
            "name": name,
            "jsonPath": f".{path}",
            "type": _COLUMN_TYPES.get(name, "string"),
        }
        for name, path in _COLUMNS[kind].items()
    ]
    root = {
        "type": "object",
        "properties": {"spec": parts["spec"], "status": unpinned(parts["status"])},
    }
    version = {"name": VERSION, "served": True, "storage": True, "subresources": {"status": {}}}
    version |= {"additionalPrinterColumns": columns, "schema": {"openAPIV3Schema": root}}
    names = {"kind": kind.__name__, "plural": kind.plural, "categories": ["nodeward"]}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {
            "name": f"{kind.plural}.{GROUP}",
            "annotations": {"helm.sh/resource-policy": "keep"},
        },
        "spec": {"group": GROUP, "scope": "Cluster", "names": names, "versions": [version]},
    }


def text():
    head = (
        "# Written by deploy/make_crds.py. They are templates so that an upgrade updates them,\n"
        "# and are kept when the chart is uninstalled.\n"
    )
    crds = msgspec.json.decode(msgspec.json.encode([*map(crd, _COLUMNS)]))  # or YAML has aliases
    return head + yaml.safe_dump_all(crds, sort_keys=False, default_flow_style=None, width=100)


if __name__ == "__main__":
    PATH.write_text(text())
