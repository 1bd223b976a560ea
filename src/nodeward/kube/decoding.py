"""JSON or YAML to objects: one object, a list, or several of either in a row."""

import contextlib
import functools
import operator
import re
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import msgspec
from msgspec import Raw

from nodeward import files
from nodeward.errors import InputError
from nodeward.kube.kinds import BUILT_IN, KINDS, find_kind
from nodeward.kube.meta import Object
from nodeward.kube.misspellings import misplaced_resources
from nodeward.kube.quantity import decode_resources

SNAPSHOT_VERSION = 1


class Found(NamedTuple):
    """One object of a file. `item` is None for a kind that nodeward does not read."""

    item: Object | None
    line: int | None
    kind: str = ""
    document: bytes | memoryview = b""
    """The name and the JSON of such a kind."""
    error: InputError | None = None
    """Why a custom resource is not read. A server stores some that their operator would refuse."""


class _Head(msgspec.Struct, rename="camel"):
    kind: str = ""
    api_version: str = ""
    items: list[Raw] | None = None
    snapshot_version: int = SNAPSHOT_VERSION


_ANY_KIND = functools.reduce(operator.or_, filter(None, (find_kind("", n) for _, n in KINDS)))
"""For each name of a kind, the one that it usually means. An item's `apiVersion` has to agree."""
_FOLDED_KINDS = {name.lower(): name for name in BUILT_IN}


@functools.cache
def _decoder(kind: Any) -> msgspec.json.Decoder[Any]:
    return msgspec.json.Decoder(kind, dec_hook=decode_resources)


def decode_file(
    file: str, data: bytes, warn: Callable[[str], None] | None = None
) -> Iterator[Found]:
    """Decode a file's objects. Give `warn` for one that a person wrote, to hear of its slips."""
    try:
        for line, document in _documents(file, data):
            yield from _Reader(file, line).document(document)
            if warn:
                values = msgspec.json.Decoder(float_hook=str).decode_lines(files.as_text(document))
                for slip in misplaced_resources(values):
                    warn(f"{file}:{line}: {slip}" if line else f"{file}: {slip}")
    except RecursionError:
        raise InputError(file, "nested too deeply") from None


def decode_items(
    source: str,
    kind: type[Object],
    items: list[Raw],
    skip: Callable[[InputError], None] | None = None,
) -> list[Object]:
    """Decode the items of a list from the API server, which need not say their kind.

    `skip` is told of each custom resource that cannot be read, which otherwise is an error.
    """
    found = list(_Reader(source, None).items(items, _Head(kind.kind_name(), kind.api.versions[0])))
    for error in (each.error for each in found if each.error):
        if skip is None:
            raise error
        skip(error)
    return [each.item for each in found if each.item]


def left_out(error: InputError) -> str:
    return f"an object is left out: {error}"


def _documents(file: str, data: bytes) -> list[tuple[int | None, Any]]:
    start = re.match(rb"\s*(?:\[\s*)?\{\s*[\"}]|\s*\[\s*\]", data)
    if start is None:
        from nodeward.kube.yaml_reader import read_yaml

        documents = read_yaml(file, files.as_text(data))
        return [(line, msgspec.json.encode(value)) for line, value in documents]
    return [(None, data)]


