"""Writes the settings and the waves of a plan's script."""

import functools
import hashlib
import itertools
import math
import shlex
import textwrap
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from importlib import resources

from nodeward.errors import NodewardError
from nodeward.health import Action, Urgency
from nodeward.kube.pods import Pod
from nodeward.progress import Progress
from nodeward.protocol.maintenance import HOLD, REBOOT, RESET
from nodeward.repair import Cost, Plan, Repair
from nodeward.repair.outlook import CHEAPER_LATER
from nodeward.repair.pricing import Awaited
from nodeward.scheduler.gangs import Gangs
from nodeward.scheduler.state import State
from nodeward.slurm.model import SlurmCluster
from nodeward.views import faults
from nodeward.views.page import printable
from nodeward.views.plan_text import price

_HEAD = """\
#!/usr/bin/env bash
# Carries out the plan that nodeward made at {now:%Y-%m-%d %H:%M} UTC. Read it before you run it.
# It stops at the first failure. Run it again to go on from there. It needs bash 4.4.
set -euo pipefail

# The site's commands. Each gets $node.
RESET_COMMAND=${{RESET_COMMAND-}}   # such as: ssh "$node" sudo nvidia-smi --gpu-reset
REBOOT_COMMAND=${{REBOOT_COMMAND-}} # such as: {reboot}
TASK_COMMAND=${{TASK_COMMAND-}}     # for a task of the site's, named in $task
CHECK_COMMAND=${{CHECK_COMMAND-}}   # optional, such as: ssh "$node" dcgmi diag -r 2

# In seconds.
IDLE_TIMEOUT=${{IDLE_TIMEOUT-86400}}    # for work to finish
RETURN_TIMEOUT=${{RETURN_TIMEOUT-1800}} # for a node to come back
NOTICE_TIMEOUT=${{NOTICE_TIMEOUT-1800}} # the most that a job gets for its checkpoint
POLL=${{POLL-5}}
STATE_DIR=${{STATE_DIR-${{XDG_STATE_HOME-$HOME/.local/state}}/nodeward/plan-{id}}} # what has been done
"""
_KUBERNETES = """\
DRAIN_TIMEOUT=${{DRAIN_TIMEOUT-1800}}
PLACE_TIMEOUT=${{PLACE_TIMEOUT-300}} # for an evicted pod's replacement to get a node
read -ra KUBECTL <<<"${{KUBECTL-kubectl}}" # add --context, unless the current one is right

# The GPUs that each node must offer before it returns.
declare -A GPUS=({gpus}
)
# The workloads that may turn up on any node: those that wait, and then those that are moved.
MOVED=({waiting}
)
"""
_VARIABLES = {RESET: "RESET_COMMAND", REBOOT: "REBOOT_COMMAND"}
_KEYWORDS = frozenset({"do", "done", "elif", "else", "esac", "fi", "then"})


def for_kubernetes(plan: Plan, state: State, now: datetime) -> str:
    nodes = [state.nodes[state.number[repair.node]] for repair in plan.repairs]
    gpus = {
        node.name: " ".join(
            name.replace(".", r"\.") + f"={count}" for name, count in node.gpus.items()
        )
        for node in nodes
    }
    entries = "".join(f"\n  [{_quote(node)}]={_quote(own)}" for node, own in gpus.items())
    waiting = "".join(f"\n  {_quote(each)}" for each in sorted({*map(_workload, state.waiting)}))
    settings = _KUBERNETES.format(gpus=entries, waiting=waiting)
    first = [repair.node for repair in plan.repairs if repair.components]
    cordoned = [node.name for node in nodes if node.spec.unschedulable]
    head = _head(plan, now, 'ssh "$node" sudo systemctl reboot', settings, cordoned, "kubernetes")
    return head + _body(plan, first, _KubernetesWaves(state).lines)


def for_slurm(plan: Plan, cluster: SlurmCluster, now: datetime) -> str:
    names = {repair.node for repair in plan.repairs}
    out = [node.name for node in cluster.nodes if node.name in names and not node.in_service]
    settings = f"REASON='planned repair {_id(plan, now)}'\n"
    first = [repair.node for repair in plan.repairs if repair.urgency is Urgency.NOW]
    said = {job.id: job.progress for job in cluster.jobs or ()}
    head = _head(plan, now, 'scontrol reboot "$node"', settings, out, "slurm")
    return head + _body(plan, first, functools.partial(_slurm_wave, said))


