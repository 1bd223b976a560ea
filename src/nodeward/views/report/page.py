"""A report as one page that needs no network."""

from nodeward.reliability.report import Report
from nodeward.views import figures, html
from nodeward.views.report import (
    cost_tables,
    error_tables,
    interval_charts,
    names,
    time_charts,
    wear_tables,
)
from nodeward.views.report.findings import findings
from nodeward.views.report.flow_chart import flow_chart


def as_html(report: Report, *, synthetic: bool = False) -> str:
    return html.render(
        "report/report.html",
        styles=["report/report.css"],
        report=report,
        synthetic=synthetic,
        findings=findings(report),
        error_count=report.errors_by_code().total(),
        charts={
            "errors": time_charts.errors(report.errors_over_time),
            "nodes": time_charts.heat_map(report.errors_by_node),
            "mtbe": interval_charts.mtbe(report),
            "memory": [flow_chart(path) for path in report.memory_paths],
            "jobs": interval_charts.job_impact(report),
            "down": time_charts.nodes_down(report.nodes_down_over_time),
        },
        error_tables=error_tables,
        cost_tables=cost_tables,
        wear_tables=wear_tables,
        figures=figures,
        names=names,
    )
