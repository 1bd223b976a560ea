"""What an earlier release stored still opens whole, and the CRDs keep every field of it."""

import json
import shutil
from pathlib import Path

import msgspec
import pytest

from deploy import make_crds
from nodeward.kubeapi.node_health import NodeHealth
from nodeward.kubeapi.repairs import NodeRepair, RepairFleet
from nodeward.live.agent.state_file import StateFile, encode

HERE = Path(__file__).parent


def within(stored, read):
    """A later release may add to it, and no more."""
    if isinstance(stored, dict):
        return all(key in read and within(value, read[key]) for key, value in stored.items())
    if isinstance(stored, list):
        return len(stored) == len(read) and all(map(within, stored, read))
    return stored == read


@pytest.mark.parametrize("kind", [NodeHealth, NodeRepair, RepairFleet])
def test_resources_of_version_1_open_whole(kind):
    stored = json.loads((HERE / "resources-v1.json").read_text())[kind.__name__]
    read = msgspec.json.decode(json.dumps(stored), type=kind)
    assert within(stored, json.loads(msgspec.json.encode(read)))


def test_an_agents_state_of_version_1_opens_whole(tmp_path):
    shutil.copy(HERE / "agent-v1.json", tmp_path / "agent.json")
    file = StateFile(str(tmp_path))
    read = json.loads(encode(file.load()))
    file.close()
    assert within(json.loads((HERE / "agent-v1.json").read_text()), read)


def test_the_charts_crds_are_those_of_the_types():
    assert make_crds.PATH.read_text() == make_crds.text(), "run `python -m deploy.make_crds`"
