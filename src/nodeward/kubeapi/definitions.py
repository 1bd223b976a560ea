"""Compares the custom resources' definitions on a cluster with what this release stores."""

from collections.abc import Iterator
from http import HTTPStatus
from typing import Any

import msgspec

from nodeward.kubeapi.client import ApiError, Client
from nodeward.kubeapi.node_health import NodeHealth
from nodeward.kubeapi.repairs import NodeMaintenance, NodeRepair, RepairFleet
from nodeward.kubeapi.resources import GROUP, VERSION, Resource

RESOURCES: list[type[Resource[Any, Any]]] = [NodeHealth, NodeRepair, RepairFleet, NodeMaintenance]
Schema = dict[str, Any]


def schemas_of(kind: type[Resource[Any, Any]]) -> Schema:
    """Describe a resource's `spec` and `status` as the API server takes it."""
    (schema,), definitions = msgspec.json.schema_components([kind])
    parts = _structural(schema, definitions)["properties"]
    return {"spec": parts["spec"], "status": parts["status"]}


def _structural(schema: Schema, definitions: Schema) -> Schema:
    """Rewrite a schema with no references, and no `anyOf` for a type."""
    if "anyOf" in schema:
        (given,) = (option for option in schema["anyOf"] if option.get("type") != "null")
        return _structural(given, definitions) | {"nullable": True}
    if "$ref" in schema:
        return _structural(definitions[schema["$ref"].rpartition("/")[2]], definitions)
    kept = {"type": schema.get("type", "string")}
    kept |= {key: schema[key] for key in ("enum", "required") if schema.get(key)}
    for key in ("items", "additionalProperties"):
        if key in schema:
            kept[key] = _structural(schema[key], definitions)
    if "properties" in schema:
        fields = schema["properties"].items()
        kept["properties"] = {name: _structural(field, definitions) for name, field in fields}
    return kept


def lacking(client: Client, kind: type[Resource[Any, Any]]) -> list[str] | None:
    """List the fields that the API server would drop. None if it does not serve the resource."""
    path = f"/apis/apiextensions.k8s.io/v1/customresourcedefinitions/{kind.plural}.{GROUP}"
    try:
        versions = msgspec.json.decode(client.get(path))["spec"]["versions"]
    except ApiError as error:
        if error.status == HTTPStatus.NOT_FOUND:
            return None
        raise
    for version in versions:
        if version["name"] == VERSION and version["served"]:
            there = {*_fields(version["schema"]["openAPIV3Schema"])}
            return [name for name in _fields({"properties": schemas_of(kind)}) if name not in there]
    return None


def _fields(schema: Schema, path: str = "") -> Iterator[str]:
    for name, inner in schema.get("items", schema).get("properties", {}).items():
        yield f"{path}{name}"
        yield from _fields(inner, f"{path}{name}.")
