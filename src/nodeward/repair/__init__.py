"""The plan: which nodes get which repair, and in what order that is safe."""

from nodeward.repair.holds import Cost, Hold
from nodeward.repair.planning import Plan, Release, Repair, Status, make_plan
from nodeward.repair.rules import Cap, Rules

__all__ = ["Cap", "Cost", "Hold", "Plan", "Release", "Repair", "Rules", "Status", "make_plan"]
