"""What all objects have: metadata and selectors."""

from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from typing import ClassVar, Literal, NamedTuple

import msgspec

HOSTNAME, ZONE = "kubernetes.io/hostname", "topology.kubernetes.io/zone"
IGNORE = "nodeward.io/ignore"
"""An annotation that lists the audit rules which do not apply."""

Labels = Mapping[str, str]


def timestamp(time: datetime) -> str:
    """As the API server writes one. These compare as text."""
    return f"{time.astimezone(UTC):%Y-%m-%dT%H:%M:%SZ}"


class Part(msgspec.Struct, frozen=True, gc=False, rename="camel", omit_defaults=True):
    """Objects never form cycles, and the collector would triple the time to load them."""


class Owner(Part, frozen=True):
    kind: str = ""
    name: str = ""
    api_version: str = ""
    controller: bool = False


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


class Object(Part, frozen=True, tag_field="kind", tag=True):
    api: ClassVar[str] = "v1"
    namespaced: ClassVar[bool] = True

    api_version: str = ""
    metadata: Metadata = Metadata()

    @property
    def kind(self) -> str:
        return type(self).__name__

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


class Condition(Part, frozen=True):
    type: str = ""
    status: str = ""
    reason: str = ""


class Expression(Part, frozen=True):
    key: str
    operator: Literal["In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"]
    values: tuple[str, ...] = ()

    def accepts(self, value: str | None) -> bool:
        """`value` is None where the label is absent."""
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
    digits = text[1:] if text and text[0] in "+-" else text
    return (
        int(text)
        if text and digits and digits.isascii() and digits.isdecimal() and len(digits) < 20
        else None
    )


def equalities(labels: Labels) -> tuple[Expression, ...]:
    return tuple(Expression(key, "In", (value,)) for key, value in sorted(labels.items()))


class Selector(NamedTuple):
    """Hashable, unlike the API's form. With no expressions it matches everything."""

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
        """With `matchLabelKeys` or `mismatchLabelKeys` applied."""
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
