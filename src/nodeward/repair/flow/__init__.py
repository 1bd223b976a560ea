"""A live repair, from its cause back into service, on any cluster manager.

    noticed ─► cordoning ─► waiting ─► draining ─┬► each task ─► verifying ─► returning ─► done
                               ▲                 ├► replacing ───┤    │
                               │                 └► servicing ───┘    │
                               └──── the cause has more to try ───────┴─ it has not ─► stuck

`step` decides for one node from its present state alone. The phases are in `drain`, `remediate`,
`parked` and `verification`, and what differs between causes is in `causes`, `power` and `plugin`.
`testing` chooses the test before a return. `cordon` says what a lost cordon means. The limits of
the fleet are in `budget` and `brakes`.
"""

from nodeward.protocol.repairs import (
    Entry,
    OperatorRequest,
    Outcome,
    Phase,
    Record,
    RepairState,
    Verb,
)
from nodeward.repair.flow.budget import RepairBudget
from nodeward.repair.flow.context import Effect, StepResult
from nodeward.repair.flow.observation import (
    Blockers,
    Contact,
    Cordon,
    NodeTestJob,
    NodeView,
    Observation,
    in_the_way,
)
from nodeward.repair.flow.settings import Deadlines, Settings, Switch
from nodeward.repair.flow.step import step
from nodeward.repair.planner import Work

__all__ = [
    "Blockers",
    "Contact",
    "Cordon",
    "Deadlines",
    "Effect",
    "Entry",
    "NodeTestJob",
    "NodeView",
    "Observation",
    "OperatorRequest",
    "Outcome",
    "Phase",
    "Record",
    "RepairBudget",
    "RepairState",
    "Settings",
    "StepResult",
    "Switch",
    "Verb",
    "Work",
    "in_the_way",
    "step",
]
