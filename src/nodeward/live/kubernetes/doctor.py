"""`nodeward doctor` on Kubernetes. It only reads, and asks what others may do."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from datetime import datetime, timedelta
from http import HTTPStatus
from typing import Any, cast

import msgspec

from nodeward.kube.devices import ResourceSlice
from nodeward.kube.gpus import gpu_slices
from nodeward.kube.objects import Node
from nodeward.kubeapi import definitions, node_health
from nodeward.kubeapi.client import ApiError, Client
from nodeward.kubeapi.listing import list_all, list_at
from nodeward.kubeapi.node_health import NodeHealth
from nodeward.kubeapi.repairs import KubernetesRepairClient
from nodeward.kubeapi.resources import OPT_OUT
from nodeward.live.kubernetes import other_tools, permissions
from nodeward.protocol import health as protocol
from nodeward.protocol.health import SetupTopic
from nodeward.repair import checkup
from nodeward.repair.checkup import DRIVER, Check, CheckStatus, Checkup
from nodeward.repair.flow.fleet import FleetStatus
from nodeward.times import clock_problem
from nodeward.words import some_of

GPU_LABELS = (
    "nvidia.com/gpu.present",
    "cloud.google.com/gke-accelerator",
    "karpenter.k8s.aws/instance-gpu-name",
    "eks.amazonaws.com/instance-gpu-name",
    "k8s.amazonaws.com/accelerator",
    "kubernetes.azure.com/accelerator",
    "feature.node.kubernetes.io/amd-gpu",
    "amd.com/gpu.device-id",
)
"""By these a node has GPUs, though no device plugin offers any. The chart has the same."""
_NOT_INSTALLED = "nodeward is not installed on this cluster."
_UPGRADE = "Install or upgrade the chart, from the same release as this nodeward."
_FIXES = {
    DRIVER: "Load the driver, or add its root to the chart's agent.driverRoots.",
    SetupTopic.RESET: "Set agent.driverRoots, or agent.commands.reset (amd-reset for AMD's GPUs).",
    SetupTopic.REBOOT: "Set the chart's agent.commands.reboot.",
    SetupTopic.TEST: "Install DCGM on the hosts, or set controller.testJob or agent.commands.check.",
    SetupTopic.COMMANDS: "Correct it in the chart's agent.commands, or make it empty.",
    SetupTopic.HOLDERS: "Set agent.kubeletDir, and have the device plugin name GPUs by UUID.",
    SetupTopic.CLOCK: "Run NTP on those nodes.",
}


class _Writer(msgspec.Struct):
    subresource: str = ""
    time: datetime | None = None


class _Metadata(msgspec.Struct, rename="camel"):
    name: str
    namespace: str = ""
    labels: dict[str, str] = {}
    managed_fields: list[_Writer] = []


class _Item(msgspec.Struct):
    metadata: _Metadata
    spec: dict[str, Any] = {}

    @property
    def account(self) -> tuple[str, str]:
        """The namespace and service account of a workload's pods."""
        return self.metadata.namespace, self.spec["template"]["spec"].get(
            "serviceAccountName", "default"
        )


