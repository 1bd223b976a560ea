"""What an archive holds, from saved files and from an agent's folder."""

import csv
import json
import threading
from pathlib import Path

import pytest

import nodeward as library
from nodeward import files
from nodeward.commands import scan as scan_command
from nodeward.errors import InputError
from nodeward.health import Policy
from nodeward.live.agent import folder
from nodeward.live.agent.captures import Captures
from nodeward.live.agent.monitor import Monitor, MonitorOptions
from nodeward.live.agent.site_commands import SiteCommands
from nodeward.protocol.health import Task, TaskRequest
from nodeward.protocol.repairs import Outcome, Phase, Record
from nodeward.protocol.stored import encode
from tests.lines import BANNER, DAY, HOUR, at, card, in_turn, time, up, uuid, xid
from tests.sources.outputs import diagnostic, query, table
from tests.views.test_live_fleet import repair

NAMED = ["Serial Number : 1654922001234", "VBIOS Version : 96.00.74.00.01"]


def smi(*lines, **more):
    return query([*NAMED, *lines], **more).replace("Attached", "Driver Version : 550.90\nAttached")


def remap(failed):
    return "Remapped Rows", "    Pending : No", f"    Remapping Failure Occurred : {failed}"


def test_it_names_the_card_and_has_its_lines_its_tests_and_its_repairs(evidence, write):
    sram = "ECC Errors", "    Aggregate", "        SRAM Threshold Exceeded : No"
    write("gpu-1/kern.log", [at(0, xid(64, "All reserved rows")), at(60, BANNER)])
    write("gpu-1/smi.txt", smi(*remap("Yes"), *sram))
    write("gpu-1/diag.json", diagnostic("Pass"))
    found = evidence("gpu-1", "--repaired", "gpu-1:0000:3b:00@2026-03-01T12:30")
    names = [found.part[name] for name in ("model", "serial", "uuid", "slot", "driver", "vbios")]
    assert names == [
        *("NVIDIA H100 80GB HBM3", "1654922001234", uuid(0)),
        *("0000:3b:00.0", "550.90", "96.00.74.00.01"),
    ]
    assert found.out.startswith("gpu-1: GPU 0000:3b:00 meets one of the vendor's criteria")
    assert found.out == found.files["summary.txt"]
    assert xid(64, "All reserved rows") in found.files["kernel-lines.txt"]
    assert found.part["diagnostics"] == [{"tool": "dcgmi diag", "failures": []}]
    assert [repair["told_by"] for repair in found.ticket["repairs"]] == ["log", "operator"]
    assert "0000:3b:00" not in found.missing


@pytest.mark.parametrize(
    ("when", "state", "answer"),
    [
        (0, remap("Yes"), "met"),
        (0, remap("No"), "not_met"),
        (2 * HOUR, remap("No"), "cannot_tell"),
        (2 * HOUR, remap("Yes"), "met"),
        (0, (*remap("No"), "Fan Speed : ERR!"), "cannot_tell"),
        (0, remap("N/A"), "cannot_tell"),
    ],
)
def test_only_the_cards_own_timely_word_settles_a_criterion(evidence, write, when, state, answer):
    found = evidence(write("gpu-1.log", [at(when, xid(64))]), write("gpu-1.txt", smi(*state)))
    assert found.answers["remap_failure"] == answer
    assert found.answers["field_diagnostic"] == "cannot_tell"


@pytest.mark.parametrize(("pages", "answer"), [(57, "not_met"), (58, "met")])
def test_an_older_card_is_judged_by_its_retired_pages(evidence, write, pages, answer):
    retired = "Retired Pages", f"    Single Bit ECC : {pages}", "    Double Bit ECC : 2"
    found = evidence(write("gpu-1.txt", smi(*retired, model="Tesla V100-SXM2-32GB")))
    assert found.answers == {"retired_pages": answer, "field_diagnostic": "cannot_tell"}
    assert "The kernel log" in found.missing


