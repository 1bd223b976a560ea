"""Carries out one order on this node, at most once."""

import logging
import time
from collections.abc import Callable, Sequence

from nodeward.errors import NodewardError
from nodeward.health.agent_state import Undo
from nodeward.live.agent import node_tests, setup, site_commands
from nodeward.live.agent.backend import AgentBackend
from nodeward.live.agent.holders import holders_of
from nodeward.live.agent.monitor import Monitor
from nodeward.live.agent.services import Services
from nodeward.live.agent.site_commands import SiteCommands
from nodeward.live.programs import Command, Run
from nodeward.protocol.health import Result, SetupTopic, Task, TaskRequest, TaskStatus
from nodeward.protocol.node_tests import NodeTest, NodeTestResult
from nodeward.sources.model import whole_address
from nodeward.words import some_of

log = logging.getLogger(__name__)
_TRY_AGAIN_AFTER = 600


class _NeverBeganError(Exception):
    """A task's program could not be started, so nothing was tried."""


class TaskExecutor:
    def __init__(self, monitor: Monitor, backend: AgentBackend, commands: SiteCommands) -> None:
        self._monitor, self._backend, self._commands = monitor, backend, commands
        self._services = Services(commands.systemctl, commands.timeout)
        self._false_starts: dict[str, tuple[float, str]] = {}

    @property
    def would_not_start(self) -> dict[str, str]:
        """By task, why its command has lately failed to start. It may have been mended since."""
        since = time.monotonic() - _TRY_AGAIN_AFTER
        return {task: why for task, (at, why) in list(self._false_starts.items()) if at > since}

    def unrunnable(self) -> dict[str, str]:
        """Say for each task why its command cannot be run, by a look for it or by the last try."""
        return self.would_not_start | setup.unrunnable(
            self._commands, is_amd=self._monitor.has_amd_gpus
        )

    def setup_problems(self) -> dict[str, str]:
        found = setup.problems(
            self._commands, self._monitor.gpus(), is_amd=self._monitor.has_amd_gpus
        )
        topics = {Task.RESET_GPU.value: SetupTopic.RESET, Task.REBOOT_NODE.value: SetupTopic.REBOOT}
        return found | {topics[task].value: why for task, why in self.would_not_start.items()}

    def refusal_reason(self, order: TaskRequest) -> str | None:
        state = self._monitor.state
        if order.boot_id != state.boot_id:
            return "the node has rebooted since it was given"
        if not order.task.known:
            return f"this agent does not know the task {order.task}; upgrade it"
        if self._commands.no_repair and order.task is not Task.VERIFY:
            return "this agent was started with --no-repair"
        if why := self.unrunnable().get(order.task):
            return why
        if order.task is Task.SITE_TASK and order.name not in self._commands.tasks:
            return f"this agent has no task {order.name}"
        return self._why_unsafe(order) if order.task.takes_gpus else None

    def _why_unsafe(self, order: TaskRequest) -> str | None:
        state = self._monitor.state
        if unknown := [pci for pci in order.gpus if pci not in state.slots]:
            return f"this node has no GPU {some_of(unknown)}"
        # A DaemonSet's pod can hold a GPU too, which stands in the way of a reset but not of a reboot.
        if order.task is not Task.REBOOT_NODE and (users := self._users(order)):
            return f"its GPUs are in use by {some_of(users)}"
        return self._backend.refusal_reason(order)

    def _users(self, order: TaskRequest) -> list[str]:
        """Name the pods or jobs that are known to hold one of an order's GPUs."""
        holders, slots = holders_of(self._backend, self._monitor) or {}, self._monitor.state.slots
        uuids = (slots[pci].uuid or "" for pci in order.gpus if pci in slots)
        cards = [*order.gpus, *uuids] or holders
        return sorted({name for card in cards for name in holders.get(card, ())})

    def carry_out(self, order: TaskRequest) -> None:
        """Run a task. It gets a receipt only once something may have been done."""
        tests: list[NodeTest] = []
        try:
            if order.task is Task.REBOOT_NODE:
                # Only the next boot shows that it has worked, and it is never tried again.
                if (failure := self._reboot(order)) is None:
                    return
            elif order.task is Task.RESTART_PLUGIN:
                failure = self._restart_plugin()
            else:
                with self._monitor.gpu_access:
                    if order.task is Task.VERIFY:
                        tests, failure = self._test(order)
                    else:
                        work = self._reset if order.task is Task.RESET_GPU else self._site_task
                        failure = work(order)
                    self._monitor.probe()
        except _NeverBeganError as error:
            self._false_starts[order.task.value] = time.monotonic(), str(error)
            self.leave(order, Result.REFUSED, str(error))
            return
        except NodewardError as error:  # such as an API server that is away, or a full disk
            receipt, failure = self._monitor.state.receipt, str(error)
            if receipt is None or receipt.order != order.id:
                self.leave(order, Result.REFUSED, failure)
                return
        self.leave(order, Result.FAILED if failure else Result.SUCCEEDED, failure or "", tests)

    def leave(
        self, order: TaskRequest, result: Result, detail: str = "", tests: Sequence[NodeTest] = ()
    ) -> None:
        log.info("%s: %s %s", order.task, result, detail, extra={"order": order.id})
        with self._monitor.changing() as state:
            state.receipt = TaskStatus(order.id, result, detail, tuple(tests))
            state.task = order.task

    def recover(self) -> None:
        """Fail the reset or the site's task that a restart of the agent has interrupted, if any."""
        with self._monitor.changing() as state:
            receipt = state.receipt
            if (
                receipt
                and receipt.result is Result.RUNNING
                and state.task in (Task.RESET_GPU, Task.SITE_TASK)
            ):
                state.receipt = TaskStatus(
                    receipt.order, Result.FAILED, "the agent was interrupted"
                )

    def recover_recalled(self, order: TaskRequest) -> None:
        """Settle an order that was running when the agent lost its state, and with that its task."""
        with self._monitor.changing() as state:
            state.task = order.task
            if not order.task.takes_gpus:  # it can run again
                state.receipt = None
        self.recover()

    def _reboot(self, order: TaskRequest) -> str | None:
        if not self._commands.reboot:
            return "the agent has no --reboot-command"
        if not self._backend.await_go(order):
            raise NodewardError("the controller did not confirm that the node is still empty")
        self.leave(order, Result.RUNNING)
        return self._attempt(self._commands.reboot, ())

    @property
    def can_restart_plugin(self) -> bool:
        return bool(self._commands.plugin) or self._backend.can_restart_plugin

    def _restart_plugin(self) -> str | None:
        if not self._commands.plugin:
            self._backend.restart_plugin()
        return self._run(self._commands.plugin, ())

    def _test(self, order: TaskRequest) -> tuple[list[NodeTest], str | None]:
        """Run the tests, and say why the node has not passed, if one says so."""

        def is_withdrawn() -> bool:
            return (now := self._backend.order()) is None or now.id != order.id

        gpus, slots = self._monitor.gpus(), sorted(self._monitor.state.slots)
        bench = node_tests.Bench(
            gpus, slots, self._users(order) if order.level else (), is_withdrawn
        )
        tests = list(node_tests.run_tests(order, self._commands, bench))
        bad = (NodeTestResult.FAILED, NodeTestResult.BROKE)
        return tests, next((test.detail for test in tests if test.result in bad), None)

    def _reset(self, order: TaskRequest) -> str | None:
        monitor = self._monitor
        flag, command = setup.reset_command(self._commands, is_amd=self._monitor.has_amd_gpus)
        if not command:
            return f"the agent has no {flag}"

        def reset() -> str | None:
            began = monitor.begin_reset()
            if (failure := self._attempt(command, order.gpus)) is None:
                monitor.note_reset(order.gpus, began)
            return failure

        return self._with_gpus_free(order, reset)

    def _site_task(self, order: TaskRequest) -> str | None:
        command, timeout = self._commands.tasks[order.name], self._commands.task_timeout
        return self._with_gpus_free(order, lambda: self._run(command, (), timeout))

    def _with_gpus_free(self, order: TaskRequest, work: Callable[[], str | None]) -> str | None:
        """Stop all that holds the GPUs, do some work, and put it all back."""
        monitor = self._monitor
        monitor.probe()
        persistent = [u for probe in monitor.probes.values() for u in probe.persistent(order.gpus)]
        services = self._services.in_the_way(all_gpus=not order.gpus)
        chosen = (
            gpu for gpu in monitor.health().components if not order.gpus or gpu.pci in order.gpus
        )
        undo = Undo(
            list(order.gpus),
            persistent,
            services=services,
            had_mig=any(gpu.slices for gpu in chosen),
        )
        with monitor.changing() as state:
            state.undo = undo
        try:
            if (failure := self._free(order, undo)) is None:
                self.leave(order, Result.RUNNING)
                failure = work()
        finally:
            unrestored = self.restore()
        return failure or unrestored

    def _free(self, order: TaskRequest, undo: Undo) -> str | None:
        monitor = self._monitor
        self._backend.park(True)
        if failure := self._run(self._commands.stop, order.gpus) or self._services.stop(
            undo.services
        ):
            return failure
        self._set_persistence(undo, False)  # if that fails, the reset will say so
        deadline = time.monotonic() + self._commands.release_timeout
        while True:
            if not (pids := {pid for p in monitor.probes.values() for pid in p.users(order.gpus)}):
                return None
            if time.monotonic() > deadline:
                users = [
                    f"{monitor.proc.name_of(pid)} (pid {pid})".lstrip() for pid in sorted(pids)
                ]
                return f"the GPU is still held by {some_of(users)}"
            time.sleep(1)

    def restore(self) -> str | None:
        """Restart all that a reset stopped, whatever fails. The cluster's part can come later."""
        if (undo := self._monitor.state.undo) is None:
            return None
        failures: list[str | None] = []
        if not undo.restarted:
            failures += self._services.start(undo.services, had_mig=undo.had_mig)
            failures.append(self._run(self._commands.restore, undo.gpus))
            failures += self._set_persistence(undo, True)
            failures.append(self._run(self._commands.plugin, undo.gpus))
            undo.restarted = True
        try:
            self._backend.park(False)
        except NodewardError as error:
            log.warning("%s", error)
        else:
            with self._monitor.changing() as state:
                state.undo = None
        return next(filter(None, failures), None)

    def _set_persistence(self, undo: Undo, on: bool) -> list[str | None]:
        probes = self._monitor.probes.values() if undo.persistent else ()
        return [probe.set_persistence(undo.persistent, on) for probe in probes]

    def _run(
        self, command: Command, gpus: Sequence[str], timeout: float | None = None
    ) -> str | None:
        return self._execute(command, gpus, timeout).failure if command else None

    def _attempt(self, command: Command, gpus: Sequence[str]) -> str | None:
        """Run a reset or reboot. One that never began has not failed."""
        if (run := self._execute(command, gpus)).never_began:
            raise _NeverBeganError(run.failure)
        return run.failure

    def _execute(self, command: Command, gpus: Sequence[str], timeout: float | None = None) -> Run:
        named, every = (
            [*map(whole_address, some)] for some in (gpus, sorted(self._monitor.state.slots))
        )
        return site_commands.execute(command, named, timeout or self._commands.timeout, every=every)
