"""`nodeward scan`"""

from collections import Counter, defaultdict
from collections.abc import Iterable
from datetime import datetime

from nodeward.health import Evidence, Scan, Verdict
from nodeward.logs import Event, KernelKind, OomKill
from nodeward.protocol.actions import Device
from nodeward.sources import BY_KIND, SOURCES
from nodeward.sources.policy import FIRST_SOURCE
from nodeward.views import data, faults
from nodeward.views.page import Cell, Page, Span, Style
from nodeward.words import all_of, counted

_STALE = (
    "A reset or a swapped card leaves no line in the log, so a verdict may be stale. To check, "
    "add the output of `nvidia-smi -q` to the inputs, or record the repair with --repaired "
    "HOST[:PCI]@TIME."
)
_COLUMNS = ["host", "pci", "uuid", "action", "urgency", "reasons", "device", "part", "serial"]
_SCOPES = {"container": "at its container's limit", "node": "the node ran out of memory"}


def show(page: Page, scan: Scan, now: datetime) -> None:
    urgent = [gpu for gpu in scan.verdicts if gpu.action.needs_attention]
    missed = (
        f" {counted(len(scan.not_checked), 'host')} could not be checked."
        if scan.not_checked
        else ""
    )
    if scan.skipped:
        missed += f" {counted(len({each.file for each in scan.skipped}), 'file')} could not be read in full."
    page.say(_answer(scan, urgent) + missed, Style.BOLD)
    for note in scan.notes:
        page.say(f"{note}.", Style.WAIT)
    detailed = urgent[: page.limit(20)]
    for gpu in detailed:
        _show_verdict(page, gpu, now)
    if rest := urgent[len(detailed) :]:
        page.gap()
        page.say(f"{len(rest):,} more need attention; --all adds their evidence and next steps:")
        page.table(list(map(_verdict_row, rest)), indent=2)
    _show_sound(page, [gpu for gpu in scan.verdicts if not gpu.action.needs_attention])
    _show_oom_kills(page, scan.oom_kills)
    if isinstance(scan.events, list):
        page.gap()
        header = ["TIME", "HOST", "DEVICE", "EVENT", ">PID", "PROCESS", ">TIMES", "WHERE"]
        page.table([_event_row(event) for event in scan.events], header)
    page.gap()
    _show_checked(page, scan)
    read = {each.host for each in scan.checked if FIRST_SOURCE in each.state}
    unconfirmed = (gpu for gpu in scan.gpus if gpu.action.needs_drain and gpu.host not in read)
    if FIRST_SOURCE in _sources_of(unconfirmed):
        page.say(_STALE, Style.DIM)


def _answer(scan: Scan, urgent: list[Verdict]) -> str:
    hosts = scan.checked_hosts
    faulty = [incident for incident in scan.incidents if incident.kind != KernelKind.OOM_KILL]
    where = next(iter(hosts)) if len(hosts) == 1 else counted(len(hosts), "host")
    if not urgent:
        found = f": {counted(len(faulty), 'incident')} in all" if faulty else ""
        return f"Nothing needs repair, by what was read of {where}{found}."
    sick = len({gpu.host for gpu in urgent})
    where = where if len(hosts) == 1 else f"{sick:,} of {where}"
    tally = Counter(faults.action_name(gpu.action) for gpu in urgent)
    detail = ", ".join(f"{verb} ({count:,})" for verb, count in tally.items())
    needs = f"{counted(len(urgent), 'device')} on {where} {'needs' if len(urgent) == 1 else 'need'} attention"
    return f"{needs}: {detail if len(urgent) > 1 else faults.need(*urgent[0].need).text}."


def _verdict_row(gpu: Verdict) -> list[Cell]:
    need, wear = faults.need(*gpu.need), faults.wear(gpu.wear)
    return [gpu.host, faults.device_name(gpu), need, gpu.reasons[0], wear]


def _show_sound(page: Page, verdicts: list[Verdict]) -> None:
    """List what needs no repair. A host's GPUs that have nothing to tell share one line."""
    groups: dict[object, list[Verdict]] = defaultdict(list)
    for place, gpu in enumerate(verdicts):
        is_plain = gpu.device is Device.GPU and not (gpu.evidence or faults.wear(gpu.wear))
        groups[(gpu.host, *gpu.reasons) if is_plain and not page.full else place].append(gpu)
    rows = []
    for alike in list(groups.values())[: page.limit(20)]:
        row = _verdict_row(alike[0])
        if alike[1:]:
            row[1] = counted(len(alike), "GPU")
        rows.append(row)
    if rows:
        page.gap()
        page.say("No repair needed:")
        page.table(rows, indent=2)
        page.rest(len(groups), page.limit(20), indent=2)


