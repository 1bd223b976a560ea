import shutil
import subprocess
import sys
from pathlib import Path

import pytest

UNITS = Path(__file__).parents[2] / "deploy/systemd"
NODEWARD = Path(sys.executable).with_name("nodeward")


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="systemd is not installed")
@pytest.mark.parametrize("name", ["nodeward-agent.service", "nodeward-controller.service"])
def test_systemd_accepts_the_unit(tmp_path, name):
    text = (UNITS / name).read_text().replace("/usr/local/bin/nodeward", str(NODEWARD))
    (unit := tmp_path / name).write_text(text)
    done = subprocess.run(["systemd-analyze", "verify", unit], capture_output=True, text=True)
    assert (done.returncode, [line for line in done.stderr.splitlines() if name in line]) == (0, [])


@pytest.mark.parametrize("flags", [[], ["--enable", "everything"], ["--no-such-flag"]])
def test_a_hook_that_cannot_run_still_exits_with_0(nodeward, monkeypatch, flags):
    monkeypatch.setenv("PATH", "")
    result = nodeward("agent", "--once", *flags)
    assert (result.status, "error" in result.err.lower()) == (0, True)


def test_a_service_refuses_to_start_without_slurm(nodeward, monkeypatch):
    monkeypatch.setenv("PATH", "")
    for command in ("agent", "controller"):
        assert "scontrol is not installed" in nodeward(command, "--slurm").error


def test_the_hook_script_passes_on_what_nodeward_says_but_not_its_status(tmp_path):
    for name, body in [("nodeward", 'echo "$@"; exit 2'), ("logger", "cat")]:
        (tmp_path / name).write_text(f"#!/bin/sh\n{body}\n")
        (tmp_path / name).chmod(0o755)
    script = (UNITS / "nodeward-hook").read_text().replace("/usr/local/bin", str(tmp_path))
    script = script.replace("/etc/default", str(tmp_path / "default"))
    done = subprocess.run(["/bin/sh", "-c", script], env={}, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, "agent --once\n")
