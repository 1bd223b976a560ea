"""What the API server does to a new pod before the scheduler sees it."""

from msgspec.structs import replace

from nodeward.kube.cluster import Cluster
from nodeward.kube.objects import LimitRange
from nodeward.kube.pods import Pod, PodStatus
from nodeward.scheduler.admission import classes, defaults, limit_ranger, validation
from nodeward.scheduler.admission.resource_quota import Quotas
from nodeward.scheduler.admission.validation import RejectedError

__all__ = ["AdmissionChain", "RejectedError"]


class AdmissionChain:
    """Defaulting, the admission plugins and validation, in the API server's order."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self.quotas = Quotas(cluster)

    def defaulted(self, pod: Pod) -> Pod:
        """Give a pod the requests and limits that it would get. This never refuses."""
        spec = defaults.with_default_requests(pod.spec)
        spec = limit_ranger.with_range_defaults(spec, self._ranges(pod))
        return replace(pod, spec=spec, status=PodStatus())

    def checked(self, pod: Pod) -> Pod:
        """The pod as it would be stored, if no quota stood in the way. Raises `RejectedError`."""
        pod = self.defaulted(pod)
        spec = classes.with_priority(pod.spec, self._cluster)
        spec = classes.with_runtime_class(defaults.with_default_tolerations(spec), self._cluster)
        self.validate(pod := replace(pod, spec=spec))
        return pod

    def validate(self, pod: Pod) -> None:
        """Validate a pod that has its defaults. Raises `RejectedError`."""
        validation.validate(pod.spec)
        limit_ranger.check_ranges(pod.spec, self._ranges(pod))

    def admit(self, pod: Pod) -> Pod:
        self.quotas.charge(pod := self.checked(pod))
        return pod

    def _ranges(self, pod: Pod) -> list[LimitRange]:
        return self._cluster.within(LimitRange, pod.namespace)
