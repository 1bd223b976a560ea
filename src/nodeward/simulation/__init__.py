"""A fleet in memory, as a third cluster manager: the real controller runs in it on simulated time.

`node` is a machine with its agent, and `world` the cluster, its clock and its queue of events.
"""

from nodeward.simulation.node import SafetyError, SimulatedNode
from nodeward.simulation.world import World

__all__ = ["SafetyError", "SimulatedNode", "World"]
