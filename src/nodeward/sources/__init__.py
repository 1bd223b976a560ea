"""The fault sources: each folder holds all that nodeward knows of one family of components.

`scan` and the agent take their needles, parsers, probes and rules from the list below.
`base` has the interface, and `model` the values that pass through it.
"""

from nodeward.sources import nvidia, pcie
from nodeward.sources.base import FaultSource

SOURCES: tuple[FaultSource, ...] = (nvidia.Nvidia(), pcie.Pcie())

GRAMMARS = tuple(source.grammar for source in SOURCES)
BY_KIND = {kind: source for source in SOURCES for kind in source.grammar.kinds}
"""The source of each kind of event."""
