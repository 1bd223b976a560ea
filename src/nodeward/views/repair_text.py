"""A live repair's sentences, for the terminal and the fleet page alike. Backticks mark what can be typed."""

from collections.abc import Sequence
from datetime import datetime, tzinfo

from nodeward.protocol.repairs import CauseName, Cost, Hit, Phase
from nodeward.repair.flow import Switch
from nodeward.repair.flow.listing import Listed, ListedMaintenance
from nodeward.views import faults
from nodeward.views.plan_text import cost_of_waiting, gpu_hours
from nodeward.words import all_of, counted, some_of

PAUSED = "Repairs are paused; `nodeward repairs resume` goes on."


def moment(time: datetime | None, zone: tzinfo | None = None) -> str:
    """Word a time with its zone, by default this machine's."""
    return f"{time.astimezone(zone):%Y-%m-%d %H:%M:%S %Z}" if time else ""


def rights(enabled: Sequence[str | Switch]) -> str:
    return f"may {some_of(enabled)}" if enabled else "only observes"


def brake(reason: str) -> str:
    return f"{reason} `nodeward repairs approve NODE` lets one through."


def error(node: str, why: str) -> str:
    return f"The controller cannot deal with {node}: {why}"


def silent(count: int, names: Sequence[str]) -> str:
    """Name the nodes whose agent is silent. There can be more than have been named."""
    agents = counted(count, "node's agent is", "nodes' agents are")
    listed = [*names, f"{count - len(names):,} more"] if count > len(names) else names
    return f"{agents} silent, so nothing is known of {all_of(listed)}."


def untested(nodes: Sequence[str], most: int | None) -> str:
    names = some_of(nodes, most or len(nodes))
    return f"{counted(len(nodes), 'node was', 'nodes were')} returned untested: {names}. `nodeward doctor` says why."


def need(repair: Listed) -> str:
    if repair.cause is CauseName.MAINTENANCE:
        return "maintenance"
    if repair.cause is CauseName.WITHDRAWN:
        return faults.RESTART_PLUGIN
    if not repair.open:
        return faults.action_name(repair.action, repair.gpus)
    return faults.need(repair.action, repair.urgency, repair.gpus).text


def reasons(repair: Listed) -> list[str]:
    """Say why a repair stands where it does, and what it costs."""
    lines = [repair.reason]
    if repair.phase is Phase.NOTICED and repair.cause is not CauseName.MAINTENANCE:
        lines += [hold.reason for hold in repair.holds]
    if repair.phase is Phase.NOTICED and repair.moves and not repair.holds:
        lines.append(f"Draining would move {counted(len(repair.moves), 'pod')}, with room for all.")
    if repair.outlook and (cost := repair.cost):
        loss = gpu_hours(cost.drain_gpu_hours)
        lines.append(f"Draining now loses {loss}. {cost_of_waiting(cost.idle_gpus)}")
    return list(filter(None, dict.fromkeys([*lines, repair.outlook])))


def victims(repair: Listed) -> list[str]:
    """Name the pods or jobs that the fault has hit."""
    return [name if how is Hit.CERTAIN else f"{name} ({how})" for name, how in repair.hit.items()]


def advice(repair: Listed) -> str:
    """Say what a person can do about a repair, if anything."""
    approve = f"`nodeward repairs approve {repair.node}`"
    release = f"`nodeward repairs release {repair.node}`"
    if repair.phase is Phase.STUCK:
        return f"{approve} tries again; {release} returns it as it is."
    if repair.phase is Phase.REPLACING:
        return f"It returns by itself once the card is swapped; {release} returns it as it is."
    if repair.phase is Phase.SERVICING and repair.cause is CauseName.MAINTENANCE:
        return f"{release} checks it and returns it."
    if repair.phase is Phase.SERVICING:
        return f"It returns by itself once the part stays well; {release} returns it as it is."
    if not repair.holds and repair.outlook:
        return f"To go ahead now: {approve}."
    if not is_held(repair):
        return ""
    ways = [hold.release for hold in repair.holds]
    if not repair.approved_by and any(hold.cost is not Cost.BUDGET for hold in repair.holds):
        ways.append(f"or {approve}")
    return f"To release it: {'; '.join(ways)}."


def is_held(repair: Listed) -> bool:
    """Say whether a cost holds it. Maintenance is held before its node leaves service."""
    is_planned = repair.cause is CauseName.MAINTENANCE and repair.phase is Phase.NOTICED
    return repair.held or (is_planned and bool(repair.holds))


def awaits_turn(repair: Listed) -> bool:
    """Say whether it is one of the many nodes that maintenance has yet to come to."""
    is_calm = not (repair.holds or repair.outlook or repair.needs_person)
    return repair.cause is CauseName.MAINTENANCE and repair.phase is Phase.NOTICED and is_calm


def progress(request: ListedMaintenance, zone: tzinfo | None = None) -> list[str]:
    others = {"under way": request.under_way, "held": request.held, "skipped": request.skipped}
    counts = [f"{request.done:,} of {counted(request.nodes, 'node')} done"]
    counts += [f"{count:,} {word}" for word, count in others.items() if count]
    if request.failed:
        counts.append(f"failed on {all_of(request.failed)}")
    window = {"Not before": request.not_before, "Not after": request.not_after}
    limits = [f"{word} {moment(time, zone)}." for word, time in window.items() if time]
    lines = [request.reason, " ".join([f"{', '.join(counts)}.", *limits]), request.message]
    return list(filter(None, lines))
