"""From logs to verdicts."""

import re
from collections.abc import Iterator, Sequence
from datetime import datetime, tzinfo

import msgspec

from nodeward import devices, files, health, logs, times
from nodeward.errors import InputError, NodewardError
from nodeward.health import DeviceReading, Policy, RecordedRepair, Scan
from nodeward.logs import History, ReadOptions, Skipped

_REPLACED = {"replaced", "replace", "replace_gpu", "replacement", "swap", "swapped"}
_REPAIRED = {"repaired", "repair", "reset", "reset_gpu", "reboot", "rebooted", "reboot_node"}


def load_policy(path: str | None) -> Policy:
    return (
        health.parse_policy(files.display_name(path), files.read_text(path)) if path else Policy()
    )


def scan(
    paths: Sequence[str],
    options: ReadOptions,
    policy: Policy,
    repairs: Sequence[RecordedRepair] = (),
    progress: logs.Progress | None = None,
) -> Scan:
    if options.since and options.until and options.since > options.until:
        raise NodewardError("--since is later than --until")
    options = msgspec.structs.replace(options, set_aside=devices.is_device_state)
    history, readings = _device_state(logs.read_logs(paths, options, progress), paths, options.zone)
    if until := options.until:
        readings = [r for r in readings if r.time <= until]
        repairs = [r for r in repairs if r.time <= until]
    return health.assess(history, readings, repairs, policy, options.window)


def _device_state(
    history: History, named: Sequence[str], zone: tzinfo | None
) -> tuple[History, list[DeviceReading]]:
    readings, skipped = [], []
    for attachment in history.attachments:
        try:
            readings += devices.read_device_state(attachment, zone)
        except InputError as error:
            if attachment.file in map(files.display_name, named):
                raise
            skipped.append(Skipped(error.file, error.cause))
    warnings = [*history.warnings, *(f"{item.file}: {item.reason}" for item in skipped)]
    return msgspec.structs.replace(
        history, skipped=history.skipped + skipped, warnings=warnings
    ), readings


def recorded_repairs(
    given: Sequence[str], zone: tzinfo | None, now: datetime, *, replaced: bool
) -> Iterator[RecordedRepair]:
    """Each is `HOST[:PCI]@TIME`, or a file: of those, one to a line, or a table."""
    flag = "--replaced" if replaced else "--repaired"
    for text in given:
        if "@" in text and not files.exists(text):
            yield _parse_repair(text, zone, now, replaced, flag)
        elif not files.exists(text):
            raise InputError(flag, f"{text!r} is neither HOST[:PCI]@TIME nor a file")
        else:
            yield from _read_repairs(text, zone, now, replaced)


def _parse_repair(
    text: str,
    zone: tzinfo | None,
    now: datetime,
    replaced: bool,
    file: str,
    place: str | None = None,
) -> RecordedRepair:
    try:
        if not (match := re.fullmatch(r"([^:@\s]+)(?::([^@]+))?@(.+)", text.strip())):
            raise ValueError(f"{text!r} is not HOST[:PCI]@TIME")
        pci = logs.parse_pci(match[2]) if match[2] else None
        return RecordedRepair(match[1], pci, times.parse_moment(match[3], zone, now), replaced)
    except ValueError as error:
        raise InputError(file, str(error), place) from None


def _read_repairs(
    path: str, zone: tzinfo | None, now: datetime, replaced: bool
) -> Iterator[RecordedRepair]:
    from nodeward.tables import Column, parse_table

    name, text = files.display_name(path), files.read_text(path)
    lines = [
        (n, line)
        for n, line in enumerate(text.splitlines(), 1)
        if line.strip()[:1] not in ("", "#")
    ]
    if not lines or re.match(r"\s*[\w.:-]+@", lines[0][1]):
        yield from (
            _parse_repair(line, zone, now, replaced, name, f"line {n}") for n, line in lines
        )
        return
    columns = [
        Column("host", ("node", "hostname", "node name")),
        Column("time", ("date", "when", "timestamp", "at")),
        Column("pci", ("gpu", "pci address", "bus id", "pci bus id"), required=False),
        Column("action", ("kind", "type", "repair"), required=False),
    ]
    for row in parse_table(name, text, columns):
        yield RecordedRepair(
            row.value("host", str),
            row.value("pci", logs.parse_pci) if row.text("pci") else None,
            row.value("time", lambda cell: times.parse_time(cell, zone)),
            row.value("action", _is_replacement) if row.text("action") else replaced,
        )


def _is_replacement(action: str) -> bool:
    word = action.lower().replace(" ", "_")
    if word not in _REPLACED | _REPAIRED:
        raise ValueError(f"{action!r} is neither `repaired` nor `replaced`")
    return word in _REPLACED
