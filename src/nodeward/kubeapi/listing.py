"""Lists all that nodeward reads of a cluster."""

import contextlib
import functools
from collections.abc import Callable
from http import HTTPStatus
from typing import TypeVar

import msgspec

from nodeward.errors import NodewardError
from nodeward.kube.cluster import KINDS, Cluster
from nodeward.kube.decoding import decode_items
from nodeward.kube.meta import Object
from nodeward.kube.objects import Node, PodDisruptionBudget
from nodeward.kube.pods import Pod
from nodeward.kubeapi.client import ApiError, Client
from nodeward.kubeapi.kubeconfig import find_target
from nodeward.words import some_of

T = TypeVar("T")
PAGE_SIZE = 500
_RESTARTS = 3
_ESSENTIAL = (Node, Pod)


class _Continuation(msgspec.Struct):
    token: str = msgspec.field(name="continue", default="")
    version: str = msgspec.field(name="resourceVersion", default="")


class _Page(msgspec.Struct):
    items: list[msgspec.Raw] | None
    metadata: _Continuation = msgspec.field(default_factory=_Continuation)


def read_cluster(
    kubeconfig: str | None, context: str | None, *, needs_budgets: bool = False
) -> Cluster:
    """List every kind. One that is unread gives a warning, or an error if the answer needs it."""
    essential = (*_ESSENTIAL, PodDisruptionBudget) if needs_budgets else _ESSENTIAL
    items, forbidden, warnings = [], [], []
    with contextlib.closing(Client(find_target(kubeconfig, context))) as client:
        for kind in KINDS.values():
            try:
                items += list_all(client, kind)
            except ApiError as error:
                if error.status == HTTPStatus.FORBIDDEN and kind in essential:
                    raise NodewardError(f"{_lacking([str(kind.api)])} ({error})") from None
                if error.status == HTTPStatus.FORBIDDEN:
                    forbidden.append(str(kind.api))
                elif error.status != HTTPStatus.NOT_FOUND or kind in essential:
                    raise
                elif not kind.api.custom or _has_group(client, kind.api.group):
                    versions = " or ".join(kind.api.versions)
                    warnings.append(f"the API server has no {kind.api.plural} at {versions}")
    if forbidden:
        warnings.append(_lacking(forbidden))
    return Cluster(items, [f"{warning}, so the answer may be wrong" for warning in warnings])


def _lacking(resources: list[str]) -> str:
    return f"missing permission: `list` on {some_of(resources, len(resources))}, cluster-wide"


def _has_group(client: Client, group: str) -> bool:
    """Say whether an API group may be installed. If it is not, it really has no objects."""
    try:
        client.get(f"/apis/{group}")
    except ApiError as error:
        return error.status != HTTPStatus.NOT_FOUND
    return True


def path_of(kind: type[Object], version: str = "") -> str:
    """Return the path of all of a kind's objects, by default at its preferred version."""
    root = "apis" if kind.api.group else "api"
    return f"/{root}/{version or kind.api.versions[0]}/{kind.api.plural}"


def list_all(client: Client, kind: type[Object], page_size: int = PAGE_SIZE) -> list[Object]:
    """List a kind at the first of its versions that is served. Raises the last 404 if none is."""
    decode = functools.partial(decode_items, client.server, kind)
    *preferred, oldest = kind.api.versions
    for version in preferred:
        try:
            return list_at(client, path_of(kind, version), decode, page_size=page_size)[0]
        except ApiError as error:
            if error.status != HTTPStatus.NOT_FOUND:
                raise
    return list_at(client, path_of(kind, oldest), decode, page_size=page_size)[0]


def list_at(
    client: Client,
    path: str,
    decode: Callable[[list[msgspec.Raw]], list[T]],
    selector: str = "",
    page_size: int = PAGE_SIZE,
) -> tuple[list[T], str]:
    """List the items, with their resourceVersion. Starts again if the pages' snapshot expires."""
    for _ in range(_RESTARTS):
        try:
            return _pages(client, path, decode, {"fieldSelector": selector, "limit": page_size})
        except ApiError as error:
            if error.status != HTTPStatus.GONE:
                raise
    return _pages(client, path, decode, {"fieldSelector": selector})  # which cannot expire


def _pages(
    client: Client,
    path: str,
    decode: Callable[[list[msgspec.Raw]], list[T]],
    query: dict[str, str | int],
) -> tuple[list[T], str]:
    items = []
    while True:
        answer = client.get(path, {name: value for name, value in query.items() if value})
        try:
            page = msgspec.json.decode(answer, type=_Page)
        except msgspec.DecodeError:
            raise NodewardError(
                f"{client.server} does not answer like a Kubernetes API server"
            ) from None
        items += decode(page.items or [])
        if not page.metadata.token:  # a short or empty page is not the end
            return items, page.metadata.version
        query["continue"] = page.metadata.token
