"""What faults mean: incidents, and a verdict for each GPU.

Everything here is a pure function of a history, so that a scan of saved logs and a daemon agree.
"""

from nodeward.health.grounds import Evidence
from nodeward.health.incidents import Incident, merge_incidents
from nodeward.health.policy import Policy, parse_policy
from nodeward.health.records import DeviceReading, RecordedRepair
from nodeward.health.scan import Scan, assess
from nodeward.health.verdicts import Device, Verdict
from nodeward.protocol.actions import Action, Need, Urgency, strongest
from nodeward.sources.nvidia.catalog import label
from nodeward.sources.nvidia.explanation import Explanation, explain
from nodeward.sources.nvidia.wear import Wear

__all__ = [
    "Action",
    "Device",
    "DeviceReading",
    "Evidence",
    "Explanation",
    "Incident",
    "Need",
    "Policy",
    "RecordedRepair",
    "Scan",
    "Urgency",
    "Verdict",
    "Wear",
    "assess",
    "explain",
    "label",
    "merge_incidents",
    "parse_policy",
    "strongest",
]
