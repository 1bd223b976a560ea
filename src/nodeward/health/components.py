"""Sorts a fleet's history into one for each component, and marks the faults that were cured."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import datetime

from msgspec import Struct
from msgspec.structs import replace

from nodeward.logs import Burst, History, Identity, Moment
from nodeward.protocol.actions import Device
from nodeward.sources import BY_KIND
from nodeward.sources.base import FaultSource, Policy
from nodeward.sources.model import Component, Cure, Fault, Reading, slot_of


class RecordedRepair(Struct, frozen=True):
    """A reset or a swap, neither of which leaves a line in the log."""

    host: str
    pci: str | None
    """Without its function. None for the whole host."""
    time: datetime
    replaced: bool = False
    gpus_only: bool = False
    """Whether it was a GPU reset, which does nothing for any other component."""

    def covers(self, device: Device, pci: str | None) -> bool:
        at_address = self.pci in (None, pci and slot_of(pci))
        return at_address and (device.is_accelerator or not self.gpus_only)


class _Slot(Struct):
    device: Device = Device.GPU
    bursts: list[Burst] = []
    identities: list[Identity] = []
    readings: list[Reading] = []


_Slots = dict[tuple[str, str | None, str | None], _Slot]
"""By host and PCI address, or by UUID where a reading gives nothing else."""
_Boots = dict[tuple[bool, int], float]
"""One host's boots, by whether they are dated and by how many came later."""


def components_of(
    history: History, readings: Iterable[Reading], repairs: Sequence[RecordedRepair], policy: Policy
) -> list[Component]:
    boots: dict[str, _Boots] = defaultdict(dict)
    for boot in history.boots:
        boots[boot.host][boot.moment.dated, boot.moment.boots_since] = boot.moment.at
    recorded: dict[str, list[RecordedRepair]] = defaultdict(list)
    for repair in sorted(repairs, key=lambda repair: repair.time):
        recorded[repair.host].append(repair)
    components = []
    for (host, pci, _), slot in _slots(history, readings).items():
        own = [repair for repair in recorded[host] if repair.covers(slot.device, pci)]
        components.append(_component(host, pci, slot, boots[host], own, policy))
    moved = _follow_moves(components, history.identities)
    return [replace(component, faults=sorted(component.faults, key=_onset)) for component in moved]


def _slots(history: History, readings: Iterable[Reading]) -> _Slots:
    slots: _Slots = defaultdict(_Slot)
    by_source: dict[tuple[str, FaultSource], list[Burst]] = defaultdict(list)
    for burst in history.bursts:
        if burst.kind in BY_KIND:
            by_source[burst.host, BY_KIND[burst.kind]].append(burst)
    for (host, source), bursts in by_source.items():
        for burst, device, address in source.locate(bursts):
            pci = address.removesuffix(".0") if address and device.is_accelerator else address
            slots[host, pci, None].bursts.append(burst)
            if device is not Device.GPU:
                slots[host, pci, None].device = device
    places: dict[str | None, tuple[str, str | None]] = {}
    for identity in sorted(history.identities, key=lambda identity: _recency(identity.moment)):
        slots[identity.host, identity.pci, None].identities.append(identity)
        places[identity.uuid] = identity.host, identity.pci
    readings = sorted(readings, key=lambda reading: (reading.time, reading.file))
    places = {r.uuid: (r.host, r.pci) for r in readings if r.pci} | places
    logged = {covered.host for covered in history.coverage}
    for reading in readings:
        host, pci = reading.host, reading.pci
        if reading.uuid and not (pci and host in logged):  # its host may be just a file's name
            host, pci = places.get(reading.uuid, (host, pci))
        slot = slots[host, pci, None if pci else reading.uuid]
        slot.readings.append(reading)
        if slot.device is not Device.NVSWITCH:
            slot.device = reading.device
    # One source may know a device only by its address, and another know that it is a GPU.
    for host, pci, _ in list(slots):
        if pci and pci.endswith(".0") and (gpu := slots.get((host, pci[:-2], None))):
            gpu.bursts += slots.pop((host, pci, None)).bursts
    return slots


def _onset(fault: Fault) -> tuple[object, ...]:
    return fault.burst.first.dated, fault.burst.first.at, fault.burst.origin


def _recency(moment: Moment) -> tuple[int, bool, float]:
    return -moment.boots_since, moment.dated, moment.at


