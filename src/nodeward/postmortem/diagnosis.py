"""Weighs what is known of one attempt into a cause.

The rules are tried in order, and the first that answers decides. The machine comes before the
program, since a fault shows in a program as any error at all.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from nodeward.postmortem.answers import Cause, Certainty
from nodeward.postmortem.encounters import Encounter, Encounters
from nodeward.postmortem.nodes import Gravity, NodeFault, NodeHistories, began
from nodeward.postmortem.output import Points, Sign
from nodeward.postmortem.runs import DIES_WITHIN, HANGS_FOR, Attempt, Ending, Rank
from nodeward.protocol.repairs import Hit
from nodeward.words import all_of, some_of

CERTAIN, LIKELY, POSSIBLE = Certainty.CERTAIN, Certainty.LIKELY, Certainty.POSSIBLE
_KILLED, _STOPPED = (9, 128 + 9), (15, 128 + 15, 128 + 2, 128 + 1)
"""Exit statuses for a signal from outside. sacct's text takes the 128 off."""


class Finding(NamedTuple):
    cause: Cause
    certainty: Certainty
    text: str
    """Completes a sentence that begins with the job's name."""
    steps: Sequence[str] = ()
    node: str | None = None
    fault: NodeFault | None = None


class Death(NamedTuple):
    attempt: Attempt
    first: Rank
    """The rank that died first."""
    seen: Encounters
    nodes: NodeHistories
    signs: Sequence[Sign]

    def sign(self, *points: Points) -> Sign | None:
        return next((sign for sign in self.signs if sign.points in points), None)

    @property
    def usual_lag(self) -> float:
        """A gang hangs where a lone process dies, and a node is given up only after minutes."""
        lingers = len(self.attempt.ranks) > 1 or self.first.ending is Ending.NODE_LOST
        return HANGS_FOR if lingers else DIES_WITHIN

    @property
    def only_node(self) -> str | None:
        """The node of the first rank, unless Slurm does not tell that from the others."""
        return None if self.attempt.slurm and self.attempt.nodes[1:] else self.first.node or None


def resubmit(attempt: Attempt, node: str | None) -> list[str]:
    if node is None:
        return ["Resubmit it."]
    how = f"with --exclude={node}" if attempt.slurm else f"and keep it off {node}"
    return [
        f"Resubmit it, {how} until that is repaired.",
        f"`nodeward scan` on its log says what {node} needs.",
    ]


def _of_hardware(
    death: Death, met: Encounter, certainty: Certainty, how: str = "died of"
) -> Finding:
    fault = met.fault
    text = f"{how} a fault on {fault.node}: {fault.text}"
    return Finding(
        Cause.HARDWARE, certainty, text, resubmit(death.attempt, fault.node), fault.node, fault
    )


def _held_a_failed_gpu(death: Death) -> Finding | None:
    """A fault that certainly hit it outweighs a later stop by the cluster manager, but not its own memory."""
    ending = death.first.ending
    if ending.is_for_memory:
        return None
    held = [met for met in death.seen.of(Gravity.BREAKS, Gravity.STOPS) if met.hit is Hit.CERTAIN]
    if met := next((met for met in held if _leaves_no_doubt(death, met)), None):
        return _of_hardware(death, met, CERTAIN)
    was_stopped = ending.is_explained and ending is not Ending.NODE_LOST
    for met in held:
        if met.fault.gravity is Gravity.BREAKS or met.within(DIES_WITHIN):
            return _of_hardware(
                death, met, LIKELY, "was stopped after" if was_stopped else "died of"
            )
    return None


def _leaves_no_doubt(death: Death, met: Encounter) -> bool:
    ending, breaks = death.first.ending, met.fault.gravity is Gravity.BREAKS
    if ending.is_explained and ending is not Ending.NODE_LOST and not (breaks and death.seen.drain):
        return False
    if death.sign(Points.PROGRAM) and not met.within(DIES_WITHIN):
        return False
    # A program's bad access can hang a GPU, as when Xid 109 follows Xid 13.
    for error, *_ in death.seen.of(Gravity.PROGRAM):
        is_same_gpu = (error.node, error.pci) == (met.fault.node, met.fault.pci)
        if is_same_gpu and 0 < began(met.fault) - began(error) <= DIES_WITHIN:
            return False
    return met.within(HANGS_FOR if breaks else death.usual_lag)


