"""A test that makes a node compute something before it returns."""

from nodeward.protocol.stored import OpenEnum, Stored

SITE_CHECK = "the site's check"
MEDIUM, LONG = 2, 3
"""DCGM's levels: memory and PCIe in a few minutes; and those with stress, in up to half an hour."""


class NodeTestResult(OpenEnum):
    PASSED = "passed"
    FAILED = "failed"
    BROKE = "broke"
    """It crashed, hung or never started, which is no word on the node."""
    SKIPPED = "skipped"
    """It cannot run on this node as that is set up."""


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
