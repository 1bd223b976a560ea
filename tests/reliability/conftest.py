import pytest

from tests.reliability.records import DAYS_100, INVENTORY


@pytest.fixture
def report(nodeward, write):
    """The JSON for these lines and records, by default of four nodes over a hundred days."""

    def of(lines=None, *flags, inventory=INVENTORY, period=DAYS_100, **records):
        given = [] if lines is None else [write("kernel.log", lines)]
        for name, rows in {"inventory": inventory, **records}.items():
            given += [f"--{name}", write(f"{name}.txt", rows)] if rows is not None else []
        return nodeward("report", *given, *period, *flags, "--timezone", "UTC", "-o", "json").json

    return of
