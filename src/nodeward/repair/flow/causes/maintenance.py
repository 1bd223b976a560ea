"""Maintenance that was asked for, or that a cloud has announced."""

from collections.abc import Iterable, Mapping
from datetime import datetime

from nodeward.protocol.actions import Need, Urgency
from nodeward.protocol.health import NodeHealth, Task
from nodeward.protocol.maintenance import HOLD, OWN_TASKS, REBOOT, RESET, TEST, Request, action_of
from nodeward.protocol.repairs import CauseName, RepairDraft, RepairState
from nodeward.repair.flow.causes.base import Cause, new_repair
from nodeward.repair.flow.observation import NodeView
from nodeward.repair.flow.settings import Settings

_TASKS = {RESET: Task.RESET_GPU, REBOOT: Task.REBOOT_NODE}


class MaintenanceCause(Cause):
    """Its own steps are in `flow.maintenance`. A failure goes to a person, and halts the rest."""

    cleared = "The maintenance is no longer wanted."

    def candidates(self, healths: Mapping[str, NodeHealth]) -> Iterable[str]:
        """Name none: the controller steps each node that its agenda has a request for."""
        return ()

    def open(
        self, node: str, last: RepairState | None, view: NodeView, settings: Settings, now: datetime
    ) -> RepairDraft | None:
        if (request := view.maintenance) is None or view.hung:
            return None
        need = Need(action_of(request.spec.tasks), Urgency.WHEN_IDLE)
        repair = new_repair(node, last, need, title_of(request), now)
        serve(repair, request)
        return repair

    def is_needed(self, repair: RepairDraft, health: NodeHealth) -> bool:
        return True


def title_of(request: Request) -> str:
    tasks, reason = ", ".join(request.spec.tasks), request.spec.reason.rstrip(".")[:200]
    return f"Maintenance {request.name} ({tasks}){f': {reason}' if reason else ''}"


def site_task_of(request: Request) -> str:
    return next((task for task in request.spec.tasks if task not in OWN_TASKS), "")


def serve(repair: RepairDraft, request: Request) -> None:
    """Have a repair do what a request asks, on the whole node."""
    names = request.spec.tasks
    repair.cause, repair.maintenance, repair.due_at = (
        CauseName.MAINTENANCE,
        request.id,
        request.due_at,
    )
    repair.action, repair.urgency, repair.gpus = action_of(names), Urgency.WHEN_IDLE, ()
    by_agent = (name for name in names if name not in (HOLD, TEST))
    repair.tasks = tuple(_TASKS.get(name, Task.SITE_TASK) for name in by_agent)
    repair.asks_test = TEST in names
    repair.tasks_done, repair.site_task = 0, site_task_of(request)