@pytest.mark.parametrize(("worn", "answer"), [("True", "met"), ("N/A", "cannot_tell")])
def test_an_amd_card(evidence, write, worn, answer):
    static = {
        "gpu": 0,
        "bus": {"bdf": "0000:65:00.0"},
        "board": {"product_serial": "692251001124"},
        "driver": {"version": "6.8.5"},
        "vbios": {"version": "022.040"},
        "ras": {"bad_page_threshold_exceeded": worn},
    }
    found = evidence(write("gpu-1.json", json.dumps([static], indent=1)))
    names = [found.part[name] for name in ("serial", "driver", "vbios")]
    assert names == ["692251001124", "6.8.5", "022.040"]
    assert found.answers == {"bad_page_threshold": answer}


@pytest.mark.parametrize(
    ("text", "driver", "vbios"),
    [
        (table(("30%", "40C", "70W")), "590.48.01", None),
        (
            "pci.bus_id, driver_version, vbios_version, pstate\n0000:3B:00.0, 550.1, 96.1, P0\n",
            *("550.1", "96.1"),
        ),
        (
            '<nvidia_smi_log><driver_version>535.5</driver_version><gpu id="00000000:3B:00.0">'
            "<vbios_version>92.0</vbios_version></gpu></nvidia_smi_log>",
            *("535.5", "92.0"),
        ),
    ],
)
def test_each_form_of_nvidia_smi_gives_the_versions(evidence, write, text, driver, vbios):
    part = evidence(write("gpu-1.txt", text)).part
    assert (part["driver"], part["vbios"]) == (driver, vbios)


def test_a_card_is_not_charged_with_the_faults_of_the_one_before_it(evidence, write):
    lines = in_turn(card(1), xid(79, "old"), BANNER, card(2), xid(48, "new"), gap=HOUR)
    found = evidence(write("gpu-1.log", lines))
    assert [line["text"] for f in found.part["faults"] for line in f["lines"]] == [xid(48, "new")]


@pytest.mark.parametrize("stamp", [at, up])
def test_a_storm_is_cut_in_the_middle_unless_all_events_are_asked_for(evidence, write, stamp):
    log = write("gpu-1.log", [stamp(n, xid(48, f"n{n}")) for n in [*range(100), 1000]])
    storm, last = evidence(log).part["faults"]
    assert (storm["count"], storm["lines_left_out"], len(last["lines"])) == (100, 75, 1)
    assert storm["lines"][-1]["text"] == xid(48, "n99")
    assert len(evidence(log, "--events").part["faults"][0]["lines"]) == 100


def test_a_logs_text_stays_text(evidence, write):
    found = evidence(write("gpu-1.log", [at(0, xid(79, "\x07\u202egone"))]))
    assert "\x07" not in found.everything
    assert "\u202e" not in found.out + found.files["kernel-lines.txt"]


def test_a_node_that_the_inputs_do_not_have_is_an_error(nodeward, write):
    log = write("all.log", [at(0, xid(79), "gpu-1.east")])
    for node in ("gpu-2", "gpu-1.west"):
        assert f"hold nothing of {node}" in nodeward("evidence", node, log).error
    assert "name its logs" in nodeward("evidence", "gpu-2").error
    assert not list(Path().glob("*.gz"))


def test_it_replaces_a_file_only_when_told_to(nodeward, write):
    log, old = write("gpu-1.log", [at(0, xid(79))]), write("old.tgz", "mine")
    assert "--force" in nodeward("evidence", "gpu-1", log, "--archive", old).error
    assert ".tar.gz" in nodeward("evidence", "gpu-1", log, "--archive", log, "--force").error
    assert Path(old).read_text() == "mine"
    assert nodeward("evidence", "gpu-1", log, "--archive", old, "--force").status == 0
    assert Path(old).stat().st_mode & 0o777 == 0o600
    assert Path(nodeward("evidence", "gpu-1", log, "-o", "json").json["archive"]).is_file()


