"""Runs the site's Job on a cordoned node, and reads what it says of that node."""

import copy
from http import HTTPStatus
from typing import Any, cast

import msgspec

from nodeward import files
from nodeward.errors import InputError
from nodeward.kube.pods import Pod
from nodeward.kube.quantity import is_gpu
from nodeward.kube.workloads.builtin import Job
from nodeward.kube.yaml_reader import read_yaml
from nodeward.kubeapi.client import ApiError, Client
from nodeward.kubeapi.resources import CORDON
from nodeward.live.kubernetes.cache import ClusterCache
from nodeward.protocol.node_tests import NodeTest, NodeTestResult
from nodeward.repair.flow import NodeTestJob, RepairState
from nodeward.repair.flow.testing import level_for

Manifest = dict[str, Any]
ALL = "all"
"""In place of a number of GPUs, for a fleet whose nodes differ."""
_ONCE = {
    "completions": 1,
    "parallelism": 1,
    "backoffLimit": 0,
    "suspend": False,
    "ttlSecondsAfterFinished": 7 * 86400,
}
"""It stays for a week after its end, so that its result and its logs can be read."""
_JOBS_UID = "batch.kubernetes.io/controller-uid"


class _Resources(msgspec.Struct):
    requests: dict[str, Any] | None = None
    limits: dict[str, Any] | None = None


class _Container(msgspec.Struct):
    env: list[Manifest] = []
    resources: _Resources = msgspec.field(default_factory=_Resources)


class _PodSpec(msgspec.Struct):
    containers: list[_Container]


class _Template(msgspec.Struct):
    spec: _PodSpec


class _Spec(msgspec.Struct):
    template: _Template


class _Metadata(msgspec.Struct):
    namespace: str
    annotations: dict[str, str] | None = None


class _Job(msgspec.Struct):
    """What a manifest must have for `for_node`."""

    kind: str
    metadata: _Metadata
    spec: _Spec


def read_manifest(path: str) -> Manifest:
    documents = read_yaml(path, files.read_text(path))
    try:
        if len(documents) != 1 or msgspec.convert(documents[0].value, _Job).kind != "Job":
            raise InputError(path, "it must hold one Job, and nothing else")
    except msgspec.ValidationError as error:
        raise InputError(path, f"it is no Job with a namespace and containers: {error}") from None
    return cast(Manifest, documents[0].value)


def for_node(manifest: Manifest, state: RepairState, gpus: dict[str, int]) -> Manifest:
    """Make the site's Job run once, on this node and in spite of its cordon."""
    job = copy.deepcopy(manifest)
    metadata, pod = job["metadata"], job["spec"]["template"]["spec"]
    metadata.pop("generateName", None)
    metadata["name"] = state.test_job
    metadata["annotations"] = (metadata.get("annotations") or {}) | {CORDON: state.id}
    job["spec"] |= _ONCE
    # The scheduler places it, unlike with nodeName, so that resource claims are allocated.
    only_here = {
        "matchFields": [{"key": "metadata.name", "operator": "In", "values": [state.node]}]
    }
    required = {
        "requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [only_here]}
    }
    pod |= {
        "restartPolicy": "Never",
        "affinity": {"nodeAffinity": required},
        "tolerations": [{"operator": "Exists"}],
    }
    told = {"NODEWARD_NODE": state.node, "NODEWARD_TEST_LEVEL": str(level_for(state))}
    for container in pod["containers"]:
        variables = [{"name": name, "value": value} for name, value in told.items()]
        container["env"] = [*variables, *container.get("env", ())]
        for part in ("requests", "limits"):
            amounts = container.get("resources", {}).get(part) or {}
            # A node without that resource leaves the pod Pending, so that it cannot pass.
            amounts |= {n: gpus.get(n, 1) for n, v in amounts.items() if is_gpu(n) and v == ALL}
    return job


class NodeTestJobs:
    def __init__(self, client: Client, cache: ClusterCache, manifest: Manifest) -> None:
        self._client, self._cache, self._manifest = client, cache, manifest
        self.namespace: str = manifest["metadata"]["namespace"]
        self._path = f"/apis/batch/v1/namespaces/{self.namespace}/jobs"

    def _job(self, state: RepairState) -> Job | None:
        key = f"{self.namespace}/{state.test_job}"
        return cast(Job | None, self._cache.others[Job].items.get(key))

    def start(self, state: RepairState) -> None:
        if self._job(state) is None and (known := self._cache.nodes.items.get(state.node)):
            try:
                job = for_node(self._manifest, state, known.node.gpus)
                self._cache.others[Job].accept(self._client.send("POST", self._path, job))
            except ApiError as error:
                if error.status != HTTPStatus.CONFLICT:
                    raise

    def end(self, state: RepairState) -> None:
        try:
            path = f"{self._path}/{state.test_job}"
            self._client.send("DELETE", path, {"propagationPolicy": "Background"})
        except ApiError as error:
            if error.status != HTTPStatus.NOT_FOUND:
                raise

    def view(self, state: RepairState) -> NodeTestJob | None:
        if not state.test_job or (job := self._job(state)) is None:
            return None
        pods = [
            pod
            for pod in self._cache.pods_on(state.node)
            if pod.metadata.labels.get(_JOBS_UID) == job.metadata.uid
        ]
        ends = {c.type: c for c in job.status.conditions if c.status == "True"}
        name = f"Job {job.key}"
        if "Complete" in ends:
            return NodeTestJob(NodeTest(name, NodeTestResult.PASSED), is_active=False)
        if "Failed" in ends:
            if ends["Failed"].reason == "BackoffLimitExceeded" and not all(
                p.finished for p in pods
            ):
                return NodeTestJob(None)  # the pods' watch lags
            outcome = _failure(name, pods, ends["Failed"].reason)
            return NodeTestJob(outcome, is_active=False)
        if not pods:
            return NodeTestJob(None, f"{name} has no pod on the node; see `kubectl describe`.")
        is_pending = all(pod.status.phase == "Pending" for pod in pods)
        return NodeTestJob(None, f"Pod {pods[0].key} is Pending." if is_pending else "")


def _failure(name: str, pods: list[Pod], reason: str) -> NodeTest:
    """Tell a test that has run and failed from one that was stopped, or never ran."""
    for pod in pods if reason != "DeadlineExceeded" else ():
        is_disrupted = any(each.type == "DisruptionTarget" for each in pod.status.conditions)
        if is_disrupted or pod.status.reason:
            why = pod.status.reason or "evicted or preempted"
            return NodeTest(name, NodeTestResult.BROKE, f"its pod was stopped ({why})")
        for container in pod.status.container_statuses:
            if (end := container.state.terminated) and end.exit_code:
                has_exited = end.reason == "Error"
                result = (
                    NodeTestResult.of_job(end.exit_code) if has_exited else NodeTestResult.BROKE
                )
                why = "" if has_exited else f" ({end.reason})"
                return NodeTest(name, result, f"{pod.key} ended with status {end.exit_code}{why}")
    return NodeTest(name, NodeTestResult.BROKE, f"it ended as {reason}, with no word from its test")