class _Reader:
    def __init__(self, file: str, line: int | None) -> None:
        self._file, self._line = file, line

    def document(self, data: bytes | memoryview) -> Iterator[Found]:
        try:
            head = msgspec.json.decode(data, type=_Head | list[Raw])
        except msgspec.ValidationError as error:
            raise self._error(f"not a Kubernetes object or list ({error})") from None
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            yield from self._in_a_row(data, error)
            return
        if isinstance(head, list):
            head = _Head("List", items=head)
        if head.snapshot_version != SNAPSHOT_VERSION:
            version = f"version {head.snapshot_version}, and this nodeward reads {SNAPSHOT_VERSION}"
            raise self._error(f"this snapshot has format {version}; upgrade")
        if head.kind.endswith("List") or (not head.kind and head.items is not None):
            # People write `v1` on a list of any kind, as `List` has it.
            version = "" if head.api_version == "v1" else head.api_version
            yield from self.items(head.items or [], _Head(head.kind.removesuffix("List"), version))
        elif head.kind:
            yield self._typed(data, head)
        else:
            raise self._error("not a Kubernetes object: it has no `kind`")

    def items(self, items: list[Raw], head: _Head) -> Iterator[Found]:
        """Decode a list's items. If it is a list of one kind, `head` says which, and they need not."""
        kind = find_kind(head.api_version, head.kind) if head.kind else _ANY_KIND
        decoder = _decoder(kind) if kind else None
        for raw in items:
            try:
                item = decoder.decode(raw) if decoder else None
            except (msgspec.DecodeError, UnicodeDecodeError):
                item = None
            if item and item.metadata.name and item.api_version in ("", item.api.versions[0]):
                yield Found(item, self._line)
            elif head.kind and bytes(raw).startswith(b"{"):
                own = msgspec.json.decode(files.as_text(bytes(raw)))
                kind_name, version = own.get("kind"), own.get("apiVersion")
                if kind_name in (None, head.kind):
                    kind_name, version = head.kind, version or head.api_version
                yield self._typed(bytes(raw), _Head(str(kind_name), str(version or "")))
            else:
                yield from self.document(bytes(raw))

    def _typed(self, data: bytes | memoryview, head: _Head) -> Found:
        """Decode one object the slow way, which allows nulls and says what is wrong."""
        if (kind := find_kind(head.api_version, head.kind)) is None:
            meant = _FOLDED_KINDS.get(head.kind.strip(" .").lower())
            if meant and meant != head.kind:
                raise self._error(f"there is no kind {head.kind!r}; did you mean {meant}?")
            return Found(None, self._line, head.kind, data)
        with contextlib.suppress(msgspec.DecodeError, UnicodeDecodeError):  # most need no more
            if (item := _decoder(kind).decode(data)).name:
                return Found(item, self._line)
        value = without_nulls(msgspec.json.decode(files.as_text(bytes(data))))
        try:
            item = _decoder(kind).decode(msgspec.json.encode(value))
        except msgspec.ValidationError as error:
            cause, _, path = str(error).partition(" - at `$")
            if re.fullmatch(r"Expected `str[^`]*`, got `(bool|int|float)`", cause):
                cause += "; put it in quotes"
            elif re.fullmatch(r"Expected `(int|bool)( \| null)?`, got `str`", cause):
                cause += "; write it without quotes"
            problem = self._error(cause, _describe(kind, value), path.strip(".`"))
            if kind.api.custom:
                return Found(None, self._line, head.kind, error=problem)
            raise problem from None
        if not item.name:
            raise self._error("it has no metadata.name", head.kind)
        return Found(item, self._line)

    def _in_a_row(self, data: bytes | memoryview, problem: Exception) -> Iterator[Found]:
        """Read the output of several commands, one after the other, or say where the JSON breaks."""
        try:
            documents = msgspec.json.Decoder(Raw).decode_lines(data)
        except msgspec.DecodeError as error:
            raise self._not_json(bytes(data), str(error)) from None
        if len(documents) == 1:
            raise self._not_json(bytes(data), str(problem))
        for document in documents:
            yield from self.document(memoryview(document))

    def _not_json(self, data: bytes, problem: str) -> InputError:
        """Reword msgspec's message, which alone has the place."""
        at = int(match[1]) if (match := re.search(r"\(byte (\d+)\)", problem)) else len(data)
        line, column = data.count(b"\n", 0, at) + 1, at - data.rfind(b"\n", 0, at)
        cause = re.sub(r"^JSON is malformed: | \(byte \d+\)", "", problem)
        if "truncated" in problem:
            cause = "it is cut off; was the command that wrote it interrupted?"
        return InputError(self._file, f"not valid JSON: {cause}", f"line {line}, column {column}")

    def _error(self, cause: str, *places: str) -> InputError:
        line = f"line {self._line}" if self._line else ""
        return InputError(self._file, cause, ", ".join(filter(None, [line, *places])))


def without_nulls(value: Any) -> Any:
    """Drop nulls at any depth. Go reads null as if the field were absent."""
    if isinstance(value, dict):
        return {key: without_nulls(inner) for key, inner in value.items() if inner is not None}
    if isinstance(value, list):
        return [without_nulls(inner) for inner in value if inner is not None]
    return value


def _describe(kind: type[Object], value: dict[str, Any]) -> str:
    metadata = value.get("metadata")
    metadata = metadata if isinstance(metadata, dict) else {}
    namespace = f"{metadata.get('namespace', 'default')}/" if kind.namespaced else ""
    return f"{kind.kind_name()}/{namespace}{metadata.get('name', '?')}"
