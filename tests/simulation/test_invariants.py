import pytest

from nodeward.live.controller import reconciler
from nodeward.repair.flow import budget, context, remediate, verification
from nodeward.repair.flow.causes.base import Cause
from nodeward.repair.flow.causes.fault import FaultCause
from nodeward.repair.flow.context import Effect
from nodeward.repair.flow.observation import Blockers
from nodeward.repair.flow.step import _PHASES
from tests.simulation.chaos import one_fleet


@pytest.mark.parametrize("seed", range(3))
def test_they_hold_amid_crashes_partitions_and_failed_repairs(seed):
    counts, violations = one_fleet(seed, days=4)
    assert violations == []
    assert min(counts[what] for what in ("repairs", "crashes", "partitions", "evictions")) > 0


def sees_no_work(patch):
    for module in (context, reconciler):
        patch.setattr(module, "in_the_way", lambda repair, node: [])


def has_no_caps(patch):
    patch.setattr(budget.RepairBudget, "blockers", lambda self, state: Blockers())


def trusts_any_repair(patch):
    patch.setattr(Cause, "verification_failure", lambda *_: None)
    for module in (remediate, verification):
        patch.setattr(module, "fail", lambda step, reason: remediate.verify(step))
    patch.setitem(
        _PHASES,
        remediate.Phase.RETURNING,
        lambda step: Effect.UNCORDON if step.node.marked else step.go(remediate.Phase.DONE, ""),
    )


def never_escalates(patch):
    def try_again(self, repair):
        repair.set_attempts({})
        return True

    patch.setattr(FaultCause, "escalate", try_again)


@pytest.mark.parametrize(
    ("plant", "caught"),
    [
        (sees_no_work, "under work"),
        (has_no_caps, "than the cap allows"),
        (trusts_any_repair, "the return of a broken node"),
        (never_escalates, "twice in one boot"),
    ],
)
def test_a_planted_bug_is_caught(monkeypatch, plant, caught):
    plant(monkeypatch)
    assert any(caught in text for seed in range(4) for text in one_fleet(seed, days=2)[1])