def _latest(burst: Burst) -> float:
    """Return the latest that a burst can have happened, in epoch seconds."""
    return burst.last.at if burst.last.dated else burst.file_date


def _component(
    host: str,
    pci: str | None,
    slot: _Slot,
    boots: _Boots,
    repairs: list[RecordedRepair],
    policy: Policy,
) -> Component:
    swapped = max((r.time.timestamp() for r in repairs if r.replaced), default=0)
    names = [identity for identity in slot.identities if identity.uuid]
    uuid = _present_uuid(names, slot.readings, swapped)
    own = [
        burst
        for burst in slot.bursts
        if _latest(burst) > swapped
        and (not names or not uuid or _uuid_at(burst.last, names) == uuid)
    ]
    readings = [r for r in slot.readings if r.time.timestamp() > swapped and r.uuid in (None, uuid)]
    serials = [
        *(
            i.serial
            for i in slot.identities
            if uuid and names and _uuid_at(i.moment, names) == uuid
        ),
        *(reading.serial for reading in readings),
    ]
    return Component(
        host,
        slot.device,
        pci,
        uuid,
        next(filter(None, reversed(serials)), None),
        [_fault(burst, _cure(burst, boots, repairs), policy) for burst in own],
        readings,
        serviced=max([boots.get((True, 0), 0), *(repair.time.timestamp() for repair in repairs)]),
        new=len(own) < len(slot.bursts),
        answered=max(
            (r.time.timestamp() for r in readings if r.self_dated and not r.lost), default=0
        ),
    )


def _fault(burst: Burst, cure: Cure | None, policy: Policy) -> Fault:
    source, kind, code = BY_KIND[burst.kind], burst.kind, burst.code
    need, text = source.meaning(kind, code, burst.detail)
    return Fault(burst, cure, policy.needs.get((kind, code), need), text, source.label(kind, code))


def _present_uuid(names: list[Identity], readings: list[Reading], swapped: float) -> str | None:
    claims = [(r.time.timestamp(), r.uuid) for r in readings if r.uuid]
    if names:
        last = names[-1].moment
        claims.append((last.at if last.dated else 1, names[-1].uuid or ""))
    when, uuid = max(claims, default=(0, None))
    return uuid if when > swapped else None


def _uuid_at(moment: Moment, names: list[Identity]) -> str | None:
    """Return the card named last before this moment or in its boot, or failing that, first after."""
    comparable = [name for name in names if name.moment.dated == moment.dated]
    same_boot = [name for name in comparable if name.moment.boots_since == moment.boots_since]
    before = [name for name in same_boot or comparable if name.moment.at <= moment.at]
    return (before[-1] if before else (same_boot or comparable or names[-1:])[0]).uuid


def _cure(burst: Burst, boots: _Boots, repairs: list[RecordedRepair]) -> Cure | None:
    last, cures = burst.last, []
    if last.boots_since:
        cures.append(Cure(boots.get((last.dated, last.boots_since - 1), last.at), last.dated))
    for repair in repairs:
        if (at := repair.time.timestamp()) >= _latest(burst):
            cures.append(Cure(at, True, recorded=True))
    return min(cures, default=None)


def _follow_moves(cards: list[Component], identities: list[Identity]) -> list[Component]:
    """Give a card that was moved its earlier faults, and let its old slot start clean."""
    arrived: dict[tuple[str | None, str, str | None], float] = {}
    for name in identities:
        if name.uuid and name.moment.dated:
            key = name.uuid, name.host, name.pci
            arrived[key] = min(name.moment.at, arrived.get(key, name.moment.at))
    homes: dict[str | None, int] = {}

    def arrival(place: int) -> float:
        return arrived.get((cards[place].uuid, cards[place].host, cards[place].pci), 0)

    for place in sorted(range(len(cards)), key=arrival, reverse=True):
        old = cards[place]
        home = homes.setdefault(old.uuid, place)
        # Only a machine that has been down since can have given up its card.
        left = all(
            f.cure and f.burst.last.dated and f.burst.last.at < arrival(home) for f in old.faults
        )
        if old.uuid and old.faults and left and 0 < arrival(place) < arrival(home):
            cards[home] = replace(cards[home], faults=old.faults + cards[home].faults)
            cards[place] = Component(old.host, old.device, old.pci, new=True)
    return cards
