"""The Eviction API."""

from http import HTTPStatus

import msgspec

from nodeward.kube.pods import Pod
from nodeward.kubeapi.client import ApiError, Client


class _Cause(msgspec.Struct):
    reason: str = ""
    message: str = ""


class _Details(msgspec.Struct):
    causes: list[_Cause] = []


class _Status(msgspec.Struct):
    message: str = ""
    details: _Details = msgspec.field(default_factory=_Details)


def evict(client: Client, pod: Pod) -> str | None:
    """Evict the pod, but no later one of its name. Return why that was refused, if it was."""
    eviction = {
        "apiVersion": "policy/v1",
        "kind": "Eviction",
        "metadata": {"name": pod.name, "namespace": pod.namespace},
        "deleteOptions": {"preconditions": {"uid": pod.metadata.uid}},
    }
    path = f"/api/v1/namespaces/{pod.namespace}/pods/{pod.name}/eviction"
    try:
        client.send("POST", path, eviction)
    except ApiError as error:
        if error.status in (HTTPStatus.NOT_FOUND, HTTPStatus.CONFLICT):  # gone, or replaced
            return None
        try:
            status = msgspec.json.decode(error.body, type=_Status)
        except msgspec.DecodeError:
            raise error from None
        # 429 is also how the server throttles, so only the cause shows a budget.
        budgets = [c.message for c in status.details.causes if c.reason == "DisruptionBudget"]
        return f"{pod.key} cannot be evicted: {(budgets or [status.message])[0].rstrip('.')}."
    return None