class Doctor:
    def __init__(self, client: Client, silence: float) -> None:
        self._client, self._silence = client, timedelta(seconds=silence)
        self._now = client.time()

    def checkup(self) -> Checkup:
        resources = self._asking("resources", self._resources)
        rest = {
            "permissions": self._permissions,
            "controller": self._controller,
            "agents": self._agents,
        }
        is_installed = resources[0].message != _NOT_INSTALLED
        checks = [c for item in rest.items() if is_installed for c in self._asking(*item)]
        return Checkup([*resources, *checks, *self._asking("other tools", self._other_tools)])

    def _asking(self, topic: str, ask: Callable[[], Iterator[Check]]) -> list[Check]:
        try:
            return list(ask())
        except ApiError as error:
            if error.status != HTTPStatus.FORBIDDEN:
                raise
            why = str(error).rpartition("forbidden: ")[2]
            fix = "Ask as someone who has the ClusterRole nodeward-doctor, or run `helm test`."
            return [Check(topic, CheckStatus.UNKNOWN, f"{why}.", fix)]

    def _resources(self) -> Iterator[Check]:
        lacking = {
            kind.__name__: definitions.lacking(self._client, kind) for kind in definitions.RESOURCES
        }
        if all(fields is None for fields in lacking.values()):
            yield Check("resources", CheckStatus.FAILED, _NOT_INSTALLED, _UPGRADE)
        elif old := [name for name, fields in lacking.items() if fields != []]:
            message = f"The definition is missing or too old for {some_of(old, 4)}, so fields would be lost."
            yield Check("resources", CheckStatus.FAILED, message, _UPGRADE)
        else:
            yield Check(
                "resources", CheckStatus.OK, "Their definitions have every field of this release."
            )

    @functools.cached_property
    def _workloads(self) -> list[_Item]:
        def decode(page: list[msgspec.Raw]) -> list[_Item]:
            return [msgspec.json.decode(raw, type=_Item) for raw in page]

        paths = "/apis/apps/v1/daemonsets", "/apis/apps/v1/deployments"
        return [item for path in paths for item in list_at(self._client, path, decode)[0]]

    @functools.cached_property
    def _status(self) -> FleetStatus | None:
        return KubernetesRepairClient(self._client).overview().status

    def _permissions(self) -> Iterator[Check]:
        ours = {item.metadata.name: item for item in self._workloads}
        if not (
            (agent := ours.get("nodeward-agent"))
            and (controller := ours.get("nodeward-controller"))
        ):
            message = "There is no DaemonSet nodeward-agent with a Deployment nodeward-controller."
            yield Check("permissions", CheckStatus.UNKNOWN, message, _UPGRADE)
            return
        status = self._status or FleetStatus()
        needs = {
            "agent": (agent, permissions.of_agent()),
            "controller": (
                controller,
                permissions.of_controller(controller.metadata.namespace, status),
            ),
        }
        lacks = [
            f"The {part} may not {some_of([*map(str, denied)], 6, 'or')}."
            for part, (workload, needed) in needs.items()
            if (denied := permissions.denied(self._client, *workload.account, needed))
        ]
        if lacks:
            fix = "Upgrade the chart, and switch steps on by its value `enable`, not by a flag."
            yield Check("permissions", CheckStatus.FAILED, " ".join(lacks), fix)
        else:
            yield Check(
                "permissions",
                CheckStatus.OK,
                "Agent and controller may do all that is switched on.",
            )

    def _controller(self) -> Iterator[Check]:
        fix = "See `kubectl logs deployment/nodeward-controller`, in the chart's namespace."
        yield checkup.of_controller(self._status, self._now, fix)

    def _agents(self) -> Iterator[Check]:
        nodes = cast(list[Node], list_all(self._client, Node))
        claimable = gpu_slices(self._slices())
        reports = dict(list_at(self._client, NodeHealth.path(), _reports)[0])
        without, silent, problems = [], [], {}
        for node in nodes:
            labels, report = node.metadata.labels, reports.get(node.name)
            is_labelled = any(labels.get(key, "false") != "false" for key in GPU_LABELS)
            if labels.get(OPT_OUT, "").lower() == "false":
                continue
            if report is None:
                if node.gpus or is_labelled or node.name in claimable:
                    without.append(node.name)
                continue
            health, written_at = report
            if self._now - written_at > self._silence:
                silent.append(node.name)
                continue
            problems[node.name] = checkup.problems_in(health, self._status)
            if health.heard_at:
                ahead = (health.heard_at - written_at).total_seconds()
                problems[node.name][SetupTopic.CLOCK] = clock_problem(ahead, "the API server's")
        pods = "`kubectl get pods -o wide`, in the chart's namespace"
        lacking = {
            "no agent": (without, f"Add a label of theirs to agent.gpuLabels, and see {pods}."),
            "a silent agent": (silent, f"See whether they are up, and {pods}."),
        }
        yield from checkup.of_coverage(len(problems), lacking)
        yield from checkup.of_nodes(problems, _FIXES)

    def _slices(self) -> list[ResourceSlice]:
        try:
            return cast(list[ResourceSlice], list_all(self._client, ResourceSlice))
        except ApiError as error:
            if error.status == HTTPStatus.NOT_FOUND:
                return []
            raise

    def _other_tools(self) -> Iterator[Check]:
        metadata = (item.metadata for item in self._workloads)
        return other_tools.checks_of(
            word for m in metadata for word in (m.name, *m.labels.values())
        )


def _reports(page: list[msgspec.Raw]) -> list[tuple[str, tuple[protocol.NodeHealth, datetime]]]:
    """Read each agent's last word, with the time at which the API server took it."""
    found = []
    for raw in page:
        with contextlib.suppress(msgspec.ValidationError):  # it counts as no word
            metadata = msgspec.json.decode(raw, type=_Item).metadata
            times = [
                w.time for w in metadata.managed_fields if w.subresource == "status" and w.time
            ]
            if times and (said := node_health.decode(raw).status):
                found.append((metadata.name, (said, max(times))))
    return found
