"""The output of `nodeward audit`."""

from collections import Counter, defaultdict
from collections.abc import Mapping

from nodeward.kube.quantity import amount
from nodeward.sizing.audit import Audit, AuditFinding
from nodeward.sizing.rules.rule import Input, Severity
from nodeward.views import data
from nodeward.views.page import Page, Span, Style
from nodeward.words import all_of, counted

_STYLES = {Severity.ERROR: Style.BAD, Severity.WARNING: Style.WAIT, Severity.INFO: Style.DIM}
_LACKS = {Input.ALL_WORKLOADS: "a whole cluster (no -f, -n or -l)"}
"""Where people need other words than the JSON has, whose values must stay."""


def show(page: Page, audit: Audit) -> None:
    tally = Counter(finding.severity for finding in audit.findings)
    nouns = {level: "note" if level is Severity.INFO else level for level in tally}
    found = all_of([counted(count, nouns[level]) for level, count in tally.items()])
    answer = f"{found or 'No findings'} in {counted(len(audit.workloads), 'workload')}."
    if audit.ignored:
        answer += f" {audit.ignored:,} more ignored by annotation."
    if audit.not_run:
        answer += f" {counted(len(audit.not_run), 'rule')} could not run."
    page.say(answer, Style.BOLD)
    for name, total in audit.totals.items():
        requested, used = amount(name, total.requested), amount(name, total.used)
        page.say(f"Of {requested} requested, {used} is used on average.")
    titles = audit.titles or {}
    # Findings that say the same are said once.
    groups: dict[tuple[Severity, str], dict[tuple[str, str], list[AuditFinding]]] = defaultdict(
        dict
    )
    for finding in audit.findings:
        sayings = groups[finding.severity, finding.rule]
        sayings.setdefault((finding.message, finding.fix), []).append(finding)
    for (severity, rule), sayings in groups.items():
        page.heading(rule, Span(severity, _STYLES[severity]))
        for number, ((message, fix), findings) in enumerate(list(sayings.items())[: page.limit(8)]):
            if number:
                page.gap()
            shown = findings[: page.limit(10)]
            page.table([[_subject(f, titles), Span(_place(f), Style.DIM)] for f in shown], indent=2)
            page.rest(len(findings), page.limit(10), indent=2)
            page.say(message, indent=4)
            page.say(fix, indent=4, label="Fix: ")
        page.rest(len(sayings), page.limit(8), indent=2)
    page.gap()
    waiting = defaultdict(list)
    for entry in audit.not_run:
        waiting[entry.needs].append(entry.rule)
    if waiting:
        rows = [[", ".join(rules), _LACKS.get(needs, needs)] for needs, rules in waiting.items()]
        page.table(rows, ["NOT RUN", "FOR LACK OF"])


def _subject(finding: AuditFinding, titles: Mapping[str, str]) -> str:
    name = titles.get(finding.object, finding.object)
    if finding.role:
        name += f" ({finding.role})"
    return f"{name}, container {finding.container}" if finding.container else name


def _place(finding: AuditFinding) -> str:
    return ":".join(str(part) for part in (finding.file, finding.line) if part)


def as_csv(audit: Audit) -> str:
    return data.fields_as_csv(AuditFinding.__struct_fields__, audit.findings)
