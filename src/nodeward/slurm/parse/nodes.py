"""`scontrol show node`: plain, `-o`, `-d` and `--json`."""

import re

from msgspec import Struct

from nodeward import files
from nodeward.errors import InputError
from nodeward.slurm.model import Node
from nodeward.slurm.parse import command_lines, formats, values

_START = re.compile(r"^[ \t]*NodeName=(?=\S)", re.M)
_END = re.compile(r"\n(?:JobId=|```|\$ )")
_FIELD = re.compile(
    r" (State|Gres|Partitions|NodeAddr|NodeHostName|AvailableFeatures|CPUAlloc|CfgTRES"
    r"|CPUTot|CPUEfctv|RealMemory)=(\S*)"
)
_TEXT = re.compile(r" (?:Reason|Comment|Extra)=")
_LATER = r"(?:Instance\w+|ReservationName|TLSCert\w+|Topology|Parameters)="


def _texts(gap: str) -> re.Pattern[str]:
    """Match the free text that ends a record. It can hold anything, such as `State=IDLE`."""
    rest = rf"(?={gap}(?:Comment=|Extra=|{_LATER})|\Z)"
    return re.compile(
        rf"(?>\s+Reason=(?:(?P<reason>[^\n]*?) \[[^\s@]*@[^\]\n]*\])?(?P<more>.*?){rest})?"
        rf"(?>\s+Comment=(?P<comment>.*?)(?={gap}(?:Extra=|{_LATER})|\Z))?"
        rf"(?>\s+Extra=(?P<extra>.*?)(?={gap}{_LATER}|\Z))?",
        re.S,
    )


_IN_LINES, _IN_ONE_LINE = _texts(r"\n +"), _texts(" +")


class _JsonNode(Struct, frozen=True):
    name: str
    state: values.Words
    state_flags: list[str] = []
    gres: str | None = None
    partitions: list[str] = []
    hostname: str | None = None
    address: str | None = None
    features: values.Words | None = None
    alloc_cpus: int = 0
    cpus: int = 0
    effective_cpus: int = 0
    real_memory: int = 0
    reason: str | None = None
    comment: str | None = None
    extra: str | None = None


class _Document(Struct, frozen=True):
    nodes: list[_JsonNode]


def parse_nodes(name: str, data: bytes) -> list[Node] | None:
    """Parse scontrol's nodes. Return None for other data."""
    if formats.lists(data, "nodes") and b'"gres"' in data and not formats.lists(data, "sinfo"):
        return list(map(_from_json, formats.decode(name, data, _Document).nodes))
    data = formats.as_printed(formats.with_line_feeds(data))
    if b"NodeName=" not in data or not re.search(rb"^[ \t]*NodeName=\S", data, re.M):
        return None
    nodes = []
    for record in _START.split(files.as_text(data).replace("\r\n", "\n").replace("\t", " "))[1:]:
        try:
            nodes.append(_from_text(_END.split(record, maxsplit=1)[0].rstrip()))
        except ValueError as error:
            raise InputError(name, str(error), f"node {record.split()[0][:80]}") from None
    return nodes


def _from_text(record: str) -> Node:
    name, texts = record.split(maxsplit=1)[0], {}
    if free := _TEXT.search(record):
        record, tail = record[: free.start()], record[free.start() :]
        if match := (_IN_LINES if "\n" in record else _IN_ONE_LINE).match(tail):
            texts = match.groupdict("")
    field = dict(_FIELD.findall(record))
    if "State" not in field or "CfgTRES" not in field:
        raise ValueError(
            f"the record is incomplete; save the whole output of `{command_lines.NODES}`"
        )
    base, *flags = values.words(field["State"])
    if "*" in base:
        flags.append("NOT_RESPONDING")
    return Node(
        name,
        (base.rstrip("*~#!%$@^-"), *flags),
        values.gpus_in_gres(field.get("Gres", "")),
        _listed(field.get("Partitions")),
        _aliases(name, field.get("NodeHostName"), field.get("NodeAddr")),
        _listed(field.get("AvailableFeatures")),
        int(field.get("CPUAlloc", 0)),
        (texts.get("reason", "") + texts.get("more", "")).strip(),
        texts.get("comment", "").rstrip(),
        texts.get("extra", "").rstrip(),
        cpus=int(field.get("CPUEfctv") or field.get("CPUTot") or 0),
        memory=int(field.get("RealMemory") or 0),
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
        node.alloc_cpus,
        node.reason or "",
        node.comment or "",
        node.extra or "",
        cpus=node.effective_cpus or node.cpus,
        memory=node.real_memory,
    )


def _listed(text: str | None) -> tuple[str, ...]:
    return tuple(text.split(",")) if text and text != "(null)" else ()


def _aliases(name: str, *others: str | None) -> tuple[str, ...]:
    return tuple(dict.fromkeys(other for other in others if other and other != name))
