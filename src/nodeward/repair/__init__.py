"""The plan: which nodes get which repair, and in what order that is safe."""

import importlib
from typing import TYPE_CHECKING

__all__ = ["Cap", "Cost", "Hold", "Plan", "Release", "Repair", "Rules", "Status", "make_plan"]

if TYPE_CHECKING:
    from nodeward.repair.holds import Cost, Hold
    from nodeward.repair.planning import Plan, Release, Repair, Status, make_plan
    from nodeward.repair.rules import Cap, Rules
else:

    def __getattr__(name: str) -> object:
        """Lazily, as these bring in the scheduler, and an agent needs only `slurm_cluster`."""
        if name not in __all__:
            raise AttributeError(name)
        homes = {"Cost": "holds", "Hold": "holds", "Cap": "rules", "Rules": "rules"}
        return getattr(importlib.import_module(f"{__name__}.{homes.get(name, 'planning')}"), name)
