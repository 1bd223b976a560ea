"""Sorts a fleet's history into one for each card, and marks the faults that a repair has cured."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import msgspec
from msgspec import Struct

from nodeward.health.records import DeviceReading, RecordedRepair
from nodeward.logs import Burst, History, Identity, Kind, Moment


class Cure(NamedTuple):
    """The first boot or recorded repair after a fault, on the fault's timeline."""

    at: float
    dated: bool
    recorded: bool = False


class Fault(NamedTuple):
    burst: Burst
    cure: Cure | None


class Card(Struct, frozen=True):
    """The device that is in a slot now, with its own history alone."""

    host: str
    pci: str | None
    uuid: str | None = None
    serial: str | None = None
    faults: list[Fault] = []
    readings: list[DeviceReading] = []
    """Oldest first."""
    serviced: float = 0
    """When it was last booted or repaired, in epoch seconds."""
    new: bool = False
    """Whether it took the place of a card that had faults."""


class _Slot(Struct):
    bursts: list[Burst] = []
    identities: list[Identity] = []
    readings: list[DeviceReading] = []


_Boots = dict[tuple[bool, int], float]
"""One host's, by whether they are dated and by how many came later."""


def cards_of(
    history: History, readings: Iterable[DeviceReading], repairs: Sequence[RecordedRepair]
) -> list[Card]:
    boots: dict[str, _Boots] = defaultdict(dict)
    for boot in history.boots:
        boots[boot.host][boot.moment.dated, boot.moment.boots_since] = boot.moment.at
    recorded: dict[str, list[RecordedRepair]] = defaultdict(list)
    for repair in sorted(repairs, key=lambda repair: repair.time):
        recorded[repair.host].append(repair)
    cards = [
        _card(host, pci, slot, boots[host], [r for r in recorded[host] if r.pci in (None, pci)])
        for (host, pci, _), slot in _slots(history, readings).items()
    ]
    return _follow_moves(cards, history.identities)


def _slots(
    history: History, readings: Iterable[DeviceReading]
) -> dict[tuple[str, str | None, str | None], _Slot]:
    """By host and PCI address, or by UUID where a reading gives nothing else."""
    slots: dict[tuple[str, str | None, str | None], _Slot] = defaultdict(_Slot)
    for burst in history.bursts:
        if burst.kind is not Kind.OOM_KILL:
            slots[burst.host, burst.pci, None].bursts.append(burst)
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
        slots[host, pci, None if pci else reading.uuid].readings.append(reading)
    return slots


def _recency(moment: Moment) -> tuple[int, bool, float]:
    return -moment.boots_since, moment.dated, moment.at


def _latest(burst: Burst) -> float:
    """The latest that it can have happened, in epoch seconds."""
    return burst.last.at if burst.last.dated else burst.file_date


def _card(
    host: str, pci: str | None, slot: _Slot, boots: _Boots, repairs: list[RecordedRepair]
) -> Card:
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
    return Card(
        host,
        pci,
        uuid,
        next(filter(None, reversed(serials)), None),
        [Fault(burst, _cure(burst, boots, repairs)) for burst in own],
        readings,
        serviced=max([boots.get((True, 0), 0), *(repair.time.timestamp() for repair in repairs)]),
        new=len(own) < len(slot.bursts),
    )


def _present_uuid(
    names: list[Identity], readings: list[DeviceReading], swapped: float
) -> str | None:
    claims = [(r.time.timestamp(), r.uuid) for r in readings if r.uuid]
    if names:
        last = names[-1].moment
        claims.append((last.at if last.dated else 1, names[-1].uuid or ""))
    when, uuid = max(claims, default=(0, None))
    return uuid if when > swapped else None


def _uuid_at(moment: Moment, names: list[Identity]) -> str | None:
    """The card named last before this moment or in its boot, or failing that, first after."""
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


def _follow_moves(cards: list[Card], identities: list[Identity]) -> list[Card]:
    """A card that was moved takes its wear along, and its old slot starts clean."""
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
            cards[home] = msgspec.structs.replace(
                cards[home], faults=old.faults + cards[home].faults
            )
            cards[place] = Card(old.host, old.pci, new=True)
    return cards
