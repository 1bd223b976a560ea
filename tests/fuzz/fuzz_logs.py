"""Coverage-guided fuzzing of the way from bytes to verdicts. It needs `pip install atheris`.

    python -m tests.fuzz.fuzz_logs CORPUS_FOLDER -max_total_time=300

Nothing may raise but nodeward's own errors, and the array reader must agree with the line reader.
"""

import sys
import tempfile
from datetime import UTC
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["nodeward"]):
    from nodeward.commands.scan import scan
    from nodeward.errors import NodewardError
    from nodeward.health import Policy
    from nodeward.logs import ReadOptions
    from nodeward.logs.parse import pieces, runs
    from nodeward.views import data


def check(content):
    LOG.write_bytes(content)
    results = []
    for storm_after, bulk_rows in [(1 << 30, 1 << 30), (0, 2)]:
        pieces._STORM_AFTER_BYTES, runs._BULK_ROWS = storm_after, bulk_rows
        try:
            result = scan([str(LOG)], ReadOptions(zone=UTC, year=2026, events=True), Policy())
        except NodewardError:
            return
        data.as_json(result)
        results.append((result.events, result.incidents))
    assert results[0] == results[1]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        LOG = Path(folder, "n1.log")
        atheris.Setup(sys.argv, check)
        atheris.Fuzz()
