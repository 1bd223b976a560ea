"""What stands around the findings and tables, for the terminal and the page alike."""

from nodeward.reliability.fleet import UNKNOWN_MODEL
from nodeward.reliability.report import Missing, Report
from nodeward.views.report import names
from nodeward.words import counted, some_of

OPEN_WARNINGS = 12
"""How many warnings stand beside the headline unasked. The weightiest come first."""


def title(report: Report) -> str:
    return f"GPU reliability of {names.fleet(report)}"


def scope(report: Report) -> str:
    """Say which time and which GPUs the report is about."""
    said = [f"{names.dates(report.period)}." if report.period else "There is no period to study."]
    if report.log_period and report.log_period != report.period:
        said.append(f"Errors are counted over the logs' span, {names.dates(report.log_period)}.")
    known = [own for own in report.fleet if own.gpus and own.model != UNKNOWN_MODEL]
    if models := [f"{own.gpus:,} {own.model}" for own in known]:
        said.append(f"The fleet has {some_of(models, len(models))} GPUs.")
    return " ".join(said)


def caution(report: Report) -> str:
    """Introduce the warnings."""
    return f"Read these figures with {counted(len(report.warnings), 'warning')} in mind:"


def would_add(missing: Missing) -> str:
    return f"{missing.input} would add {missing.adds}, from:"
