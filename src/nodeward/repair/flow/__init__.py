"""A live repair, from a verdict back into service, on any cluster manager.

    noticed ─► cordoning ─► waiting ─► draining ─┬► resetting ─┬► verifying ─► returning ─► done
                               ▲                 ├► rebooting ─┤     │
                               │                 └► replacing ─┘     │
                               └───────── a reset failed ────────────┴─ a reboot failed ─► stuck

`step` decides for one node from its present state alone, and `Brakes` for the fleet.
"""

from nodeward.repair.flow.brakes import Brakes
from nodeward.repair.flow.observation import Cordon, Forecast, NodeView, Observation, Permits, Work
from nodeward.repair.flow.settings import Deadlines, Settings, Switch
from nodeward.repair.flow.state import (
    Entry,
    Outcome,
    Phase,
    Record,
    RepairState,
    Request,
    Verb,
)
from nodeward.repair.flow.step import step
from nodeward.repair.flow.targets import in_the_way
from nodeward.repair.flow.turn import Do

__all__ = [
    "Brakes",
    "Cordon",
    "Deadlines",
    "Do",
    "Entry",
    "Forecast",
    "NodeView",
    "Observation",
    "Outcome",
    "Permits",
    "Phase",
    "Record",
    "RepairState",
    "Request",
    "Settings",
    "Switch",
    "Verb",
    "Work",
    "in_the_way",
    "step",
]
