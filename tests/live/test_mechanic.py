"""An order is carried out at most once, and whatever it stops is restored."""

import os
import shlex

import pytest

from nodeward.errors import NodewardError
from nodeward.health import Policy
from nodeward.live.agent import site_commands
from nodeward.live.agent.executor import TaskExecutor
from nodeward.live.agent.monitor import Monitor, MonitorOptions
from nodeward.live.agent.site_commands import SiteCommands
from nodeward.live.programs import parse_command
from nodeward.protocol.health import Task, TaskRequest
from tests.live.machine import COMMANDS


class AgentBackend:
    def __init__(self):
        self.parked, self.held = [], {}
        self.park, self.go = self.parked.append, True

    def await_go(self, order):
        return self.go

    def holders(self):
        return self.held

    def refusal_reason(self, order):
        return None


@pytest.fixture
def bench(machine):
    monitor, backend = Monitor(MonitorOptions(**machine.paths), Policy()), AgentBackend()
    monitor.probe()
    commands = SiteCommands(*map(machine.command, COMMANDS), release_timeout=0)
    yield monitor, backend, TaskExecutor(monitor, backend, commands)
    monitor.close()


def reset(machine, *gpus, boot=None):
    return TaskRequest("o", "r", Task.RESET_GPU, boot or machine.boot_id, gpus or (machine.pci(0),))


def test_an_order_for_another_boot_an_unknown_gpu_or_one_in_use_is_refused(machine, bench):
    _, backend, executor = bench
    assert executor.refusal_reason(reset(machine)) is None
    assert "has rebooted" in executor.refusal_reason(reset(machine, boot="earlier"))
    assert "no GPU ; reboot" in executor.refusal_reason(reset(machine, "; reboot"))
    backend.held[machine.get(0, "uuid")] = ["ml/train-0"]
    assert "in use by ml/train-0" in executor.refusal_reason(reset(machine))
    assert executor.refusal_reason(reset(machine, machine.pci(1))) is None


def test_a_reset_cures_what_came_before_it_and_nothing_that_came_during_it(machine, bench):
    monitor, _, executor = bench
    machine.fault("hang")
    executor.carry_out(reset(machine))
    assert (monitor.health().receipt.result, monitor.health().action) == ("succeeded", "none")
    machine.hooks["reset"] = lambda gpus: machine.fault("hang", 1)
    executor.carry_out(reset(machine, machine.pci(1)))
    assert monitor.health().action == "reset_gpu"


def test_a_monitor_that_has_the_device_open_is_found_by_its_minor_number(machine, bench):
    monitor, backend, executor = bench
    (process := machine.folder / "proc/99/fd").mkdir(parents=True)
    (process / "5").symlink_to(f"/dev/nvidia{machine.get(0, 'minor')}")
    (process.parent / "comm").write_text("nv-hostengine\n")
    executor.carry_out(reset(machine))
    assert monitor.health().receipt.detail == "the GPU is still held by nv-hostengine (pid 99)"
    assert (machine.did(*COMMANDS), backend.parked) == (
        ["stop", "restore", "plugin"],
        [True, False],
    )
    (process.parent / "comm").write_text("nvidia-persiste\n")
    executor.carry_out(reset(machine))
    assert monitor.health().receipt.result == "succeeded"


def test_an_agent_that_dies_in_a_reset_restores_and_does_not_try_again(machine, bench, tmp_path):
    machine.set(0, persistent=1)
    saved = []
    machine.hooks["reset"] = lambda gpus: saved.append(
        (tmp_path / "state_dir/agent.json").read_text()
    )
    bench[2].carry_out(reset(machine))
    (again := tmp_path / "again").mkdir()
    (again / "agent.json").write_text(saved[0])
    machine.set(0, persistent=0)
    machine.done.clear()

    monitor = Monitor(MonitorOptions(**machine.paths | {"state_dir": str(again)}), Policy())
    executor = TaskExecutor(monitor, AgentBackend(), SiteCommands(*map(machine.command, COMMANDS)))
    executor.recover()
    executor.restore()
    assert monitor.health().receipt.detail == "the agent was interrupted"
    assert (machine.did(*COMMANDS), machine.get(0, "persistent")) == (["restore", "plugin"], "1")
    monitor.close()


@pytest.mark.parametrize("task", [Task.RESET_GPU, Task.REBOOT_NODE])
def test_there_is_no_built_in_command(machine, bench, task):
    monitor, backend, _ = bench
    TaskExecutor(monitor, backend, SiteCommands()).carry_out(
        TaskRequest("o", "r", task, machine.boot_id)
    )
    assert "the agent has no --" in monitor.health().receipt.detail


@pytest.mark.parametrize(
    ("command", "gpus", "failure"),
    [
        ("sh -c 'echo $*; exit 3' sh --id={gpus}", ["a", "b"], "sh ended with status 3: --id=a,b"),
        ("sh -c 'echo $*; exit 3' sh --id={gpus}", [], "sh ended with status 3"),
        ("sh -c 'printf \"\\033[2Jx\"; exit 1'", [], "sh ended with status 1: [2Jx"),
        ("sleep 60", [], "sleep did not end in 0.5 s"),
        ("no-such-program", [], "no-such-program cannot be run: no such file or directory"),
        ("sh -c 'sleep 2 &'", [], None),
    ],
)
def test_a_commands_failure_is_told_in_its_own_words(command, gpus, failure):
    assert site_commands.run(parse_command(command), gpus, 0.5) == failure


