"""A live repair, from a verdict back into service, on any cluster manager.

    noticed ─► cordoning ─► waiting ─► draining ─┬► resetting ─┬► verifying ─► returning ─► done
                               ▲                 ├► rebooting ─┤     │
                               │                 └► replacing ─┘     │
                               └───────── a reset failed ────────────┴─ a reboot failed ─► stuck

`step` decides for one node from its present state alone, and `RepairBudget` for the fleet.
"""

from nodeward.protocol.repairs import Entry, Outcome, Phase, Record, RepairState, Request, Verb
from nodeward.repair.budget import RepairBudget
from nodeward.repair.flow.observation import Blockers, Cordon, Forecast, NodeView, Observation, Work
from nodeward.repair.flow.settings import Deadlines, Settings, Switch
from nodeward.repair.flow.step import step
from nodeward.repair.flow.targets import in_the_way
from nodeward.repair.flow.turn import Effect

__all__ = [
    "Blockers",
    "Cordon",
    "Deadlines",
    "Effect",
    "Entry",
    "Forecast",
    "NodeView",
    "Observation",
    "Outcome",
    "Phase",
    "Record",
    "RepairBudget",
    "RepairState",
    "Request",
    "Settings",
    "Switch",
    "Verb",
    "Work",
    "in_the_way",
    "step",
]
