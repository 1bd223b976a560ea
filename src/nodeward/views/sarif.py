"""An audit as SARIF 2.1.0, for code scanning."""

import json
from pathlib import PurePath
from typing import Any
from urllib.parse import quote

from nodeward import __version__
from nodeward.sizing.audit import RULES, Audit, AuditFinding
from nodeward.sizing.rules.rule import Severity


def as_sarif(audit: Audit) -> str:
    rules = [
        {"id": name, "shortDescription": {"text": rule.__doc__}} for name, rule in RULES.items()
    ]
    run = {
        "tool": {"driver": {"name": "nodeward", "version": __version__, "rules": rules}},
        "results": [_result(finding) for finding in audit.findings],
    }
    schema = "https://json.schemastore.org/sarif-2.1.0.json"
    return json.dumps({"$schema": schema, "version": "2.1.0", "runs": [run]}, indent=2) + "\n"


def _result(finding: AuditFinding) -> dict[str, Any]:
    name = "/".join(filter(None, [finding.object, finding.container]))
    location: dict[str, Any] = {"logicalLocations": [{"fullyQualifiedName": name}]}
    if finding.file:
        path = PurePath(finding.file)
        uri = path.as_uri() if path.is_absolute() else quote(path.as_posix())
        location["physicalLocation"] = {
            "artifactLocation": {"uri": uri},
            "region": {"startLine": finding.line or 1},
        }
    return {
        "ruleId": finding.rule,
        "level": "note" if finding.severity is Severity.INFO else finding.severity,
        "message": {"text": f"{name}: {finding.message} {finding.fix}"},
        "locations": [location],
    }
