"""The systemd units as they are shipped, on a real node that is its own Slurm cluster."""

import json

import pytest

from tests.e2e.node.machines import CHECKOUT, VirtualMachine, archive, wait
from tests.lines import xid

SLURM_CONF = """
ClusterName=node
SlurmctldHost=gpu(127.0.0.1)
SlurmUser=slurm
StateSaveLocation=/var/lib/slurm/slurmctld
SlurmdSpoolDir=/var/lib/slurm/slurmd
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SlurmdParameters=config_overrides
GresTypes=gpu
RebootProgram=/sbin/reboot
ResumeTimeout=1200
MessageTimeout=60
NodeName=gpu NodeAddr=127.0.0.1 CPUs=2 Gres=gpu:2
PartitionName=gpu Nodes=gpu Default=YES
"""
CONFIG = """
[defaults]
slurm = true
[defaults.agent]
reset-command = "{nvidia-smi} --gpu-reset --id={gpus}"
[defaults.controller]
enable = ["cordon", "drain", "repair"]
test-job = "/etc/nodeward/test.sbatch"
relapse = "0"
"""
DEBIANS_DRIVER = """
mkdir -p /usr/lib/x86_64-linux-gnu/nvidia/current /usr/lib/nvidia/current
cp /opt/stand-ins/libnvidia-ml.so.1 /usr/lib/x86_64-linux-gnu/nvidia/current
cp /opt/stand-ins/nvidia-smi /usr/lib/nvidia/current
ln -s /usr/lib/x86_64-linux-gnu/nvidia/current/libnvidia-ml.so.1 /etc/alternatives/nvml
ln -s /etc/alternatives/nvml /usr/lib/x86_64-linux-gnu/libnvidia-ml.so.1
ln -s /usr/lib/nvidia/current/nvidia-smi /etc/alternatives/nvidia-smi
ln -s /etc/alternatives/nvidia-smi /usr/bin/nvidia-smi
"""
VARIABLES = "STAND_IN_GPUS=/gpus\nNODEWARD_DRIVER_ROOTS=/\n"
SERVICES = "munge slurmctld slurmd nodeward-agent nodeward-controller"


@pytest.fixture(scope="module")
def machine(tmp_path_factory):
    with VirtualMachine("gpu", tmp_path_factory.mktemp("units")) as machine:
        machine.await_boot()
        machine.run("systemctl disable --now containerd")
        machine.add_gpus()
        machine.run(DEBIANS_DRIVER)
        machine.install_nodeward()
        machine.write("/etc/slurm/slurm.conf", SLURM_CONF)
        machine.write("/etc/slurm/gres.conf", "Name=gpu File=/dev/nvidia[0-1]\n")
        machine.write("/etc/nodeward/config.toml", CONFIG)
        machine.write("/etc/nodeward/test.sbatch", '#!/bin/sh\n[ "$SLURM_JOB_GPUS" = 0,1 ]\n')
        machine.write("/etc/default/nodeward", VARIABLES)
        units = [(unit, unit.name) for unit in CHECKOUT.glob("deploy/systemd/*.service")]
        machine.run("tar -xo -C /etc/systemd/system", archive(*units))
        machine.run(f"systemctl daemon-reload; systemctl --quiet enable --now {SERVICES}")
        yield machine
        print(log := machine.run("journalctl -o cat -u nodeward-agent -u nodeward-controller"))
        assert "Traceback" not in log


def nodeward(machine, command):
    done = machine.attempt(f"set -a; . /etc/default/nodeward; nodeward {command} -o json")
    return json.loads(done.stdout or "{}")


def repaired(machine, number):
    """Waits for the end of a repair. The journal is asked, as each command takes seconds here."""
    ended = f'journalctl -o cat -u nodeward-controller | grep -E \'"gpu-{number}", "phase": "(done|stuck)"\''
    wait(lambda: machine.attempt(ended).returncode == 0, "the repair ends", 1200)
    return nodeward(machine, "repairs --finished")["repairs"][0]


def test_the_doctor_finds_nothing_in_the_way_and_the_controller_is_confined(machine):
    wait(lambda: '"clock":""' in machine.attempt("scontrol show node").stdout.decode(), "a report")
    for command in ("doctor --local", "doctor"):
        checks = nodeward(machine, command)["checks"]
        assert [check for check in checks if check["status"] != "ok"] == []
    process = f"/proc/{machine.run('systemctl show -P MainPID nodeward-controller')}"
    status = dict(
        line.split(":\t")
        for line in machine.run(f"cat {process}/status").splitlines()[:-1]
        if ":\t" in line
    )
    assert (int(status["CapBnd"], 16), status["NoNewPrivs"], status["Uid"][0] != "0") == (
        0,
        "1",
        True,
    )
    assert machine.attempt(f"touch {process}/root/var/lib/slurm/x").returncode == 1


def test_a_gpu_is_reset_and_the_sites_job_tests_the_node(machine):
    machine.run("echo 1 >/gpus/0/recovery")
    machine.kernel_says(xid(119, "Timeout waiting for RPC from GSP", "10"))
    repair = repaired(machine, 1)
    assert (repair["outcome"], repair["attempts"]) == ("repaired", {"reset_gpu": 1})
    assert [test["result"] for test in repair["tests"]] == ["passed"]
    assert machine.run("cat /gpus/nvidia-smi.log") == "--gpu-reset --id=0000:10:00.0"


def test_both_units_come_back_from_a_reboot_and_finish_the_repair(machine):
    boot = machine.boot_id
    machine.run("echo 1 >/gpus/1/lost")
    machine.kernel_says(xid(79, "GPU has fallen off the bus.", "11"))
    repair = repaired(machine, 2)
    assert (repair["outcome"], repair["attempts"]) == ("repaired", {"reboot_node": 1})
    assert machine.boot_id not in ("", boot)
    assert machine.run("srun --gres=gpu:2 hostname") == "gpu"
    assert machine.run(
        "systemctl show -P NRestarts nodeward-agent nodeward-controller"
    ).split() == ["0", "0"]
