from datetime import UTC

import pytest
from hypothesis import given
from hypothesis import strategies as st

from nodeward.errors import InputError
from nodeward.inputs.inventory import parse_slurm_inventory
from nodeward.reliability.inputs import InventoryNode
from nodeward.slurm.parse import hostlist, values
from nodeward.slurm.parse.jobs import parse_jobs
from nodeward.slurm.parse.nodes import parse_nodes
from tests.slurm.samples import sample, samples, truth


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("g1", "g1"),
        ("g[08-10,3],login", "g08 g09 g10 g3 login"),
        ("r[1-2]n[9-10]-ib", "r1n9-ib r1n10-ib r2n9-ib r2n10-ib"),
        ("None assigned", ""),
    ],
)
def test_host_lists(text, names):
    assert hostlist.expand(text) == names.split()


@pytest.mark.parametrize("text", ["g[1-", "g[3-1]", "a,,b", "g[1-2]+", "g[0-999]n[0-999]"])
def test_bad_host_lists(text):
    with pytest.raises(ValueError, match=r"list|backwards"):
        hostlist.expand(text)


@given(st.sets(st.from_regex(r"\A(a|b-|a1x)[0189]{0,3}\Z"), max_size=30))
def test_a_compressed_list_expands_to_the_same_names(names):
    assert sorted(hostlist.expand(hostlist.compress(names))) == sorted(names)


@pytest.mark.parametrize(
    ("gres", "gpus"),
    [
        ("gpu:8(S:0-1)", {"": 8}),
        ("nic:2,gpu:2080:2(S:0,2),gpu:a100:1,shard:a100:8", {"2080": 2, "a100": 1}),
        ("gpu:(null):4,gpumem:no_consume:40G", {"": 4}),
        ("(null)", {}),
    ],
)
def test_gres(gres, gpus):
    assert values.gpus_in_gres(gres) == gpus


@pytest.mark.parametrize("name", [*samples("scontrol-node*"), "sinfo.json"])
def test_every_form_of_nodes(name):
    nodes = parse_nodes(name, sample(name))
    assert [node.in_service for node in nodes] == [True, False, False, False]
    assert [node.busy for node in nodes] == [True, True, False, False]
    assert [node.reason for node in nodes[1:]] == [
        out["reason"] for out in truth(name)["outages"] if not out["end"]
    ]
    assert {(node.partitions, node.comment, node.extra) for node in nodes} == {(("gpu",), "", "")}
    machines = [InventoryNode(node, 4, "a100") for node in truth(name)["nodes"]]
    assert parse_slurm_inventory(name, sample(name)) == machines


@pytest.mark.parametrize("name", ["scontrol-node.txt", "scontrol-node-o.txt"])
def test_free_text_is_not_read_as_fields(name):
    gap, signature = b" " if "-o" in name else b"\n   ", b"[opsadmin@2026-12-25T10:03:16]"
    data = sample(name).replace(b"bad DIMM", b"State=IDLE Comment=[x]")
    data = data.replace(signature, gap.join([signature, b"Comment=Gres=gpu:9", b'Extra={"a": 1}']))
    node = parse_nodes(name, data)[2]
    assert (node.state, node.gpus) == (("IDLE", "DRAIN"), 4)
    assert node.reason == "State=IDLE Comment=[x], do not resume"
    assert (node.comment, node.extra) == ("Gres=gpu:9", '{"a": 1}')


def test_a_node_that_is_cut_off():
    with pytest.raises(InputError, match="node gpua001: the record is incomplete"):
        parse_nodes("nodes.txt", sample("scontrol-node.txt")[:300])


@pytest.mark.parametrize("name", samples("scontrol-job*"))
def test_every_form_of_jobs(name):
    real = {run["id"]: run for run in truth(name)["jobs"]}
    jobs = parse_jobs(name, sample(name), UTC)
    for job in jobs:
        run = real[job.id]
        assert (job.number, job.name, job.user, job.state, list(job.nodes)) == tuple(
            run[key] for key in ("raw_id", "name", "user", "state", "nodes")
        )
        if job.on_nodes:
            assert {node: list(held) for node, held in job.nodes.items()} == run["gpu_indices"]
            assert (job.start, job.gpus, job.requeueable) == (run["start"], run["gpus"], True)
            assert job.end - job.start in (36 * 3600, 48 * 3600)
            assert 0 < job.ran < 80
    assert {"31", "32"} <= {job.id for job in jobs}


def test_what_a_waiting_job_asks_for():
    for name in samples("scontrol-job-d*"):
        job = next(job for job in parse_jobs(name, sample(name), UTC) if job.id == "33")
        assert (job.node_count, job.gpus, job.gpus_per_node) == (4, 16, 4)


def test_other_sites_and_versions(shared):
    folder = shared / "slurm-samples/public"
    (job,) = parse_jobs("f", (folder / "scontrol-job-8-nodes.txt").read_bytes(), UTC)
    assert list(job.nodes.values()) == [tuple(range(8))] * 8
    (node,) = parse_nodes("f", (folder / "scontrol-node-25.11.json").read_bytes())
    assert (node.name, node.in_service, node.gpus) == ("compute-0", False, 0)
