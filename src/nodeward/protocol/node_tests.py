"""A test that makes a node compute something before it returns."""

from nodeward.protocol.stored import OpenEnum, Stored

SITE_CHECK = "the site's check"
MEDIUM, LONG = 2, 3
"""DCGM's levels: memory and PCIe in a few minutes; and those with stress, in up to half an hour."""
_SKIPS = 77
_GAVE_NO_ANSWER = (125, 126, 127, 128, 137, 143)
"""The job says so, it could not be started, or it was killed."""


class NodeTestResult(OpenEnum):
    PASSED = "passed"
    FAILED = "failed"
    BROKE = "broke"
    """It crashed, hung or never started, which is no word on the node."""
    SKIPPED = "skipped"
    """It cannot run on this node as that is set up."""

    @classmethod
    def of_job(cls, status: int) -> "NodeTestResult":
        """Read the exit status of the site's job."""
        if status == _SKIPS:
            return cls.SKIPPED
        return cls.BROKE if status in _GAVE_NO_ANSWER else cls.FAILED if status else cls.PASSED


class NodeTest(Stored, frozen=True):
    name: str
    result: NodeTestResult
    detail: str = ""

    @property
    def story(self) -> str:
        verbs = {
            NodeTestResult.BROKE: "did not run to its end",
            NodeTestResult.SKIPPED: "cannot run",
        }
        told = f"{self.name} {verbs.get(self.result, self.result)}"
        return f"{told}: {self.detail.rstrip('.')}" if self.detail else told
