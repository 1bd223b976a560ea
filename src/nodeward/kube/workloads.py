"""The built-in objects that make pods, and the autoscaler that sets how many."""

import math
from typing import Annotated

from msgspec import Meta

from nodeward.kube.meta import (
    ApiResource,
    LabelSelector,
    Object,
    Part,
    Selector,
    StatusCondition,
    equalities,
    selector_of,
)
from nodeward.kube.objects import CountOrShare
from nodeward.kube.pods import PodTemplate
from nodeward.kube.storage import ClaimTemplate

Count = Annotated[int, Meta(ge=0)]


class RollingUpdate(Part, frozen=True):
    max_surge: CountOrShare = "25%"
    max_unavailable: CountOrShare = "25%"


class DeploymentStrategy(Part, frozen=True):
    type: str = "RollingUpdate"
    rolling_update: RollingUpdate = RollingUpdate()


class ReplicatedSpec(Part, frozen=True):
    replicas: Count = 1
    selector: LabelSelector | None = None
    template: PodTemplate = PodTemplate()
    strategy: DeploymentStrategy = DeploymentStrategy()
    volume_claim_templates: tuple[ClaimTemplate, ...] = ()


class _Replicated(Object, frozen=True):
    spec: ReplicatedSpec = ReplicatedSpec()

    @property
    def template(self) -> PodTemplate:
        return self.spec.template

    @property
    def replicas(self) -> int:
        return self.spec.replicas

    @property
    def selector(self) -> Selector:
        return selector_of(self.spec.selector)


class Deployment(_Replicated, frozen=True):
    api = ApiResource("deployments", ("apps/v1",))


class ReplicaSet(_Replicated, frozen=True):
    api = ApiResource("replicasets", ("apps/v1",))


class StatefulSet(_Replicated, frozen=True):
    api = ApiResource("statefulsets", ("apps/v1",))


class DaemonSet(_Replicated, frozen=True):
    api = ApiResource("daemonsets", ("apps/v1",))


class ControllerSpec(Part, frozen=True):
    replicas: Count = 1
    selector: dict[str, str] = {}
    template: PodTemplate = PodTemplate()


class ReplicationController(Object, frozen=True):
    api = ApiResource("replicationcontrollers")
    spec: ControllerSpec = ControllerSpec()

    @property
    def template(self) -> PodTemplate:
        return self.spec.template

    @property
    def replicas(self) -> int:
        return self.spec.replicas

    @property
    def selector(self) -> Selector:
        return Selector(equalities(self.spec.selector or self.template.metadata.labels))


class FailureRule(Part, frozen=True):
    action: str = ""
    on_pod_conditions: tuple[StatusCondition, ...] = ()


class FailurePolicy(Part, frozen=True):
    rules: tuple[FailureRule, ...] = ()


class JobSpec(Part, frozen=True):
    parallelism: Count = 1
    completions: Count | None = None
    completion_mode: str = "NonIndexed"
    backoff_limit: int | None = None
    pod_failure_policy: FailurePolicy | None = None
    pod_replacement_policy: str = ""
    template: PodTemplate = PodTemplate()

    @property
    def retries(self) -> float:
        """How many of its pods can be evicted, or fail, before the Job does."""
        for rule in self.pod_failure_policy.rules if self.pod_failure_policy else ():
            if any(condition.type == "DisruptionTarget" for condition in rule.on_pod_conditions):
                if rule.action == "Count":
                    break
                return math.inf if rule.action == "Ignore" else 0
        return 6 if self.backoff_limit is None else self.backoff_limit

    @property
    def pods_at_once(self) -> int:
        if self.completions is None:
            return self.parallelism
        return min(self.parallelism, self.completions)


class JobStatus(Part, frozen=True):
    failed: int = 0


class Job(Object, frozen=True):
    api = ApiResource("jobs", ("batch/v1",))
    spec: JobSpec = JobSpec()
    status: JobStatus = JobStatus()

    @property
    def template(self) -> PodTemplate:
        return self.spec.template

    @property
    def replicas(self) -> int:
        return self.spec.pods_at_once


class JobTemplate(Part, frozen=True):
    spec: JobSpec = JobSpec()


class CronJobSpec(Part, frozen=True):
    job_template: JobTemplate = JobTemplate()


class CronJob(Object, frozen=True):
    api = ApiResource("cronjobs", ("batch/v1", "batch/v1beta1"))
    spec: CronJobSpec = CronJobSpec()

    @property
    def template(self) -> PodTemplate:
        return self.spec.job_template.spec.template

    @property
    def replicas(self) -> int:
        return self.spec.job_template.spec.pods_at_once


Workload = Deployment | ReplicaSet | StatefulSet | DaemonSet | ReplicationController | Job | CronJob


class ScaleTarget(Part, frozen=True):
    kind: str = ""
    name: str = ""


class ScaledResource(Part, frozen=True):
    name: str = ""
    container: str = ""


class Metric(Part, frozen=True):
    resource: ScaledResource | None = None
    container_resource: ScaledResource | None = None


class AutoscalerSpec(Part, frozen=True):
    scale_target_ref: ScaleTarget = ScaleTarget()
    min_replicas: Count = 1
    metrics: tuple[Metric, ...] = ()


class HorizontalPodAutoscaler(Object, frozen=True):
    api = ApiResource("horizontalpodautoscalers", ("autoscaling/v2", "autoscaling/v2beta2"))
    spec: AutoscalerSpec = AutoscalerSpec()

    @property
    def target(self) -> str:
        target = self.spec.scale_target_ref
        return f"{target.kind}/{self.namespace}/{target.name}"

    def scales_on(self, resource: str, container: str) -> bool:
        """Say whether it watches this resource. With no metric, as in version 1, it watches CPU."""
        metrics = self.spec.metrics or [Metric(ScaledResource("cpu"))]
        watched = [metric.resource or metric.container_resource for metric in metrics]
        return any(w and w.name == resource and w.container in ("", container) for w in watched)
