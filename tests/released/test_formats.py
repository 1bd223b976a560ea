"""All that the released version stored opens whole: no field or value is lost on the way back out."""

import contextlib
import json
import shutil
import sqlite3
from collections import Counter
from pathlib import Path

import jsonschema
import polars as pl
import pytest
import yaml

from tests.released import reopening
from tests.released.comparison import losses
from tests.released.versions import RELEASED, ROOT

FILES = Path(__file__).with_name(RELEASED)
WORDING = {"reasons", "text", "next_steps", "warnings"}
"""The fields of a result that are for people, and may change."""


def stored(name):
    return json.loads((FILES / name).read_text())


def answer(name):
    """What the released version printed, less its wording."""

    def facts(fields):
        return {key: value for key, value in fields.items() if key not in WORDING}

    return json.loads((FILES / "answers" / f"{name}.json").read_text(), object_hook=facts)


@pytest.fixture(autouse=True)
def _copies(tmp_path):
    """The command line runs in this folder, and no test may write to the originals."""
    shutil.copytree(FILES, tmp_path, dirs_exist_ok=True)


def test_a_loss_is_found_at_any_depth_and_an_addition_is_none():
    old = {"a": [{"b": 1, "c": None}], "d": [1, 2]}
    assert losses(old, {"a": [{"b": 1, "c": None, "new": 2}], "d": [1, 2], "e": 3}) == []
    assert losses(old, {"a": [{"b": 2}], "d": [1]}) == [
        ".a[0].b was 1, and is 2",
        ".a[0].c is gone",
        ".d was [1, 2], and is [1]",
    ]


# Event files


def test_an_event_file_is_saved_again_with_every_row(nodeward):
    assert nodeward("scan", "events.parquet", "--save", "again.parquet").status == 1
    old, new = pl.read_parquet("events.parquet"), pl.read_parquet("again.parquet")
    assert Counter(new.select(old.columns).rows()) == Counter(old.rows())


def test_an_event_file_gives_the_released_scan(nodeward):
    result = nodeward("scan", "events.parquet", "--events", "-o", "json").json
    assert losses(answer("scan"), result) == []
    assert [(kill["host"], kill["process"]) for kill in result["oom_kills"]] == [
        ("gpu-2", "trainer")
    ]


# The policy and the configuration


def test_a_policy_gives_the_released_verdicts(nodeward):
    result = nodeward("scan", "events.parquet", "--policy", "policy.toml", "-o", "json").json
    assert losses(answer("scan-with-policy"), result) == []
    needs = {(gpu["host"], gpu["pci"]): (gpu["action"], gpu["urgency"]) for gpu in result["gpus"]}
    assert needs["gpu-4", "0000:3b:00"] == ("reset_gpu", "when_idle")  # by [xid]
    assert needs["gpu-1", "0000:87:00"] == ("inspect", "when_idle")  # by [thresholds]


def test_a_configuration_sets_every_flag_that_it_did(nodeward):
    def by_flag(result):
        return {f"{row['command']} {row['flag']}": row for row in result["defaults"]}

    settings = by_flag(nodeward("config", "--config", "config.toml", "-o", "json").json)
    assert losses(by_flag(answer("config")), settings) == []
    assert settings["controller --enable"]["value"] == ["cordon", "drain", "repair"]


# Snapshots


def test_a_kubernetes_snapshot_is_saved_again_whole(nodeward):
    def by_name(snapshot):
        def name(item):
            return item["kind"], item["metadata"].get("namespace"), item["metadata"]["name"]

        return snapshot | {"items": {name(item): item for item in snapshot["items"]}}

    again = by_name(nodeward("snapshot", "--cluster", "kubernetes-snapshot.json").json)
    assert losses(by_name(stored("kubernetes-snapshot.json")), again) == []
    assert len(again["items"]) == 73


def test_a_kubernetes_snapshot_gives_the_released_nodes(nodeward):
    result = nodeward("nodes", "--cluster", "kubernetes-snapshot.json", "-o", "json").json
    assert losses(answer("nodes"), result) == []


def test_a_slurm_snapshot_is_saved_again_whole():
    again = reopening.slurm_snapshot((FILES / "slurm-snapshot.json").read_bytes())
    assert losses(stored("slurm-snapshot.json"), json.loads(again)) == []


def test_a_slurm_snapshot_gives_its_nodes_jobs_and_outages_to_the_report(nodeward):
    flags = [f"--{part}=slurm-snapshot.json" for part in ("inventory", "jobs", "outages")]
    report = nodeward("report", *flags, "-o", "json").json
    assert [(row["model"], row["gpus"]) for row in report["fleet"]] == [("a100", 24)]
    assert report["jobs"]["states"] == {"COMPLETED": 1, "FAILED": 1, "RUNNING": 1}
    assert (report["availability"]["outages"], report["availability"]["open"]) == (5, 3)


# The custom resources

RESOURCES = [
    item
    for plural in ("nodehealths", "noderepairs", "repairfleets")
    for item in stored(f"{plural}.json")
]
each_resource = pytest.mark.parametrize(
    "resource", RESOURCES, ids=lambda item: f"{item['kind']}/{item['metadata']['name']}"
)


