"""Whether live repair would work here: the answer of `nodeward doctor`, on any cluster manager."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime, timedelta
from enum import StrEnum
from typing import NamedTuple

from msgspec import Struct

from nodeward import times
from nodeward.protocol.health import UNSET, NodeHealth, SetupTopic
from nodeward.repair.flow.fleet import FleetStatus
from nodeward.repair.flow.settings import Switch
from nodeward.words import counted, some_of

_CONTROLLER_SILENT = timedelta(minutes=3)


class CheckStatus(StrEnum):
    OK = "ok"
    WARNING = "warning"
    """Repair works, but less well than it could."""
    UNKNOWN = "unknown"
    FAILED = "failed"


class Check(Struct, frozen=True):
    topic: str
    status: CheckStatus
    message: str
    fix: str | None = None
    nodes: Sequence[str] = ()


class Checkup(Struct, frozen=True):
    checks: list[Check]

    def count(self, status: CheckStatus) -> int:
        return len({check.topic for check in self.checks if check.status is status})

    @property
    def is_sound(self) -> bool:
        return not (self.count(CheckStatus.FAILED) or self.count(CheckStatus.UNKNOWN))


class _Wording(NamedTuple):
    title: str
    sound: str
    lack: str
    """What follows if it is not."""
    status: CheckStatus


DRIVER = "driver"
_WORDINGS = {
    DRIVER: _Wording(
        "driver",
        "The driver answers for every GPU",
        "A repaired node cannot return",
        CheckStatus.FAILED,
    ),
    SetupTopic.RESET: _Wording(
        "reset",
        "A command is set, and no program was found missing",
        "A GPU cannot be reset",
        CheckStatus.FAILED,
    ),
    SetupTopic.REBOOT: _Wording(
        "reboot",
        "A command is set, and no program was found missing",
        "A node cannot be rebooted",
        CheckStatus.FAILED,
    ),
    SetupTopic.TEST: _Wording(
        "test",
        "DCGM, the site's check or a test job is there",
        "Nodes return untested",
        CheckStatus.WARNING,
    ),
    SetupTopic.COMMANDS: _Wording(
        "other commands", "No program was found missing", "A command cannot run", CheckStatus.FAILED
    ),
    SetupTopic.HOLDERS: _Wording(
        "kubelet",
        "Its socket says which pod has which GPU",
        "To reset one GPU, the whole node is drained",
        CheckStatus.WARNING,
    ),
    SetupTopic.CLOCK: _Wording(
        "clocks",
        "The clock is within 30 s of the cluster's",
        "Faults may be laid on the wrong jobs",
        CheckStatus.WARNING,
    ),
}


def of_controller(status: FleetStatus | None, now: datetime, fix: str) -> Check:
    if status is None or status.heard_at is None:
        return Check("controller", CheckStatus.FAILED, "None has ever run here.", fix)
    if (silence := now - status.heard_at) > _CONTROLLER_SILENT:
        span = times.describe_duration(silence)
        return Check("controller", CheckStatus.FAILED, f"It has been silent for {span}.", fix)
    if status.brake:
        return Check("controller", CheckStatus.FAILED, status.brake, "See `nodeward repairs`.")
    if status.errors:
        message = f"It cannot deal with {counted(len(status.errors), 'node')}."
        return Check(
            "controller", CheckStatus.FAILED, message, "See `nodeward repairs`.", [*status.errors]
        )
    if status.paused:
        return Check(
            "controller", CheckStatus.WARNING, "It is paused.", "Run `nodeward repairs resume`."
        )
    may = f"may {some_of(status.enabled)}" if status.enabled else "only observes"
    return Check("controller", CheckStatus.OK, f"It is at work, and {may}.")


def of_coverage(heard: int, without: Mapping[str, tuple[Sequence[str], str]]) -> Iterator[Check]:
    """Say whether each GPU node has an agent. `without` has, by what they lack, nodes and a fix."""
    lacking = {what: each for what, each in without.items() if each[0]}
    for what, (nodes, fix) in lacking.items():
        message = f"{counted(len(nodes), 'GPU node has', 'GPU nodes have')} {what}."
        yield Check("agents", CheckStatus.FAILED, message, fix, sorted(nodes))
    if heard and not lacking:
        yield Check("agents", CheckStatus.OK, f"One is heard on each GPU node, {heard:,} in all.")
    elif not lacking:
        yield Check(
            "agents", CheckStatus.UNKNOWN, "No node shows a GPU.", "Add one, and ask again."
        )


def problems_in(health: NodeHealth, controller: FleetStatus | None) -> dict[str, str]:
    """Return what an agent says is wrong, by topic. Empty stands for nothing."""
    problems = {DRIVER: health.unchecked or "", **health.setup}
    if controller and controller.has_test_job:
        problems[SetupTopic.TEST] = ""
    if controller and Switch.REPAIR in controller.enabled and health.no_repair:
        refusal = "the agent has --no-repair, though the controller repairs"
        problems |= dict.fromkeys([SetupTopic.RESET, SetupTopic.REBOOT], refusal)
    return problems


def of_nodes(
    problems: Mapping[str, Mapping[str, str]], fixes: Mapping[str, str]
) -> Iterator[Check]:
    """Sum up the nodes' problems, for each topic that has a fix on this cluster manager."""
    for topic, fix in fixes.items() if problems else ():
        wording, nodes = _WORDINGS[topic], defaultdict[str | None, list[str]](list)
        for node, own in sorted(problems.items()):
            nodes[own.get(topic)].append(node)
        sound, unsaid = nodes.pop("", []), nodes.pop(None, [])
        if nodes:
            is_unset = topic == SetupTopic.RESET and {*nodes} == {UNSET}
            most = max(nodes, key=lambda problem: len(nodes[problem]))
            others = ", or the like" if len(nodes) > 1 else ""
            message = f"{wording.lack}: {str(most).rstrip('.')}{others}."
            names = [*nodes.pop(most), *(name for names in nodes.values() for name in names)]
            status = wording.status
            if is_unset:
                status, message = (
                    CheckStatus.WARNING,
                    "No command is set, so a reboot takes its place.",
                )
            yield Check(wording.title, status, message, fix, names)
        elif sound and not unsaid:
            yield Check(wording.title, CheckStatus.OK, f"{wording.sound}.")
        if unsaid:
            is_vital = wording.status is CheckStatus.FAILED
            yield Check(
                wording.title,
                CheckStatus.UNKNOWN if is_vital else CheckStatus.WARNING,
                f"The agent has not checked this on {counted(len(unsaid), 'node')}.",
                "Upgrade it; or if it has only just started, ask again.",
                unsaid,
            )
