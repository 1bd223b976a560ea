"""From logs and the state of devices to verdicts."""

from collections.abc import Sequence
from datetime import UTC, datetime, tzinfo

from msgspec.structs import replace

from nodeward import files, health, logs
from nodeward.errors import InputError, NodewardError
from nodeward.health import Policy, RecordedRepair, Scan
from nodeward.logs import History, ReadOptions, Skipped
from nodeward.sources import GRAMMARS, probes_of, saved_state
from nodeward.sources.base import Machine
from nodeward.sources.model import Reading
from nodeward.sources.proc import Proc
from nodeward.sources.sysfs import Sysfs
from nodeward.words import some_of

_PROBE_SECONDS = 20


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
    """Judge saved files. With none, read this machine's log and run its probes."""
    history, readings = read(paths, options, policy, progress)
    if until := options.until:
        repairs = [r for r in repairs if r.time <= until]
    result = health.assess(history, readings, repairs, policy, options.window)
    for repair in repairs:
        if repair.time > datetime.now(UTC):
            dated = f"repair of {repair.host} is dated {repair.time:%Y-%m-%d %H:%M}, in the future"
            result.warnings.append(f"the {dated}, so it cures all")
            result.notes.append(f"The {dated}, which hides every fault until then")
    since = options.since
    if since and any(covered.first and covered.first < since for covered in result.hosts):
        result.notes.append(
            f"--since leaves out the faults before {since:%Y-%m-%d %H:%M %Z}, "
            "even those that were never repaired"
        )
    return result


def read(
    paths: Sequence[str], options: ReadOptions, policy: Policy, progress: logs.Progress | None
) -> tuple[History, list[Reading]]:
    """Read the logs and the state of devices, from files or else from this machine."""
    if options.since and options.until and options.since > options.until:
        raise NodewardError("--since is later than --until")
    options = replace(
        options, grammars=GRAMMARS, holds_state=saved_state.holds_state, expand=_hosts_in
    )
    history = logs.read_logs(paths, options, progress)
    history, readings = _device_state(history, paths, options.zone)
    if not paths and not options.until:
        readings += _probed(history, policy)
    if until := options.until:
        readings = [r for r in readings if r.time <= until]
    return history, readings


def insisting(result: Scan) -> Scan:
    """Return a scan, unless it has checked nothing: that must never pass for an all-clear."""
    if result.checked or result.components:
        return result
    failures = [f"{host}: {why}" for host, why in result.why_not_checked.items()]
    why = some_of(failures, 3) or next(
        iter(result.warnings), "no input is a log, or tells of a device's health"
    )
    raise NodewardError(f"nothing could be checked: {why}")


def _hosts_in(hosts: str) -> list[str]:
    from nodeward.slurm.parse import hostlist

    try:
        return hostlist.expand(hosts) or [hosts]
    except ValueError:  # such as a path
        return [hosts]


def _device_state(
    history: History, named: Sequence[str], zone: tzinfo | None
) -> tuple[History, list[Reading]]:
    readings: list[Reading] = []
    skipped = []
    for attachment in history.attachments:
        try:
            readings += saved_state.read(attachment, zone)
        except InputError as error:
            if attachment.file in map(files.display_name, named) and not attachment.in_a_log:
                raise
            skipped.append(Skipped(error.file, error.cause))
    warnings = [*history.warnings, *(f"{item.file}: {item.reason}" for item in skipped)]
    return replace(history, skipped=history.skipped + skipped, warnings=warnings), readings


def _probed(history: History, policy: Policy) -> list[Reading]:
    """Read this machine's devices once, as those of the host whose log ends last."""
    machine = Machine(Proc(), sysfs := Sysfs(), _PROBE_SECONDS, sysfs.gpu_maker())
    now, readings = datetime.now(UTC).astimezone(), list[Reading]()
    last = max(history.coverage, key=lambda covered: covered.last or now, default=None)
    if last is None:
        return []
    has_gpus = machine.gpu_maker or (machine.proc.root / "driver/nvidia").exists()
    for source, probe in probes_of(machine, policy).items():
        if has_gpus or not source.reads_gpus:
            snapshot = probe.read()
            probe.close()
            origin = {"file": source.tool, "host": last.host, "time": now, "self_dated": True}
            readings += [
                replace(r, **origin, live=not snapshot.error) for r in snapshot.all_readings()
            ]
            if snapshot.error:
                history.warnings.append(f"{source.tool} cannot be read: {snapshot.error}")
    return readings