def _drained(death: Death) -> Finding | None:
    ending, repair = death.first.ending, death.seen.drain
    if not repair or ending.is_for_memory or ending in (Ending.PREEMPTED, Ending.TIME_LIMIT):
        return None
    verb = "requeued" if death.attempt.slurm else "evicted"
    text = (
        f"was {verb} by nodeward, which drained {repair.node} for this: {repair.fault.rstrip('.')}"
    )
    steps = [
        "Resubmit it, unless it has restarted. A job can ask for notice of a drain: see checkpoint-notice."
    ]
    return Finding(Cause.EVICTED, CERTAIN, text, steps, repair.node)


def _out_of_memory(death: Death) -> Finding | None:
    rank, kill = death.first, death.seen.oom_kill
    is_own, was_killed = bool(kill and kill.is_own), rank.exit_code in _KILLED
    has_sign = is_own or (kill and was_killed) or death.sign(Points.MEMORY)
    if not (rank.ending.is_for_memory or (rank.ending is Ending.FAILED and has_sign)):
        return None
    certainty = CERTAIN if rank.ending.is_for_memory or (is_own and was_killed) else LIKELY
    if rank.ending is Ending.NODE_MEMORY or (kill and kill.line.scope == "node"):
        node = kill.node if kill else rank.node
        if not (is_own or rank.ending is Ending.NODE_MEMORY):
            certainty = LIKELY
        steps = [
            "Ask for as much memory as it uses, so that the node holds that much for it, and resubmit it."
        ]
        return Finding(
            Cause.NODE_MEMORY,
            certainty,
            f"was killed because {node} ran out of memory",
            steps,
            node,
        )
    steps = [rank.memory_advice or "Raise its memory limit, or find the leak."]
    if death.seen.not_covered and not kill:
        certainty = LIKELY
        steps.append(
            "It looks the same if the whole node runs out. The kernel's log, as PATH, tells which."
        )
    return Finding(
        Cause.MEMORY_LIMIT, certainty, "was killed at its memory limit", steps, death.only_node
    )


_STOPS = {
    Ending.EVICTED: (Cause.EVICTED, "was evicted", "Resubmit it, unless it has restarted."),
    Ending.PREEMPTED: (
        Cause.PREEMPTED,
        "was preempted by work of a higher priority",
        "Resubmit it, unless it has restarted. Only a higher priority keeps that from happening again.",
    ),
    Ending.TIME_LIMIT: (
        Cause.TIME_LIMIT,
        "reached its time limit",
        "Raise its time limit, or have it resume from a checkpoint.",
    ),
    Ending.CANCELLED: (
        Cause.UNKNOWN,
        "was cancelled, and did not fail by itself",
        "Ask whoever cancelled it.",
    ),
}


def _stopped(death: Death) -> Finding | None:
    if not (known := _STOPS.get(death.first.ending)):
        return None
    cause, text, step = known
    if death.attempt.slurm and cause is Cause.EVICTED:
        text, step = "was requeued, by a person, a script or Slurm itself", "Let it run again."
    certainty = Certainty.UNKNOWN if cause is Cause.UNKNOWN else CERTAIN
    return Finding(cause, certainty, f"{text} ({death.first.said})", [step], death.only_node)


def _near_a_fault(death: Death) -> Finding | None:
    """A fault that may have hit it counts if the end came soon, and the program names no error of its own."""
    is_lost, vouched = death.first.ending is Ending.NODE_LOST, death.sign(Points.HARDWARE)
    if death.sign(Points.PROGRAM) and not (is_lost or vouched):
        return None
    fatal = death.seen.of(Gravity.BREAKS, Gravity.STOPS)
    if is_lost:
        fatal += (met for met in death.seen.missed if _came_during(met.fault, death.first))
    near = [met for met in fatal if met.within(HANGS_FOR)] or [m for m in fatal if m.lag is None]
    if not near:
        return None
    # A GPU that is lost takes its links with it.
    met = min(
        near, key=lambda m: (not m.within(death.usual_lag), m.fault.gravity is not Gravity.BREAKS)
    )
    if met.within(death.usual_lag) and death.first.ending is not Ending.GONE:
        return _of_hardware(death, met, CERTAIN if vouched and met.fault.on_gpu else LIKELY)
    if any(each.within(DIES_WITHIN) for each in death.seen.of(Gravity.PROGRAM)):
        return None
    return _of_hardware(death, met, LIKELY if vouched else POSSIBLE)


