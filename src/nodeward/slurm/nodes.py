"""`scontrol show node`: plain, `-o`, `-d` and `--json`."""

import re
from datetime import tzinfo

from msgspec import Struct

from nodeward import files
from nodeward.errors import InputError
from nodeward.repair.slurm_cluster import Node
from nodeward.slurm import documents, recipes, values

_START = re.compile(r"^[ \t]*NodeName=(?=\S)", re.M)
_END = re.compile(r"\n(?:JobId=|```|\$ )")
_FIELD = re.compile(
    r" (State|Gres|Partitions|NodeAddr|NodeHostName|AvailableFeatures|BootTime|CfgTRES)=(\S*)"
)
# Free text comes last, in this order. It can hold anything, such as `State=IDLE`.
_TEXT = re.compile(r" (?:Reason|Comment|Extra)=")
_TEXTS = re.compile(
    r"(?>\s+Reason=(?P<reason>.*?) \[[^\s@]*@[^\]\n]*\](?=\s|\Z).*?(?=\s+(?:Comment|Extra)=|\Z)"
    r"|\s+Reason=(?P<unsigned>.*?)(?=\s+(?:Comment|Extra)=|\Z))?"
    r"(?>\s+Comment=(?P<comment>.*?)(?=\s+Extra=|\Z))?"
    r"(?:\s+Extra=(?P<extra>.*))?",
    re.S,
)
_LATER = re.compile(r"\s(?:InstanceId|InstanceType|ReservationName|TLSCertLastRenewal|Topology)=")


class _JsonNode(Struct, frozen=True):
    name: str
    state: values.Words
    state_flags: list[str] = []
    gres: str | None = None
    partitions: list[str] = []
    hostname: str | None = None
    address: str | None = None
    features: values.Words | None = None
    boot_time: values.Number = None
    reason: str | None = None
    comment: str | None = None
    extra: str | None = None


class _Document(Struct, frozen=True):
    nodes: list[_JsonNode]


def parse_nodes(name: str, data: bytes, zone: tzinfo | None) -> list[Node] | None:
    """None if this is something else."""
    if documents.lists(data, "nodes") and b'"gres"' in data:
        return list(map(_from_json, documents.decode(name, data, _Document).nodes))
    if not re.search(rb"^[ \t]*NodeName=\S", data, re.M):
        return None
    nodes = []
    for record in _START.split(files.as_text(data).replace("\r\n", "\n").replace("\t", " "))[1:]:
        try:
            nodes.append(_from_text(_END.split(record, maxsplit=1)[0].rstrip(), zone))
        except ValueError as error:
            raise InputError(name, str(error), f"node {record.split()[0][:80]}") from None
    return nodes


def _from_text(record: str, zone: tzinfo | None) -> Node:
    name, texts = record.split(maxsplit=1)[0], {}
    if free := _TEXT.search(record):
        record, tail = record[: free.start()], record[free.start() :]
        if match := _TEXTS.match(_LATER.split(tail, maxsplit=1)[0]):
            texts = match.groupdict("")
    field = dict(_FIELD.findall(record))
    if "State" not in field or "CfgTRES" not in field:
        raise ValueError(f"the record is incomplete; save the whole output of `{recipes.NODES}`")
    base, *flags = values.words(field["State"])
    return Node(
        name,
        (base.rstrip("*~#!%$@^-"), *flags, *["NOT_RESPONDING"] * ("*" in base)),
        values.gpus_in_gres(field.get("Gres", "")),
        _listed(field.get("Partitions")),
        _aliases(name, field.get("NodeHostName"), field.get("NodeAddr")),
        _listed(field.get("AvailableFeatures")),
        values.epoch(field.get("BootTime", ""), zone),
        texts.get("reason") or texts.get("unsigned", ""),
        texts.get("comment", "").rstrip(),
        texts.get("extra", "").rstrip(),
    )


def _from_json(node: _JsonNode) -> Node:
    features = node.features
    return Node(
        node.name,
        (*values.words(node.state), *node.state_flags),
        values.gpus_in_gres(node.gres or ""),
        tuple(node.partitions),
        _aliases(node.name, node.hostname, node.address),
        tuple(features) if isinstance(features, list) else _listed(features),
        values.number(node.boot_time) or None,
        node.reason or "",
        node.comment or "",
        node.extra or "",
    )


def _listed(text: str | None) -> tuple[str, ...]:
    return tuple(text.split(",")) if text and text != "(null)" else ()


def _aliases(name: str, *others: str | None) -> tuple[str, ...]:
    return tuple(dict.fromkeys(other for other in others if other and other != name))