def content(resource):
    return {part: resource[part] for part in ("spec", "status") if part in resource}


@each_resource
def test_a_resource_opens_whole(resource):
    assert losses(content(resource), reopening.resource(resource)) == []


@pytest.fixture(scope="module")
def schemas():
    """By kind: the schema of version 1 in the chart's CRD."""
    crds = yaml.safe_load_all((ROOT / "deploy/chart/templates/crds.yaml").read_text())
    return {
        crd["spec"]["names"]["kind"]: version["schema"]["openAPIV3Schema"]
        for crd in crds
        for version in crd["spec"]["versions"]
        if version["name"] == "v1"
    }


def pruned(value, schema):
    """As the API server stores it: without the fields that the schema does not name."""
    if isinstance(value, list):
        return [pruned(item, schema["items"]) for item in value]
    if isinstance(value, dict) and "properties" in schema:
        known = schema["properties"]
        return {key: pruned(item, known[key]) for key, item in value.items() if key in known}
    return value


@each_resource
def test_the_charts_crd_accepts_a_resource_and_prunes_nothing(schemas, resource):
    schema = schemas[resource["kind"]]
    jsonschema.validate(content(resource), schema)
    assert losses(content(resource), pruned(content(resource), schema)) == []


def test_an_escalation_keeps_its_attempts_and_its_request():
    repair, health = (
        next(
            reopening.resource(r) for r in stored(name) if r["metadata"]["name"] == "gpu-escalated"
        )
        for name in ("noderepairs.json", "nodehealths.json")
    )
    state, order = repair["status"]["repair"], health["spec"]["order"]
    assert (state["phase"], state["resets"], state["reboots"]) == ("rebooting", 1, 1)
    assert state["failure"].startswith("The reset failed")
    assert (state["order"], order["task"]) == (order, "reboot_node")
    assert health["status"]["receipt"] == {"order": order["id"], "result": "running"}


# The agent's state


def reopened_state(name, folder):
    shutil.copy(FILES / f"agent-{name}.json", folder / "agent.json")
    reopening.agent_state(folder)
    return json.loads((folder / "agent.json").read_text())


@pytest.mark.parametrize("name", ["history", "hung", "rare", "rebooting", "resetting"])
def test_an_agents_state_opens_whole(tmp_path, name):
    assert losses(stored(f"agent-{name}.json"), reopened_state(name, tmp_path)) == []


def test_an_agent_that_was_resetting_still_knows_what_to_restore(tmp_path):
    state = reopened_state("resetting", tmp_path)
    assert (state["task"], state["receipt"]["result"]) == ("reset_gpu", "running")
    assert state["undo"]["gpus"] == ["0000:10:00", "0000:11:00"]
    assert state["undo"]["persistent"] == [state["slots"]["0000:10:00"]["uuid"]]
    assert [(trace["code"], trace["count"]) for trace in state["traces"]] == [(119, 5)]


# Slurm's journal and fields


def tables_of(path):
    with contextlib.closing(sqlite3.connect(path)) as journal:
        names = journal.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall()
        return {
            name: {key: json.loads(text) for key, text in journal.execute(f"SELECT * FROM {name}")}
            for (name,) in names
        }


def test_a_journal_opens_whole(tmp_path):
    old = tables_of(tmp_path / "journal.db")
    identity = reopening.journal(tmp_path / "journal.db", tmp_path / "again.db")
    assert identity == old["fleet"].pop("identity")
    assert losses(old, tables_of(tmp_path / "again.db")) == []


def test_a_journal_gives_the_released_repairs_and_outages(nodeward):
    listed = nodeward("repairs", "list", "--finished", "--journal=journal.db", "-o", "json").json
    exported = nodeward("repairs", "export", "--journal=journal.db", "-o", "json").json
    assert losses(answer("repairs-list"), listed) == []
    assert losses(answer("repairs-export"), exported) == []
    open_ones = {repair["id"]: repair["phase"] for repair in listed["repairs"] if repair["open"]}
    assert open_ones == {"gpua001-2": "rebooting", "gpua002-1": "resetting", "gpua003-1": "waiting"}


def parts_of(field):
    """The site's text before nodeward's message, the message, and the text after it."""
    before, key, rest = field.partition('"nodeward":')
    assert key, f"there is no message in {field!r}"
    message, end = json.JSONDecoder().raw_decode(rest)
    return [before, message, rest[end:]]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        pytest.param(name, fields[name], id=f"{node} {name}")
        for node, fields in stored("slurm-fields.json").items()
        for name in ("Extra", "Comment")
        if name in fields
    ],
)
def test_a_message_in_a_nodes_field_opens_whole_beside_the_sites_text(name, text):
    assert losses(parts_of(text), parts_of(reopening.slurm_field(name, text))) == []


def test_a_drains_reason_still_names_its_repair():
    assert reopening.repairs_named_in_reasons((FILES / "slurm-snapshot.json").read_bytes()) == {
        "gpua001": "gpua001-2",  # to which Slurm has added " : reboot issued"
        "gpua002": "gpua002-1",
        "gpua003": "gpua003-1",
        "gpua004": None,
        "gpua005": None,
        "gpua006": "once",
    }
