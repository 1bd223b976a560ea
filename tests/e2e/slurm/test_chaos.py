from tests.e2e.slurm import chaos


def test_a_short_run_keeps_every_invariant():
    tally = chaos.run(repairs=10, seed=1)
    assert tally["repaired repairs"] >= 5
    assert min(tally["controllers killed"], tally["agents killed"]) >= 1
