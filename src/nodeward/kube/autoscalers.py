"""What changes a workload's number of replicas."""

from typing import ClassVar

from nodeward.kube.meta import Object, Part
from nodeward.kube.workloads import Count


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
    api: ClassVar[str] = "autoscaling/v2"
    spec: AutoscalerSpec = AutoscalerSpec()

    @property
    def target(self) -> str:
        return (
            f"{self.spec.scale_target_ref.kind}/{self.namespace}/{self.spec.scale_target_ref.name}"
        )

    def scales_on(self, resource: str, container: str) -> bool:
        """With no metric, as in version 1, it scales on CPU."""
        watched = [
            m.resource or m.container_resource
            for m in self.spec.metrics or [Metric(ScaledResource("cpu"))]
        ]
        return any(w and w.name == resource and w.container in ("", container) for w in watched)