def _came_during(fault: NodeFault, rank: Rank) -> bool:
    """One that takes the node down need not be on the job's GPU."""
    return bool(rank.start and rank.end and rank.start <= began(fault) <= rank.end)


def _restarts_on_a_broken_gpu(death: Death) -> Finding | None:
    """A container keeps its pod's GPUs, and the run that the fault ended is soon forgotten."""
    for met in death.seen.broken_already:
        since, fault = met.rank.held_since, met.fault
        if since and since <= began(fault) and fault.gravity is Gravity.BREAKS:
            certainty = LIKELY if met.hit is Hit.CERTAIN else POSSIBLE
            found = _of_hardware(death, met, certainty, "fails at every restart since")
            return found._replace(
                steps=[f"Delete {met.rank.name}, which keeps its GPUs.", *found.steps]
            )
    return None


def _lost_its_node(death: Death) -> Finding | None:
    if death.first.ending is not Ending.NODE_LOST:
        return None
    node = death.only_node
    text = f"lost {node or 'one of its nodes'}, which crashed, was cut off or was set down ({death.first.said})"
    look = (
        f"`sacctmgr show event` says {'why' if node else 'which node it was, and why'}."
        if death.attempt.slurm
        else f"Look at {node}'s console."
    )
    return Finding(Cause.HARDWARE, LIKELY, text, ["Resubmit it.", look], node)


def _printed_a_fault(death: Death) -> Finding | None:
    sign = death.sign(Points.HARDWARE) or death.sign(Points.MAYBE_HARDWARE, Points.PROGRAM)
    if sign is None or sign.points is Points.PROGRAM:
        return None
    certainty = LIKELY if sign.points is Points.HARDWARE else POSSIBLE
    steps = resubmit(death.attempt, death.only_node)
    return Finding(
        Cause.HARDWARE,
        certainty,
        f"died of {sign.meaning}, by its own output",
        steps,
        death.only_node,
    )


def _program_xid(death: Death) -> Finding | None:
    near = [
        met
        for met in death.seen.of(Gravity.PROGRAM)
        if met.within(HANGS_FOR if met.hit is Hit.CERTAIN else DIES_WITHIN)
    ]
    if not (met := next(iter(near), None)):
        return None
    fault, sign = met.fault, death.sign(Points.PROGRAM, Points.MAYBE_PROGRAM)
    if (record := death.nodes.record_of(fault)) and not death.sign(Points.PROGRAM):
        text = (
            f"died of an error on {fault.node} that is usually a program's own: {fault.text}. "
            f"But that GPU has a record of faults: {record}"
        )
        steps = [
            *resubmit(death.attempt, fault.node)[:1],
            "If it fails alike elsewhere, debug the program.",
        ]
        return Finding(Cause.HARDWARE, POSSIBLE, text, steps, fault.node, fault)
    certainty = CERTAIN if met.hit is Hit.CERTAIN and sign else LIKELY
    steps = [
        (sign and sign.advice)
        or "Debug the program: CUDA_LAUNCH_BLOCKING=1 or compute-sanitizer finds the kernel."
    ]
    text = f"died of its own error on {fault.node}: {fault.text}"
    return Finding(Cause.APPLICATION, _hedged(death, certainty), text, steps, fault.node, fault)


def _hedged(death: Death, certainty: Certainty) -> Certainty:
    """Blame a program less surely where a fault could have gone unseen, or came close."""
    fatal = death.seen.of(Gravity.BREAKS, Gravity.STOPS)
    came_close = any(met.fault.gravity is Gravity.BREAKS or met.within(HANGS_FOR) for met in fatal)
    if came_close or any(death.seen.near_misses()) or death.seen.not_covered or death.seen.oom_kill:
        return LIKELY if death.sign(Points.PROGRAM) else POSSIBLE
    return certainty


