"""`nodeward report` as text, CSV or HTML. The text and the page share their sentences and tables."""

from nodeward.reliability.report import Report
from nodeward.views import data, figures
from nodeward.views.page import Page, Style
from nodeward.views.report import charts, names, phrases, tables
from nodeward.views.report.findings import findings

_TABLES = {  # and how many rows of each to show
    tables.mtbe: 12,
    tables.by_xid: 8,
    tables.by_component: 6,
    tables.faults_by_component: 12,
    tables.comparisons: 6,
    tables.persistence: 3,
    tables.memory_paths: 10,
    tables.propagation: 5,
    tables.job_impact: 10,
    tables.hit_jobs: 5,
    tables.availability: 11,
    tables.recovery: 3,
    tables.reasons: 5,
    tables.worn_gpus: 10,
    tables.lemons: 10,
    tables.patterns: 6,
    tables.beside_delta: 20,
}


def show(page: Page, report: Report) -> None:
    page.say(phrases.title(report), Style.BOLD)
    page.say(phrases.scope(report))
    if report.warnings:
        page.gap()
        page.say(phrases.caution(report), Style.WAIT)
        for warning in report.warnings[: page.limit(phrases.OPEN_WARNINGS)]:
            page.say(warning, indent=2, label="- ")
        page.rest(len(report.warnings), page.limit(phrases.OPEN_WARNINGS), indent=2)
    for finding in findings(report):
        page.gap()
        page.say(finding.headline, Style.BOLD)
        page.say(finding.evidence, indent=2)
    for make, usual in _TABLES.items():
        if (table := make(report)).rows:
            page.gap()
            page.say(table.title, Style.BOLD)
            page.table(table.rows[: page.limit(usual)], table.header, indent=2)
            page.rest(len(table.rows), page.limit(usual), indent=2)
            if table.note:
                page.say(table.note, Style.DIM, indent=2)
    for missing in report.missing:
        page.gap()
        page.say(phrases.would_add(missing))
        for command in missing.commands:
            page.table([[command]], indent=2)  # which is never wrapped


def as_csv(report: Report) -> str:
    """Write the MTBE table as CSV."""
    header = ["model", "group", "count", "system_hours", "node_hours", "gpu_hours", "gb_hours"]
    rows = (
        [*(getattr(row, name) for name in header), *(row.gpu_hours_ci95 or (None, None))]
        for row in report.mtbe
    )
    return data.as_csv([*header, "gpu_hours_low", "gpu_hours_high"], rows)


def as_html(report: Report, *, synthetic: bool = False) -> str:
    """Render the report as one page that needs no network."""
    from nodeward.views import html  # only a page pays for Jinja

    return html.render(
        "report/report.html",
        styles=["html/charts.css", "report/report.css"],
        report=report,
        synthetic=synthetic,
        findings=findings(report),
        error_count=report.errors_by_code().total(),
        charts={
            "errors": charts.errors(report.errors_over_time),
            "nodes": charts.heat_map(report.errors_by_node),
            "mtbe": charts.mtbe(report),
            "memory": [charts.flow_chart(path) for path in report.memory_paths],
            "jobs": charts.job_failures(report),
            "down": charts.nodes_down(report.nodes_down_over_time),
        },
        tables=tables,
        figures=figures,
        names=names,
        phrases=phrases,
    )
