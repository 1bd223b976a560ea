import pytest

from nodeward.scheduler import cycle
from nodeward.scheduler.simulation import Disruption, Simulation
from tests.objects import INDEXED, node, pod
from tests.scheduler.states import placement, state_of

GANG = "Job/ml/train"


def member(number, on=None):
    return pod(f"train-{number}", on, gpus=4, owner="Job", labels=INDEXED)


def drain(state, min_members):
    simulation = Simulation(state, min_members)
    simulation.review_waiting()
    disruption = Disruption(simulation)
    disruption.drain(state.number["a"])
    return disruption.finish()


@pytest.mark.parametrize(
    ("pods", "minimum", "nodes"),
    [(2, 2, [0, 0]), (3, 3, [None, None, None]), (3, 2, [0, 0, None])],
)
def test_a_group_gets_its_minimum_or_nothing(pods, minimum, nodes):
    state = state_of(node("a"), *map(member, range(pods)))
    decisions = cycle.place_group(state.waiting, state, minimum)
    assert [decision.node for decision in decisions] == nodes
    assert len(placement(state)) == nodes.count(0)


def test_each_pod_of_a_short_group_says_why_it_waits():
    state = state_of(node("a"), *map(member, range(3)))
    short = "its group needs 3 pods placed together, and there is room for 2"
    assert [decision.reason for decision in cycle.place_group(state.waiting, state, 3)] == [
        short,
        short,
        "0/1 nodes are available: 1 Insufficient nvidia.com/gpu.",
    ]


def test_a_group_preempts_nobody():
    low = pod("web-0", "a", gpus=8, priority=-1)
    state = state_of(node("a"), low, member(0))
    cycle.place_group(state.waiting, state, 1)
    assert placement(state) == {"web-0": "a"}


@pytest.mark.parametrize(
    ("min_members", "moved", "pending"),
    [
        ({}, ["ml/train-0"], ["ml/train-1", "ml/web-0"]),
        ({GANG: 2}, ["ml/web-0"], ["ml/train-0", "ml/train-1"]),
    ],
)
def test_a_gang_that_cannot_start_leaves_its_room_to_others(min_members, moved, pending):
    pods = member(0, "a"), member(1, "a"), pod("web-0", "a", gpus=4)
    impact = drain(state_of(node("a", gpus=12), node("b", gpus=4), *pods), min_members)
    assert [each.pod for each in impact.moved] == moved
    assert [each.pod for each in impact.pending] == pending


def test_members_that_run_or_wait_count_towards_the_minimum():
    pods = member(0, "a"), member(1, "b"), member(2)
    state = state_of(node("a"), node("b", gpus=12), *pods)
    assert [each.pod for each in drain(state, {GANG: 3}).moved] == ["ml/train-0"]
    assert placement(state) == {"train-0": "b", "train-1": "b", "train-2": "b"}
