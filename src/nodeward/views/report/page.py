"""A report as one page that needs no network."""

from nodeward.reliability.report import Report
from nodeward.views import figures, html
from nodeward.views.report import charts, names, tables
from nodeward.views.report.findings import findings


def as_html(report: Report, *, synthetic: bool = False) -> str:
    return html.render(
        "report/report.html",
        styles=["report/report.css"],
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
    )