def _printed_its_error(death: Death) -> Finding | None:
    sign = death.sign(Points.PROGRAM)
    if not (sign or death.seen.not_covered):
        sign = death.sign(Points.MAYBE_PROGRAM)
    if sign is None:
        return None
    certainty = CERTAIN if sign.points is Points.PROGRAM and death.seen.has_logs() else LIKELY
    steps = [sign.advice or f"Debug the program, from {sign.source}."]
    text = f"died of {sign.meaning}"
    return Finding(Cause.APPLICATION, _hedged(death, certainty), text, steps, death.only_node)


def _suspect_part(death: Death) -> Finding | None:
    met = next((met for met in death.seen.of(Gravity.SUSPECT) if met.within(DIES_WITHIN)), None)
    return _of_hardware(death, met, POSSIBLE) if met else None


def _nothing_else(death: Death) -> Finding:
    """Blame the program only if it exited by itself, and every node was watched."""
    rank, node, steps = death.first, death.only_node, []
    if not death.signs and rank.node:
        logs = f"`kubectl logs -n {rank.name.replace('/', ' ')}`"
        steps.append(
            f"{'Its output' if death.attempt.slurm else logs} may tell more; give it with --job-output."
        )
    if unseen := death.seen.not_covered:
        why = (
            f"no log covers {some_of(unseen)} when it ended" if rank.end else "its end has no date"
        )
        text = f"failed ({rank.said}), and nodeward cannot tell why: {why}"
        steps = [*_how_to_cover(unseen, death.nodes), *steps] if rank.end else steps
    elif rank.ending is Ending.GONE or not death.attempt.nodes:
        text = f"has ended ({rank.said}), and nodeward cannot tell why"
    elif rank.exit_code in (*_KILLED, *_STOPPED):
        text = f"was killed by a signal ({rank.said}), and nodeward cannot tell whose"
        steps.insert(
            0, "Look for a person, a failed liveness probe, or a kill for memory that no log shows."
        )
    elif death.sign(Points.ELSEWHERE):
        text = "timed out waiting for one of its ranks, and nothing shows why that one stopped"
        steps.insert(
            0, "Give every rank's output. PyTorch's flight recorder shows which rank fell behind."
        )
    else:
        certainty = _hedged(death, LIKELY if death.seen.has_logs() else POSSIBLE)
        text = f"failed by itself ({rank.said}): its nodes show no fault that explains it"
        return Finding(Cause.APPLICATION, certainty, text, ["Debug the program.", *steps], node)
    return Finding(Cause.UNKNOWN, Certainty.UNKNOWN, text, steps, node)


def _how_to_cover(unseen: Sequence[str], nodes: NodeHistories) -> list[str]:
    steps = [
        f"Give the log of {all_of(unseen)} as PATH. It needs lines from before and after the job's "
        "end, so use all of `journalctl -o short-iso`, not only the kernel's lines."
    ]
    if given := [node for node in unseen if nodes.watches.get(node)]:
        steps.append(
            f"What was read of {all_of(given)} is from another time. If the job's times or the "
            "log's are in another zone than this machine's, --timezone sets it."
        )
    if nodes.strays and not all(nodes.watches.get(node) for node in unseen):
        steps.append(
            f"If the log of {some_of(nodes.strays)} is one of those, it goes by another name. "
            "Where a log's lines name no host, --host does."
        )
    return steps


_RULES: list[Callable[[Death], Finding | None]] = [
    _held_a_failed_gpu,
    _drained,
    _out_of_memory,
    _stopped,
    _near_a_fault,
    _lost_its_node,
    _restarts_on_a_broken_gpu,
    _printed_a_fault,
    _program_xid,
    _printed_its_error,
    _suspect_part,
]


def cause_of_death(death: Death) -> Finding:
    return next(filter(None, (rule(death) for rule in _RULES)), None) or _nothing_else(death)
