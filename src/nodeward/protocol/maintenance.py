"""A request for maintenance, as a person or another program leaves it for the controller."""

import re
from collections.abc import Mapping, Sequence
from datetime import datetime

from nodeward.protocol.actions import Action
from nodeward.protocol.stored import OpenEnum, Stored, with_zones

RESET, REBOOT, HOLD, TEST = OWN_TASKS = "reset", "reboot", "hold", "test"
"""The tasks that every agent knows. Any other name is a task of the site's."""
TASK_NAME = r"[a-z0-9][a-z0-9-]{0,39}"


class Maintenance(Stored, frozen=True):
    tasks: tuple[str, ...] = (REBOOT,)
    nodes: tuple[str, ...] = ()
    selector: str = ""
    """Labels that a node must all have, such as `pool=a100,zone=b`. It adds to `nodes`."""
    reason: str = ""
    by: str = ""
    not_before: datetime | None = None
    not_after: datetime | None = None
    """No drain begins later. Those that have begun are seen through."""
    cancelled: bool = False

    def __post_init__(self) -> None:
        with_zones(self, "not_before", "not_after")


class Stage(OpenEnum):
    SCHEDULED = "scheduled"
    RUNNING = "running"
    HALTED = "halted"
    """A node has failed, so no other begins."""
    DONE = "done"
    CANCELLED = "cancelled"
    EXPIRED = "expired"
    INVALID = "invalid"

    @property
    def needs_person(self) -> bool:
        return self in (Stage.HALTED, Stage.INVALID)

    @property
    def is_over(self) -> bool:
        return self in (Stage.DONE, Stage.CANCELLED, Stage.EXPIRED)


class MaintenanceStatus(Stored, frozen=True):
    stage: Stage
    nodes: int = 0
    done: int = 0
    skipped: int = 0
    """By a person's word."""
    under_way: int = 0
    held: int = 0
    failed: tuple[str, ...] = ()
    message: str = ""


class Request(Stored, frozen=True):
    name: str
    id: str
    """It differs from that of an earlier request of the same name."""
    spec: Maintenance
    status: MaintenanceStatus | None = None
    due_at: datetime | None = None
    """When the cloud will take the node, if this stands for its announcement."""

    @property
    def is_finished(self) -> bool:
        """Whether it is over, and no node is still under way."""
        return bool(self.status and self.status.stage.is_over and not self.status.under_way)


def parse_tasks(text: str) -> tuple[str, ...]:
    check_tasks(tasks := tuple(text.replace(",", " ").split()) or (REBOOT,))
    return tasks


def check_tasks(tasks: Sequence[str]) -> None:
    """Raise ValueError unless these tasks can be done in one visit."""
    if odd := [task for task in tasks if not re.fullmatch(TASK_NAME, task)]:
        raise ValueError(f"{odd[0]!r} is no name of a task; use small letters, digits and dashes")
    if not tasks or len({*tasks}) < len(tasks):
        raise ValueError("name at least one task, and each only once")
    if HOLD in tasks and tasks[1:]:
        raise ValueError(f"{HOLD} leaves the work to a person, so it goes with no other task")
    if TEST in tasks[:-1]:
        raise ValueError(f"{TEST} comes after the other tasks")
    if len({*tasks} - {*OWN_TASKS}) > 1:
        raise ValueError("only one of the site's own tasks fits in a request")


def check_selector(selector: str) -> None:
    if selector and not re.fullmatch(r"[^=,!\s]+=[^=,\s]*(,[^=,!\s]+=[^=,\s]*)*", selector):
        raise ValueError(
            f"{selector!r} is no selector; write it like pool=a100 or pool=a100,zone=b"
        )


def selects(selector: str, labels: Mapping[str, str]) -> bool:
    """Say whether a node has all the labels. One of Slurm's may list several values."""
    terms = (term.partition("=") for term in selector.split(","))
    return all(key in labels and value in labels[key].split(",") for key, _, value in terms)


def action_of(tasks: Sequence[str]) -> Action:
    """Return the action that takes as much of a node as these tasks do."""
    if HOLD in tasks:
        return Action.SERVICE_NODE
    return Action.RESET_GPU if {*tasks} <= {RESET, TEST} else Action.REBOOT_NODE