@pytest.mark.parametrize(
    ("away_for", "result", "resets"), [(True, "refused", 0), (False, "succeeded", 1)]
)
def test_an_api_server_that_is_away_fails_no_reset(machine, bench, away_for, result, resets):
    monitor, backend, executor = bench

    def park(parked):
        if parked is away_for:
            raise NodewardError("cannot reach the API server")

    backend.park = park
    executor.carry_out(reset(machine))
    assert (monitor.health().receipt.result, len(machine.did("reset"))) == (result, resets)
    assert (monitor.state.undo is None) is away_for


def hold(machine, gpu):
    (process := machine.folder / "proc/99/fd").mkdir(parents=True)
    (process / "5").symlink_to(f"/dev/nvidia{machine.get(gpu, 'minor')}")
    (process.parent / "comm").write_text("python\n")


@pytest.mark.parametrize("seen_before", [True, False])
def test_a_holder_stops_a_reset_though_nvml_does_not_answer(machine, seen_before):
    monitor, backend = Monitor(MonitorOptions(**machine.paths), Policy()), AgentBackend()
    if seen_before:
        monitor.probe()
    hold(machine, 0)
    machine.set(None, unloaded=1)
    commands = SiteCommands(*map(machine.command, COMMANDS), release_timeout=0)
    TaskExecutor(monitor, backend, commands).carry_out(reset(machine))
    health = monitor.health()
    monitor.close()
    assert "NVML" in health.unchecked
    assert (health.receipt.detail, machine.did("reset")) == (
        "the GPU is still held by python (pid 99)",
        [],
    )


def test_a_process_that_may_not_be_looked_into_stops_a_reset(machine, bench, monkeypatch):
    monitor, _, executor = bench
    hold(machine, 1)

    def refuse(*_):
        raise PermissionError

    monkeypatch.setattr(os, "readlink", refuse)
    executor.carry_out(reset(machine))
    assert "may hold a GPU" in monitor.health().receipt.detail
    assert machine.did("reset") == []


def test_no_reboot_begins_without_the_controllers_last_look(machine, bench):
    monitor, backend, executor = bench
    backend.go = False
    executor.carry_out(TaskRequest("o", "r", Task.REBOOT_NODE, machine.boot_id))
    assert (monitor.health().receipt.result, machine.did("reboot")) == ("refused", [])


@pytest.mark.parametrize(
    ("command", "ran"),
    [
        ("nvidia-smi -r -i {gpus}", "nvidia-smi -r"),
        ("nvidia-smi --id {gpus} -r", "nvidia-smi -r"),
        ("nvidia-smi -r --id={gpus}", "nvidia-smi -r"),
        ("sh -c 'nvidia-smi -r -i {gpus} && true'", "sh -c 'nvidia-smi -r && true'"),
        ("sh -c 'site-reset {gpus}'", "sh -c 'site-reset a,b'"),
        ("amd-smi reset -g {gpus} -G", "amd-smi reset -g a,b -G"),
    ],
)
def test_a_command_still_works_for_all_gpus(command, ran):
    assert shlex.join(site_commands.filled(parse_command(command), [], ["a", "b"])) == ran


SYSTEMCTL = """
case $1 in
  is-active) [ $2 = nvidia-dcgm.service -o $2 = nvidia-imex.service -o $2 = nvidia-fabricmanager.service ];;
  is-enabled) ;;
  *) echo $1 ${2%.service} >> $0;;
esac
"""


@pytest.mark.parametrize("works", [True, False])
@pytest.mark.parametrize("all_gpus", [True, False])
def test_the_services_in_a_resets_way_are_stopped_and_all_put_back(machine, bench, all_gpus, works):
    monitor, backend, _ = bench
    calls, before = machine.folder / "calls", []
    machine.set(0, slices=7)
    machine.hooks["reset"] = lambda gpus: before.append(calls.read_text()) if works else "no"
    commands = SiteCommands(
        reset=machine.command("reset"), systemctl=("sh", "-c", SYSTEMCTL, calls)
    )
    gpus = () if all_gpus else (machine.pci(0),)
    TaskExecutor(monitor, backend, commands).carry_out(
        TaskRequest("o", "r", Task.RESET_GPU, machine.boot_id, gpus)
    )
    units = ["nvidia-dcgm", "nvidia-imex", *["nvidia-fabricmanager"] * all_gpus]
    stops, starts = [f"stop {u}" for u in units], [f"start {u}" for u in reversed(units)]
    assert calls.read_text().splitlines() == [*stops, *starts, "restart nvidia-mig-manager"]
    assert [text.splitlines() for text in before] == [stops] * works


def test_a_task_of_the_sites_runs_by_name_with_the_gpus_free(machine, bench):
    monitor, backend, _ = bench
    commands = SiteCommands(machine.command("stop"), tasks={"driver": machine.command("upgrade")})
    executor = TaskExecutor(monitor, backend, commands)
    order, other = (
        TaskRequest("o", "r", Task.SITE_TASK, machine.boot_id, name=n) for n in ("driver", "x")
    )
    assert executor.refusal_reason(other) == "this agent has no task x"
    executor.carry_out(order)
    assert (machine.did("stop", "upgrade"), backend.parked) == (["stop", "upgrade"], [True, False])
    assert monitor.health().receipt.result == "succeeded"
