"""What all objects have: an API resource, metadata and selectors."""

import re
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from typing import ClassVar, Literal, NamedTuple

import msgspec

HOSTNAME, ZONE = "kubernetes.io/hostname", "topology.kubernetes.io/zone"
IGNORE = "nodeward.io/ignore"
"""An annotation that lists the audit rules which do not apply."""

Labels = Mapping[str, str]


def timestamp(time: datetime) -> str:
    """Format a time as the API server does. Such timestamps compare as text."""
    return f"{time.astimezone(UTC):%Y-%m-%dT%H:%M:%SZ}"


def epoch(text: str | None) -> float | None:
    """Read an object's timestamp as epoch seconds, if it is one."""
    try:
        return datetime.fromisoformat(text).timestamp() if text else None
    except ValueError:
        return None


class Part(msgspec.Struct, frozen=True, gc=False, rename="camel", omit_defaults=True):
    """Any part of an object. Parts form no cycles, and the collector would triple loading time."""


class Owner(Part, frozen=True):
    kind: str = ""
    name: str = ""
    api_version: str = ""
    controller: bool = False

    @property
    def group(self) -> str:
        return self.api_version.rpartition("/")[0]


class Metadata(Part, frozen=True):
    name: str = ""
    generate_name: str = ""
    namespace: str = "default"
    uid: str = ""
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}
    owner_references: tuple[Owner, ...] = ()
    creation_timestamp: str | None = None
    deletion_timestamp: str | None = None


class ApiResource(NamedTuple):
    """Where the API server serves a kind."""

    plural: str
    versions: tuple[str, ...] = ("v1",)
    """Each `apiVersion` at which it can be listed, the preferred one first. They share a group."""
    custom: bool = False
    """Whether a cluster need not have it, as when it comes from a CustomResourceDefinition."""

    @property
    def group(self) -> str:
        return self.versions[0].rpartition("/")[0]

    def __str__(self) -> str:
        """Name it as RBAC does: `poddisruptionbudgets.policy`."""
        return f"{self.plural}.{self.group}" if self.group else self.plural


class Object(Part, frozen=True, tag_field="kind", tag=True):
    """An object of some kind. The kind is the name of the class, unless that has its own `tag`."""

    api: ClassVar[ApiResource]
    namespaced: ClassVar[bool] = True

    api_version: str = ""
    metadata: Metadata = Metadata()

    @classmethod
    def kind_name(cls) -> str:
        return str(cls.__struct_config__.tag)

    @classmethod
    def is_kind_of(cls, owner: Owner) -> bool:
        """Say whether an owner is of this kind. A typed file may leave its API group out."""
        return owner.kind == cls.kind_name() and owner.group in ("", cls.api.group)

    @property
    def kind(self) -> str:
        return self.kind_name()

    @property
    def name(self) -> str:
        return self.metadata.name or self.metadata.generate_name

    @property
    def namespace(self) -> str:
        return self.metadata.namespace or "default"

    @property
    def labels(self) -> Labels:
        return self.metadata.labels

    @property
    def annotations(self) -> Labels:
        return self.metadata.annotations

    @property
    def key(self) -> str:
        metadata = self.metadata  # not through the properties: this is asked very often
        name = metadata.name or metadata.generate_name
        return f"{metadata.namespace or 'default'}/{name}" if self.namespaced else name

    @property
    def reference(self) -> str:
        return f"{self.kind}/{self.key}"

    @property
    def controller(self) -> Owner | None:
        for owner in self.metadata.owner_references:
            if owner.controller:
                return owner
        return None


class StatusCondition(Part, frozen=True):
    type: str = ""
    status: str = ""
    reason: str = ""
    message: str = ""


class DatedCondition(StatusCondition, frozen=True):
    """A workload's. Those of pods and nodes are too many to keep a time that nothing reads."""

    last_transition_time: str | None = None


def condition(conditions: Iterable[StatusCondition], name: str) -> StatusCondition:
    """Find a condition by its type. One that is absent is blank."""
    return next((each for each in conditions if each.type == name), StatusCondition())


def any_true(conditions: Iterable[StatusCondition], *names: str) -> bool:
    return any(each.type in names and each.status == "True" for each in conditions)


class Expression(Part, frozen=True):
    key: str
    operator: Literal["In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"]
    values: tuple[str, ...] = ()

    def accepts(self, value: str | None) -> bool:
        """Say whether a label's value meets it. None stands for an absent label."""
        match self.operator:
            case "In":
                return value in self.values
            case "NotIn":
                return value not in self.values
            case "Exists":
                return value is not None
            case "DoesNotExist":
                return value is None
        have, bound = _integer(value), _integer(self.values[0]) if len(self.values) == 1 else None
        if have is None or bound is None:
            return False
        return have > bound if self.operator == "Gt" else have < bound

    def __str__(self) -> str:
        if self.operator == "In" and len(self.values) == 1:
            return f"{self.key}={self.values[0]}"
        return f"{self.key} {self.operator} {', '.join(self.values)}".rstrip()


def _integer(text: str | None) -> int | None:
    return int(text) if text and re.fullmatch(r"[+-]?[0-9]{1,19}", text) else None


def equalities(labels: Labels) -> tuple[Expression, ...]:
    return tuple(Expression(key, "In", (value,)) for key, value in sorted(labels.items()))


class Selector(NamedTuple):
    """A label selector that is hashable. With no expressions it matches everything."""

    expressions: tuple[Expression, ...] = ()

    def matches(self, labels: Labels) -> bool:
        for expression in self.expressions:  # noqa: SIM110 (twice as fast as a generator)
            if not expression.accepts(labels.get(expression.key)):
                return False
        return True

    def narrowed(self, more: Iterable[Expression]) -> "Selector":
        return Selector(tuple(dict.fromkeys([*self.expressions, *more])))

    def like(
        self, labels: Labels, keys: Iterable[str], operator: Literal["In", "NotIn"] = "In"
    ) -> "Selector":
        """Apply `matchLabelKeys` or `mismatchLabelKeys` for a pod with these labels."""
        more = [Expression(key, operator, (labels[key],)) for key in keys if key in labels]
        return self.narrowed(more) if more else self


MATCHES_NOTHING = Selector((Expression("", "In"),))


class LabelSelector(Part, frozen=True):
    match_labels: dict[str, str] = {}
    match_expressions: tuple[Expression, ...] = ()


def selector_of(selector: LabelSelector | None) -> Selector:
    if selector is None:
        return MATCHES_NOTHING
    return Selector(equalities(selector.match_labels) + selector.match_expressions)


class NodeSelectorTerm(Part, frozen=True):
    match_expressions: tuple[Expression, ...] = ()
    match_fields: tuple[Expression, ...] = ()


class NodeSelector(Part, frozen=True):
    node_selector_terms: tuple[NodeSelectorTerm, ...] = ()
