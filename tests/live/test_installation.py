"""The agent finds the driver on each system, and knows which commands it could not run."""

import shlex

import pytest

from nodeward import roots
from nodeward.health import Policy
from nodeward.live import programs
from nodeward.live.agent import site_commands
from nodeward.live.agent.executor import TaskExecutor
from nodeward.live.agent.monitor import Monitor, MonitorOptions
from nodeward.live.agent.site_commands import SiteCommands
from tests.live.hosts import GKE, LAYOUTS, OPERATOR, lay_out
from tests.live.test_mechanic import AgentBackend, reset

RESET = ("{nvidia-smi}", "--gpu-reset", "--id={gpus}")
COMMANDS = {
    "operator on Ubuntu": f"chroot HOST/{OPERATOR} /usr/bin/nvidia-smi",
    "operator on Red Hat": f"chroot HOST/{OPERATOR} /usr/bin/nvidia-smi",
    "GKE": f"env LD_LIBRARY_PATH=/{GKE}/lib64 chroot HOST /{GKE}/bin/nvidia-smi",
    "Talos 1.12": "env LD_LIBRARY_PATH=/usr/local/glibc/lib chroot HOST /usr/local/bin/nvidia-smi",
    "Talos 1.13": "env LD_LIBRARY_PATH=/usr/local/lib chroot HOST /usr/bin/nvidia-smi",
    "Bottlerocket": "env LD_LIBRARY_PATH=/usr/lib/nvidia/tesla chroot HOST /usr/libexec/nvidia/tesla/bin/nvidia-smi",
}


@pytest.fixture
def host(machine, tmp_path, monkeypatch):
    monkeypatch.setenv("NODEWARD_HOST_ROOT", str(host := tmp_path / "host"))
    monkeypatch.setenv("PATH", "/usr/sbin:/usr/bin:/sbin:/bin")
    monkeypatch.delenv("NODEWARD_DRIVER_ROOTS")
    return host


@pytest.fixture
def executor(machine):
    def with_commands(**commands):
        monitor.probe()
        return monitor, TaskExecutor(monitor, AgentBackend(), SiteCommands(**commands))

    monitor = Monitor(MonitorOptions(**machine.paths), Policy())
    yield with_commands
    monitor.close()


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_driver_is_found_and_the_reset_follows_from_its_place(layout, host, executor):
    lay_out(host, layout)
    monitor, agent = executor(reset=RESET)
    assert (len(monitor.gpus()), agent.unrunnable()) == (4, {})
    smi = COMMANDS.get(layout, "chroot HOST /usr/bin/nvidia-smi").replace("HOST", str(host))
    assert shlex.join(site_commands.filled(RESET, ["a"], [])) == f"{smi} --gpu-reset --id=a"
    assert site_commands.filled(("sh", "-c", "{nvidia-smi} -r"), [], [])[2] == f"{smi} -r"


def test_a_driver_that_comes_later_is_found_and_until_then_no_reset_is_taken(
    host, machine, executor, monkeypatch
):
    (tools := host.parent / "tools").mkdir()
    (tools / "chroot").touch(0o755)
    monkeypatch.setenv("PATH", str(tools))
    _, agent = executor(reset=RESET)
    assert agent.refusal_reason(reset(machine)).startswith(
        f"no driver with nvidia-smi is in {host}/{OPERATOR}, "
    )
    lay_out(host, "operator on Ubuntu")
    _, agent = executor(reset=RESET)
    assert agent.refusal_reason(reset(machine)) is None


@pytest.mark.parametrize(
    ("script", "result"),
    [("no-such-program", "refused"), ("exit 126", "refused"), ("false", "failed")],
)
def test_a_reset_whose_program_never_began_has_not_failed(script, result, machine, executor):
    monitor, agent = executor(reset=("sh", "-c", script))
    agent.carry_out(reset(machine))
    assert monitor.health().receipt.result == result
    assert (
        bool(agent.unrunnable()) == bool(agent.setup_problems()["reset"]) == (result == "refused")
    )


def test_an_agent_that_may_not_repair_only_looks_for_its_commands(machine, executor):
    _, agent = executor(reset=("true",), stop=("no-such-stop",), no_repair=True)
    assert "--no-repair" in agent.refusal_reason(reset(machine))
    assert agent.setup_problems() == {
        "reset": "",
        "reboot": "no command is set",
        "test": "the agent has no --dcgmi-command",
        "commands": "--stop-command: there is no no-such-stop here",
    }


@pytest.mark.parametrize(
    ("command", "missing"),
    [
        ("env A=b chroot HOST nvidia-smi -r", None),
        ("env A=b chroot HOST systemctl reboot", "there is no systemctl in HOST"),
        ("chroot HOST/nowhere nvidia-smi", "there is no folder HOST/nowhere"),
        ("env PATH=/opt/bin unknown", None),
        ("env -i unknown", None),
        ("sh -c unknown", None),
        ("HOST/etc", "there is no HOST/etc here"),
    ],
)
def test_a_program_is_looked_for_where_it_would_run(host, command, missing):
    lay_out(host, "Debian")
    found = programs.missing_from(command.replace("HOST", str(host)).split())
    assert found == (missing and missing.replace("HOST", str(host)))


def test_no_link_leads_out_of_a_root_or_round_for_ever(tmp_path):
    for name, target in {
        "up": "../../../../../../etc/passwd",
        "out": "/etc/passwd",
        "loop": "loop",
    }.items():
        (tmp_path / name).symlink_to(target)
        assert roots.resolve(tmp_path, name) is None


def test_the_doctor_checks_this_machine_by_the_agents_configuration(machine, nodeward, write):
    settings = {name.replace("_", "-"): path for name, path in machine.paths.items()}
    settings |= {"reset-command": "no-such-reset", "reboot-command": "true", "dcgmi-command": ""}
    config = write(
        "site.toml", "[defaults.agent]\n" + "".join(f'{k} = "{v}"\n' for k, v in settings.items())
    )
    answer = nodeward("doctor", "--local", "--config", config, "-o", "json")
    assert (
        answer.status,
        {check["topic"]: check["status"] for check in answer.json["checks"]},
    ) == (
        1,
        {
            "kernel log": "ok",
            "driver": "ok",
            "reset": "failed",
            "reboot": "ok",
            "test": "warning",
            "other commands": "ok",
        },
    )
    assert not (machine.folder / "state_dir").exists()