def test_a_file_that_appears_meanwhile_is_not_replaced(tmp_path):
    path = tmp_path / "out"
    with pytest.raises(InputError, match="exists"), files.replacing(str(path), overwrite=False):
        path.write_text("theirs")
    assert [each.read_text() for each in tmp_path.iterdir()] == ["theirs"]


def test_the_library_writes_nothing_unless_asked(write, tmp_path):
    log = tmp_path / write("gpu-1.log", [at(0, xid(79))])
    ticket = library.evidence("gpu-1", log)
    assert (ticket.parts[0].action, ticket.archive) == ("reboot_node", None)
    assert Path(library.evidence("gpu-1", log, archive=tmp_path / "a.tgz").archive).is_file()


def test_the_csv_of_verdicts_ends_with_the_serial_number(nodeward, write):
    header, row = csv.reader(nodeward("scan", write("a.txt", smi()), "-o", "csv").out.splitlines())
    assert header[:6] == ["host", "pci", "uuid", "action", "urgency", "reasons"]
    assert (header[-1], row[-1]) == ("serial", "1654922001234")


@pytest.fixture
def state_dir(machine):
    """The folder of a running agent, which has seen a fault and made a capture."""
    machine.set(None, driver="550.90")
    machine.set(0, serial="1654922001234", vbios="96.00", pid=987654)
    monitor = Monitor(MonitorOptions(**machine.paths), Policy())
    monitor.probe()
    machine.log(xid(64, "pid=987654, name=secret, failed", "10"))
    machine.set(0, remap_failed=1)
    machine.fault("off_bus", 1)
    monitor.probe()
    monitor.save(always=True)
    commands = SiteCommands(capture=("echo", "secret"), capture_size=1 << 20)
    order = TaskRequest("o", "r", Task.RESET_GPU, machine.boot_id)
    Captures(monitor.state_dir, commands).take(order, [], threading.Event())
    yield monitor.state_dir
    monitor.close()


def test_an_agents_folder_is_enough_and_its_captures_stay_out(evidence, state_dir):
    found = evidence("--state-dir", state_dir)
    worn, lost = found.ticket["parts"][:2]
    assert (worn["serial"], worn["driver"], worn["vbios"]) == ("1654922001234", "550.90", "96.00")
    assert (lost["model"], lost["driver"]) == ("NVIDIA H100 80GB HBM3", "550.90")
    assert ([f["label"] for f in worn["faults"]], found.answers["remap_failure"]) == (
        ["Xid 64"],
        "met",
    )
    assert "secret" not in found.everything
    assert "987654" not in found.everything
    assert "--with-captures" in found.out


def test_captures_that_are_asked_for_are_called_raw(evidence, state_dir):
    found = evidence("--state-dir", state_dir, "--with-captures")
    assert found.files["captures/1-before-reset_gpu/output.txt"] == "secret\n"
    assert "are raw" in found.files["summary.txt"]
    assert "raw captures" in found.err


def test_a_fault_that_both_the_log_and_the_agent_know_counts_once(evidence, write, state_dir):
    first = evidence("--state-dir", state_dir).part["faults"][0]["first"]
    lines = [at(-DAY, xid(48, bus="10")), f"{first} gpu-1 kernel: {xid(64, bus='10')}"]
    found = evidence(write("gpu-1.log", lines), "--state-dir", state_dir)
    assert [(f["label"], len(f["lines"])) for f in found.part["faults"]] == [
        ("Xid 48", 1),
        ("Xid 64", 1),
    ]
    assert "only the agent remembers" in found.missing


def test_a_damaged_state_is_named_and_left_where_it_is(nodeward, write):
    state = write("agent/agent.json", "{")
    assert "not an agent's state" in nodeward("evidence", "gpu-1", "--state-dir", "agent").error
    assert Path(state).exists()


