"""The smallest changes that would let a Pending pod run. Each is proved by simulating it."""

from nodeward.scheduler.filtering import Filtering
from nodeward.scheduler.fixes import edits, more_nodes, moves
from nodeward.scheduler.fixes.obstacles import Fix

__all__ = ["Fix", "fixes_for"]


def fixes_for(filtering: Filtering, count: int) -> list[Fix]:
    """Find the fixes for a pod, of which `count` copies are Pending."""
    return [*edits.find(filtering), *moves.find(filtering), *more_nodes.find(filtering, count)]
