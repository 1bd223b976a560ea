"""What the API server does to a new pod before the scheduler sees it."""

from nodeward.scheduler.admission.chain import AdmissionChain
from nodeward.scheduler.admission.refusal import RejectedError

__all__ = ["AdmissionChain", "RejectedError"]
