"""The agent's side: its NodeHealth, and its node's condition, events and labels."""

import logging
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from http import HTTPStatus
from pathlib import Path

import msgspec

from nodeward import roots
from nodeward.errors import NodewardError
from nodeward.kube.meta import StatusCondition
from nodeward.kubeapi import node_health, pod_resources
from nodeward.kubeapi.claimed_gpus import ClaimedGpus
from nodeward.kubeapi.client import ApiError, Client
from nodeward.kubeapi.condition import Condition
from nodeward.kubeapi.events import Events
from nodeward.kubeapi.listing import list_at
from nodeward.kubeapi.node_health import NodeHealth
from nodeward.kubeapi.resources import MERGE_PATCH, NodeMarks, node_path
from nodeward.kubeapi.watching import Watch
from nodeward.protocol import health

log = logging.getLogger(__name__)
_HOLDERS_LAST, _GO_WITHIN, _PLUGIN_AWAY = 30, 15, 5
PARKED, _PLUGIN = "paused-for-nodeward", "device-plugin"


class _Status(msgspec.Struct):
    conditions: tuple[StatusCondition, ...] = ()


class _NodeConditions(msgspec.Struct):
    status: _Status


class KubernetesAgentBackend:
    """Publishes to a NodeHealth. `parking` are the labels by which an operator's pods select the node."""

    def __init__(self, client: Client, name: str, socket: str, parking: Sequence[str]) -> None:
        self._client, self._name, self._socket, self._parking = client, name, socket, parking
        self._events = Events(client, "nodeward-agent")
        self._wake: Callable[[], None] = lambda: None
        path, selector = NodeHealth.path(), f"metadata.name={name}"
        self._own = Watch(client, path, node_health.decode, self._changed, selector=selector)
        self._shown: tuple[str, str] | None = None
        self._holders: Mapping[str, Sequence[str]] | None = None
        self._claimed = ClaimedGpus(client, name)
        self._answered_at = float("-inf")
        self._socket_failure: str | None = None
        self._changes = threading.Condition()
        self.report_is_lost = False

    def start(self, wake: Callable[[], None]) -> None:
        self._wake = wake
        self._own.start()

    def _changed(self, old: NodeHealth | None, new: NodeHealth | None) -> None:
        if new and new.order and new.order != (old and old.order):
            self._wake()
        if old and old.status and not new:  # as when the Node was deleted
            self.report_is_lost, self._shown = True, None
            self._wake()
        with self._changes:
            self._changes.notify_all()

    def last_report(self) -> health.NodeHealth | None:
        selector = f"metadata.name={self._name}"
        try:
            found = list_at(
                self._client, NodeHealth.path(), lambda page: [*map(bytes, page)], selector
            )[0]
            return next((node_health.decode(each).status for each in found), None)
        except msgspec.DecodeError:
            return None

    def publish(self, health: health.NodeHealth) -> None:
        try:
            written = NodeHealth.put(self._client, self._name, "status", health)
        except ApiError as error:
            if error.status != HTTPStatus.NOT_FOUND:
                raise
            uid = self._marks().uid
            owner = {"apiVersion": "v1", "kind": "Node", "name": self._name, "uid": uid}
            NodeHealth.create(self._client, self._name, ownerReferences=[owner])
            written = NodeHealth.put(self._client, self._name, "status", health)
        self._own.accept(written)
        self.report_is_lost = False
        self._show_on_node(health)

    def _show_on_node(self, health: health.NodeHealth) -> None:
        condition = Condition.of(health)
        if condition[:2] != self._shown:
            condition.show(self._client, self._name)
            if health.action.needs_attention:
                self._events.emit(self._name, condition.reason, condition.message, warning=True)
            self._shown = condition[:2]

    def order(self) -> health.TaskRequest | None:
        own = self._own.items.get(self._name)
        return own.order if own else None

    def _marks(self) -> NodeMarks:
        return NodeMarks.decode(self._client.send("GET", node_path(self._name)))

    def conditions(self) -> list[tuple[str, str, str]]:
        """Fetch the node's conditions, from the API server's cache."""
        answer = self._client.send("GET", f"{node_path(self._name)}?resourceVersion=0")
        status = msgspec.json.decode(answer, type=_NodeConditions).status
        return [(each.type, each.status, each.reason) for each in status.conditions]

    def refusal_reason(self, order: health.TaskRequest) -> str | None:
        marks = self._marks()
        if marks.opted_out:
            return "the node has opted out"
        ours = marks.ours and marks.mark == order.repair
        kept = marks.cordoned if order.borrowed_cordon else ours
        return None if kept else "the node is no longer cordoned for this repair"

    def claim(self, order: health.TaskRequest, health: health.NodeHealth) -> bool:
        own = self._own.items.get(self._name)
        if own is None or own.order != order:
            return False
        version = own.metadata.resource_version
        try:
            self._own.accept(NodeHealth.put(self._client, self._name, "status", health, version))
        except ApiError as error:
            if error.status != HTTPStatus.CONFLICT:
                raise
            return False
        return True

    def await_go(self, order: health.TaskRequest) -> bool:
        def has_go() -> bool:
            return (now := self.order()) is not None and now.id == order.id and now.go

        began = time.monotonic()
        with self._changes:
            allowed = not order.needs_go or self._changes.wait_for(has_go, _GO_WITHIN)
        # An agent that was frozen meanwhile has a word that is too old.
        return allowed and time.monotonic() - began <= _GO_WITHIN

    def holders(self) -> Mapping[str, Sequence[str]] | None:
        if (socket := self._find_socket()) is None:
            return None
        try:
            self._holders = pod_resources.gpu_holders(socket, self._claimed.card_of)
            self._answered_at, self._socket_failure = time.monotonic(), None
        except NodewardError as error:
            if self._socket_failure != str(error):
                log.warning("%s", error)
            self._socket_failure = str(error)
        # One slow answer must not turn the reset of one GPU into the drain of the node.
        return self._holders if time.monotonic() - self._answered_at < _HOLDERS_LAST else None

    def _find_socket(self) -> str | None:
        """Follow the host's links, as the kubelet's folder is often one to another disk."""
        given, host = Path(self._socket).absolute(), roots.host()
        root = host if given.is_relative_to(host) else Path("/")
        found = roots.resolve(root, str(given.relative_to(root)))
        return str(found) if found else None

    def setup_problems(self) -> dict[str, str]:
        problem = ""
        try:
            if (socket := self._find_socket()) is None:
                problem = f"there is no {self._socket}"
            elif pod_resources.gpu_holders(socket, lambda _: "") is None:
                problem = "the kubelet does not say which card each pod has"
        except NodewardError as error:
            problem = str(error)
        return {health.SetupTopic.HOLDERS.value: problem}

    def park(self, parked: bool) -> None:
        self._switch(self._parking, parked=parked)

    @property
    def can_restart_plugin(self) -> bool:
        return any(_PLUGIN in label for label in self._parking)

    def restart_plugin(self) -> None:
        labels = [label for label in self._parking if _PLUGIN in label]
        self._switch(labels, parked=True)
        time.sleep(_PLUGIN_AWAY)  # for its DaemonSet to see that
        self._switch(labels, parked=False)

    def _switch(self, keys: Sequence[str], *, parked: bool) -> None:
        """Switch parking labels. A label's value says what to restore, so none is remembered."""
        labels = self._marks().labels if keys else {}
        switched = {key: _switched(labels[key], parked=parked) for key in keys if key in labels}
        if changes := {key: value for key, value in switched.items() if value != labels[key]}:
            patch = {"metadata": {"labels": changes}}
            self._client.send("PATCH", f"{node_path(self._name)}/status", patch, MERGE_PATCH)

    def health_error(self) -> str | None:
        return self._own.health_error()

    def close(self) -> None:
        self._own.close()


def _switched(value: str, *, parked: bool) -> str:
    """Park or restore a label's value. NVIDIA's driver manager may have put its own word after ours."""
    if parked:
        return PARKED if value == "true" else value
    return "true" if value == PARKED else value.removeprefix(f"{PARKED}_")
