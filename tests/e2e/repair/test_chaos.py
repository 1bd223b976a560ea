"""A short run of `make chaos`, on a control plane of its own, as it may kill the API server."""

import contextlib

from tests.e2e.repair import rig
from tests.e2e.repair.chaos import Chaos


def test_the_invariants_hold_while_everything_fails():
    with rig.testbed() as bed, contextlib.closing(rig.Fleet(bed)) as fleet:
        (chaos := Chaos(fleet, seed=7)).run(repairs=15)
        assert chaos.referee.breaches == [], fleet.logs()
    assert chaos.referee.repaired >= 15
    assert chaos.referee.tally["agents killed"] > 0
