"""Lists all that nodeward reads of a cluster."""

import contextlib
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


def resource_of(kind: type[Object]) -> str:
    """As RBAC names it: `poddisruptionbudgets.policy`."""
    name, group = kind.__name__.lower(), kind.api.rpartition("/")[0]
    plural = (
        f"{name}es"
        if name.endswith("s")
        else f"{name[:-1]}ies"
        if name.endswith("y")
        else f"{name}s"
    )
    return f"{plural}.{group}" if group else plural


def read_cluster(
    kubeconfig: str | None, context: str | None, *, needs_budgets: bool = False
) -> Cluster:
    """A kind that may not be listed is left out with a warning, unless the answer depends on it."""
    essential = (*_ESSENTIAL, PodDisruptionBudget) if needs_budgets else _ESSENTIAL
    items, forbidden = [], []
    with contextlib.closing(Client(find_target(kubeconfig, context))) as client:
        for kind in KINDS.values():
            try:
                items += list_all(client, kind)
            except ApiError as error:
                if error.status == HTTPStatus.FORBIDDEN and kind in essential:
                    raise NodewardError(f"{_lacking([resource_of(kind)])} ({error})") from None
                if error.status == HTTPStatus.FORBIDDEN:
                    forbidden.append(resource_of(kind))
                elif error.status != HTTPStatus.NOT_FOUND or kind in essential:  # an older server
                    raise
    return Cluster(
        items, [f"{_lacking(forbidden)}, so the answer may be wrong"] if forbidden else []
    )


def _lacking(resources: list[str]) -> str:
    return f"missing permission: `list` on {some_of(resources, len(resources))}, cluster-wide"


def path_of(kind: type[Object]) -> str:
    plural = resource_of(kind).partition(".")[0]
    return f"/{'apis' if '/' in kind.api else 'api'}/{kind.api}/{plural}"


def list_all(client: Client, kind: type[Object], page_size: int = PAGE_SIZE) -> list[Object]:
    def decode(items: list[msgspec.Raw]) -> list[Object]:
        return decode_items(client.server, kind.__name__, items)

    return list_at(client, path_of(kind), decode, page_size=page_size)[0]


def list_at(
    client: Client,
    path: str,
    decode: Callable[[list[msgspec.Raw]], list[T]],
    selector: str = "",
    page_size: int = PAGE_SIZE,
) -> tuple[list[T], str]:
    """The items and their version. It starts again if the snapshot behind the pages has expired."""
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
        try:
            page = msgspec.json.decode(
                client.get(path, {k: v for k, v in query.items() if v}), type=_Page
            )
        except msgspec.DecodeError:
            raise NodewardError(
                f"{client.server} does not answer like a Kubernetes API server"
            ) from None
        items += decode(page.items or [])
        if not page.metadata.token:  # a short or empty page is not the end
            return items, page.metadata.version
        query["continue"] = page.metadata.token