def test_on_the_node_it_needs_no_argument_and_survives_an_unreadable_log(
    evidence, write, state_dir, monkeypatch, tmp_path
):
    monkeypatch.setenv("NODE_NAME", "gpu-1")
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    monkeypatch.setattr(folder, "USUAL_FOLDER", state_dir)
    monkeypatch.setattr(scan_command, "_probed", lambda *_: [])
    found = evidence()
    assert "cannot read this machine's kernel log" in found.err
    assert (found.part["serial"], "The kernel log" in found.missing) == ("1654922001234", True)
    Path(write("bin/dmesg", f"#!/bin/sh\necho '{up(5, xid(48, bus='10'))}'")).chmod(0o700)
    assert xid(48, bus="10") in evidence().files["kernel-lines.txt"]


def test_a_reset_on_the_clusters_record_is_listed_and_cures_the_fault(evidence, write, api):
    state = repair(
        "gpu-1",
        Phase.DONE,
        outcome=Outcome.REPAIRED,
        attempts={"reset_gpu": 1},
        gpus=("0000:3b:00",),
        repaired_at=time(600),
    )
    record = json.loads(encode(Record(state)))
    api.add("noderepairs", {"metadata": {"name": "gpu-1"}, "status": record})
    config = {
        "current-context": "test",
        "contexts": [{"name": "test", "context": {"cluster": "test"}}],
        "clusters": [{"name": "test", "cluster": {"server": api.url}}],
    }
    found = evidence(write("gpu-1.log", [at(0, xid(48))]), "--kubeconfig", write("k.json", config))
    assert [each["told_by"] for each in found.ticket["repairs"]] == ["controller"]
    assert (found.part["action"], found.part["suspect"]) == ("none", True)
    assert "controller" not in found.missing


def test_output_without_a_date_may_be_a_copy_from_before_the_error(evidence, write):
    rows = ["gpu_bus_id, remapped_rows.pending, remapped_rows.failure", "00000000:3B:00.0, No, No"]
    assert evidence(write("gpu-1.csv", rows)).answers["remap_failure"] == "not_met"
    found = evidence("gpu-1.csv", write("gpu-1.log", [at(0, xid(64))]))
    assert found.answers["remap_failure"] == "cannot_tell"


def test_a_card_that_takes_back_its_word_settles_nothing(evidence, write):
    rows = ["timestamp, pci.bus_id, remapped_rows.failure"]
    for day, failed in enumerate(("Yes", "No"), 1):
        line = f"2026/03/0{day} 12:00:00.000, 00000000:3B:00.0, {failed}"
        write(f"gpu-1/{day}.csv", [*rows, line])
    assert evidence("gpu-1", "--host", "gpu-1").answers["remap_failure"] == "cannot_tell"


@pytest.mark.parametrize(
    ("logged", "pages", "answer"),
    [(True, 0, "cannot_tell"), (True, 2, "met"), (False, 2, "cannot_tell"), (False, 1, "not_met")],
)
def test_an_amd_card_that_is_new_in_its_slot_or_at_its_limit(
    evidence, write, logged, pages, answer
):
    gpu = {
        "gpu": 0,
        "bus": {"bdf": "0000:65:00.0"},
        "ras": {"bad_page_threshold": 2, "bad_page_threshold_exceeded": "False"},
        "retired": [{"page_address": page} for page in range(pages)],
    }
    paths = [write("gpu-1.json", json.dumps([gpu], indent=1))]
    if logged:
        line = "amdgpu 0000:65:00.0: amdgpu: Saved bad pages 2 reaches threshold value 2"
        paths.append(write("gpu-1.log", [at(0, line)]))
    assert evidence(*paths).answers == {"bad_page_threshold": answer}


def test_dcgm_exporters_labels_name_the_card(evidence, write):
    labels = f'gpu="0",UUID="{uuid(0)}",pci_bus_id="00000000:3B:00.0",Hostname="gpu-1"'
    names = 'DCGM_FI_DEV_SERIAL="1654922001234",DCGM_FI_DEV_VBIOS_VERSION="96.00"'
    found = evidence(write("a.prom", [f"DCGM_FI_DEV_ROW_REMAP_FAILURE{{{labels},{names}}} 1"]))
    assert (found.part["serial"], found.part["vbios"]) == ("1654922001234", "96.00")