def _id(plan: Plan, now: datetime) -> str:
    return hashlib.sha256(f"{now} {[r.node for r in plan.repairs]}".encode()).hexdigest()[:8]


def _head(
    plan: Plan, now: datetime, reboot: str, settings: str, out: Sequence[str], manager: str
) -> str:
    if odd := [
        r.node
        for r in plan.repairs
        if r.node[:1] in "-." or "/" in r.node or not r.node.isprintable()
    ]:
        raise NodewardError(f"{odd[0]!r} is no name of a node that a script can use")
    folder = resources.files(__package__)
    functions = [(folder / f"{name}.sh").read_text() for name in ("common", manager)]
    already = f"CORDONED=({_join(out)}) # out of service already, and left so\n"
    return "\n".join(
        [
            _HEAD.format(now=now, reboot=reboot, id=_id(plan, now)) + settings + already,
            *functions,
            "",
        ]
    )


def _body(
    plan: Plan, first: Sequence[str], wave_lines: Callable[[Sequence[Repair]], Iterable[str]]
) -> str:
    ready = [repair for repair in plan.repairs if repair.wave]
    needed = {_VARIABLES.get(task, "TASK_COMMAND") for repair in ready for task in _tasks(repair)}
    lines = [*_call("need", sorted(needed))]
    if first:
        lines += [
            "",
            "# No displaced work may land on a faulty node, so these go out of service first.",
        ]
        lines += _call("cordon", first)
    for number, group in itertools.groupby(ready, lambda repair: repair.wave):
        wave = list(group)
        lines += ["", f"# Wave {number}", *(line for repair in wave for line in _about(repair))]
        lines += [f"say 'Wave {number}'", *wave_lines(wave), *map(_repair_call, wave), "await_all"]
    held = plan.repairs[len(ready) :]
    for repair in held:
        lines += ["", "# Held, so neither drained nor repaired:", *_about(repair)]
        lines += (
            line for hold in repair.holds for line in _comment(f"To release it: {hold.release}.")
        )
    ending = f"The plan is done, but for {len(held)} held." if held else "The plan is done."
    return "\n".join([*lines, "", f"say '{ending}'", ""])


def _tasks(repair: Repair) -> list[str]:
    if repair.action.by_hand:
        return []
    own = [RESET if repair.action is Action.RESET_GPU else REBOOT] if repair.components else []
    return list(
        dict.fromkeys([*(own if REBOOT not in repair.maintenance else []), *repair.maintenance])
    )


def _repair_call(repair: Repair) -> str:
    if repair.action.by_hand:
        work = faults.need(repair.action, None).text if repair.components else HOLD
        return _join(["park", repair.node, work])
    return _join(["beside", "repair", repair.node, *_tasks(repair)])


def _about(repair: Repair) -> Iterator[str]:
    need = faults.need(repair.action, repair.urgency).text if repair.components else "maintenance"
    return _comment(
        " ".join([f"{repair.node}: {need}.", repair.reason, *repair.notes, price(repair)])
    )


def _comment(text: str) -> Iterator[str]:
    wrapped = textwrap.wrap(printable(text), 96, break_long_words=False, break_on_hyphens=False)
    return (f"#   {line}" for line in wrapped)


def _call(command: str, words: Iterable[str], *fixed: str) -> list[str]:
    """Write a call over as many lines as it needs, or none if there are no words for it."""
    if not (quoted := list(map(_quote, words))):
        return []
    lines = [_join([command, *fixed])]
    for word in quoted:
        if len(lines[-1]) + len(word) > 96:
            lines[-1:] = [f"{lines[-1]} \\", " "]
        lines[-1] += f" {word}"
    return lines


def _quote(word: str) -> str:
    """Quote what bash would take for syntax, and what a reader or shellcheck would."""
    return f"'{word}'" if word in _KEYWORDS else shlex.quote(word)


def _join(words: Iterable[str]) -> str:
    return " ".join(map(_quote, words))


