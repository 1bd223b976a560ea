import json

import msgspec
import pytest

from nodeward.kube.cluster import Cluster
from nodeward.kube.decoding import decode_file
from nodeward.scheduler import cycle, whatif
from nodeward.scheduler.admission import AdmissionChain
from nodeward.scheduler.state import State
from tests.scheduler.recorded import PROFILES, recorded_cases


def with_owners(case):
    for item in case["cluster"]["items"]:
        if item["kind"] == "Pod":
            item["metadata"]["ownerReferences"] = [
                {"kind": "ReplicaSet", "name": "x", "controller": True}
            ]
    return [
        [f.item for f in decode_file("case", json.dumps(case[k]).encode())]
        for k in ("cluster", "pod")
    ]


def decision(pod, state):
    made = cycle.decide(pod, state)
    totals = None if made.totals is None else made.totals.tolist()
    return made.message, made.node, totals, [victim.pod.key for victim in made.victims]


@pytest.mark.parametrize(
    "case",
    [c for c in recorded_cases() if "rejected" not in c["expect"]][::9],
    ids=lambda c: c["name"],
)
def test_a_trial_leaves_no_trace(case):
    """So each case of `--each` is what asking for it alone gives, and later answers are unchanged."""
    objects, (pod,) = with_owners(case)
    state = State(cluster := Cluster(objects), PROFILES)
    pod = AdmissionChain(cluster).admit(pod)
    before = decision(pod, State(cluster, PROFILES))
    for each in whatif.each_loss(state, whatif.Scenario(), "node").cases:
        alone = whatif.what_if(State(cluster, PROFILES), whatif.Scenario(lose=[each.name]))
        assert msgspec.structs.astuple(each)[:8] == msgspec.structs.astuple(alone)[:8]
    assert decision(pod, state) == before
