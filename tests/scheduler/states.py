"""States for the tests that call the scheduler directly."""

import json

from nodeward.kube.cluster import Cluster
from nodeward.kube.decoding import decode_file
from nodeward.scheduler.profile import DEFAULT_PROFILES
from nodeward.scheduler.state import State


def state_of(*objects, profiles=DEFAULT_PROFILES):
    found = decode_file("test", json.dumps(objects).encode())
    return State(Cluster(each.item for each in found), profiles)


def placement(state):
    """The node of each pod that is on one."""
    return {each.pod.name: state.nodes[each.node].name for each in state.all_residents()}