def _checkpoints_awaited(wave: Sequence[Repair]) -> dict[str, str]:
    """Map each job at whose next checkpoint a wave goes ahead to one of its nodes."""
    return {
        repair.cost.awaited_job: repair.node
        for repair in wave
        if repair.outlook.startswith(CHEAPER_LATER)
        and repair.cost.awaits is Awaited.CHECKPOINT
        and repair.cost.awaited_job
    }


def _patience(said: Progress) -> str:
    """Give a job until it has missed a checkpoint."""
    return str(math.ceil(2 * (said.interval or 0)))


def _slurm_wave(said: Mapping[str, Progress], wave: Sequence[Repair]) -> Iterator[str]:
    notices = {job: notice for r in wave for job in r.requeues if (notice := said[job].notice)}
    yield from _call("cordon", [repair.node for repair in wave])
    for job, node in _checkpoints_awaited(wave).items():
        yield from _call("next_checkpoint", [job], node, _patience(said[job]))
    for repair in wave:
        for job in filter(notices.__contains__, repair.requeues):
            yield from _call("notify", [job], repair.node, str(math.ceil(notices[job])))
            yield from _call("requeue", [job], repair.node)
        yield from _call("requeue", [j for j in repair.requeues if j not in notices], repair.node)
    yield from (_join(["drain", repair.node]) for repair in wave)


class _KubernetesWaves:
    """Names pods by their controllers, since a pod that has moved has a new name."""

    def __init__(self, state: State) -> None:
        self._state, self._pods = state, state.cluster.all(Pod)
        self._waiting = {_workload(pod) for pod in state.waiting}

    def _workloads(self, keys: Iterable[str]) -> set[str]:
        return {_workload(self._pods[key]) for key in keys if key in self._pods}

    def lines(self, wave: Sequence[Repair]) -> Iterator[str]:
        moves = [move for repair in wave for move in repair.impact.moved]
        stranded = self._workloads(each.pod for repair in wave for each in repair.impact.pending)
        self._waiting |= stranded
        yield from _call("expect_room", sorted({move.to for move in moves}))
        for repair in wave:
            residents = (each.pod for each in self._state.on(self._state.number[repair.node]))
            own = {_workload(pod) for pod in residents if not pod.belongs_to_node}
            yield from _call("expect", [repair.node, *sorted(own)])
        yield from _call("cordon", [repair.node for repair in wave])
        for job, node in _checkpoints_awaited(wave).items():
            members, said = self._job(job)
            yield from _call("next_checkpoint", members, node, _patience(said))
        for repair in wave:
            yield from _call("await", repair.awaits, repair.node)
            yield from self._make_room(repair)
            yield from self._notify(repair)
            loses = any(hold.cost is Cost.LOSS for hold in repair.accepted) or repair.killed
            yield _join(["drain", repair.node, *(["--force"] if loses else [])])
        moved = self._workloads(move.pod for move in moves)
        yield from _call("expect_placed", sorted(moved - self._waiting))
        yield from _call("moved", sorted(moved | stranded))

    def _job(self, name: str) -> tuple[list[str], Progress]:
        """Return the pods of a gang, or one pod, with what they say of their progress."""
        gangs = self._state.index(Gangs).members
        pods = [self._pods[name]] if name in self._pods else [e.pod for e in gangs.get(name, ())]
        said = Progress.joined(Progress.of_annotations(pod.annotations) for pod in pods)
        return sorted(pod.key for pod in pods), said

    def _notify(self, repair: Repair) -> Iterator[str]:
        for members, said in map(self._job, repair.stops):
            if said.notice:
                yield from _call("notify", members, repair.node, str(math.ceil(said.notice)))

    def _make_room(self, repair: Repair) -> Iterator[str]:
        for donor in sorted({move.source for move in repair.makes_room}):
            pods = [move.pod for move in repair.makes_room if move.source == donor]
            yield from _call("move_off", pods, donor)
            yield from _call("expect_placed", sorted(self._workloads(pods) - self._waiting))
            yield _join(["reopen", donor])


def _workload(pod: Pod) -> str:
    owner = pod.controller
    return f"{owner.kind}/{pod.namespace}/{owner.name}" if owner else f"Pod/{pod.key}"