def _sources_of(verdicts: Iterable[Verdict]) -> set[str]:
    """Name the sources whose log lines are among the evidence."""
    return {BY_KIND[item.kind].name for each in verdicts for item in each.evidence if item.kind}


def _show_checked(page: Page, scan: Scan) -> None:
    """Say what the answer rests on, what it leaves out, and how to add that."""
    total = len(scan.checked)
    logs = Counter(name for each in scan.checked for name in each.logs)
    state = Counter(name for each in scan.checked for name in each.state)

    def listed(counts: Counter[str]) -> str:
        hosts = {
            n: "" if counts[n] == total else f" ({counted(counts[n], 'host')})" for n in counts
        }
        return ", ".join(
            source.title + hosts[source.name] for source in SOURCES if counts[source.name]
        )

    if logs:
        page.say(listed(logs), label="Checked in logs   ")
    if state:
        page.say(listed(state), label="Checked in state  ")
    lacking = [source for source in SOURCES if source.command and not state[source.name]]
    seen = _sources_of(scan.components) | state.keys()
    other_maker = "nvidia-smi" if "amd" in seen and FIRST_SOURCE not in seen else "amd-smi"
    lacking = [source for source in lacking if not source.command.startswith(other_maker)]
    if lacking:
        commands = all_of(list(dict.fromkeys(f"`{source.command}`" for source in lacking)))
        titles = all_of([source.title for source in lacking])
        page.say(
            f"the present state of {titles}. Add the whole output of {commands}.",
            label="Not checked       ",
        )
    if without := [each.host for each in scan.checked if FIRST_SOURCE not in each.logs]:
        page.say(f"the kernel log of {page.listed(without, 50)}.", label="Not checked       ")
    if scan.not_checked:
        page.say("Hosts not checked:", Style.WAIT)
        page.table(list(scan.why_not_checked.items()), indent=2)


def _show_verdict(page: Page, gpu: Verdict, now: datetime) -> None:
    page.heading(f"{gpu.host}  {faults.device_name(gpu)}", faults.need(*gpu.need))
    page.say(faults.headline(gpu, now), indent=2)
    for reason in gpu.reasons[1:]:
        page.say(reason, indent=2)
    evidence = sorted(gpu.evidence, key=lambda item: item.kind is None)  # the state is the latest
    page.table([_evidence_row(item) for item in evidence], indent=4)
    if card := faults.card(gpu):
        page.say(card, indent=2, label="Card  ")
    if wear := faults.wear(gpu.wear):
        page.say(wear, indent=2, label="Wear  ")
    for number, step in enumerate(gpu.next_steps, 1):
        page.say(step, indent=2, label=f"{'Next' if number == 1 else '':6}{number}. ")


def _evidence_row(item: Evidence) -> list[Cell]:
    name = faults.label(item.kind, item.code) if item.kind else "state"
    place = f"{item.file}:{item.line}" if item.line else item.file
    count = f" ×{item.count:,}" if item.count > 1 else ""
    return [faults.moment(item.first, item.uptime), name + count, item.text, Span(place, Style.DIM)]


def _show_oom_kills(page: Page, kills: list[OomKill]) -> None:
    if not kills:
        return
    page.gap()
    page.say(f"{counted(sum(kill.count for kill in kills), 'OOM kill')}, the latest first:")
    latest = sorted(kills, key=lambda kill: -kill.time.timestamp() if kill.time else 0)
    rows = [
        [
            kill.host,
            faults.moment(kill.time),
            kill.process or "",
            f"{kill.qos} pod {kill.pod_uid}" if kill.pod_uid else "",
            _SCOPES[kill.scope] if kill.scope else "",
        ]
        for kill in latest[: page.limit(5)]
    ]
    page.table(rows, indent=2)
    page.rest(len(kills), page.limit(5), indent=2)


def _event_row(event: Event) -> list[str]:
    return [
        faults.moment(event.time, event.uptime),
        event.host,
        event.pci or "",
        event.kind if event.code is None else faults.label(event.kind, event.code),
        str(event.pid or ""),
        event.process or "",
        str(event.repeats),
        f"{event.file}:{event.line}",
    ]


def as_csv(scan: Scan) -> str:
    """Write the events if they were asked for, else the verdicts."""
    if isinstance(scan.events, list):
        return data.fields_as_csv(Event.__struct_fields__, scan.events)
    return data.fields_as_csv(_COLUMNS, scan.verdicts)
