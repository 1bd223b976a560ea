"""The one rule for whether a fault hit a job: the job had the device, and ran at the time.

Times are epoch seconds. The study joins millions of jobs as arrays instead, and a property test
holds it to this rule.
"""

import math
from collections.abc import Collection
from datetime import datetime
from typing import NamedTuple

from nodeward.protocol.actions import Device
from nodeward.protocol.health import ComponentHealth, NodeHealth
from nodeward.protocol.repairs import Hit

_SKEW = 2
"""Seconds by which the clock of a node and that of its cluster manager may differ."""


class Run(NamedTuple):
    """One job's or pod's time on one node. None stands for what is not known, or has not come."""

    start: float | None = None
    end: float | None = None
    gpus: int | None = None
    """How many of the node's it has, at the least."""
    addresses: Collection[str] | None = None
    """Which."""


class Strike(NamedTuple):
    """Where and when a fault struck a node. It has no `last` if it still lasts, or has no date."""

    address: str | None = None
    """Of the GPU, if the fault is one GPU's."""
    first: datetime | None = None
    last: datetime | None = None
    sound_gpus: float = math.inf
    """How many the node has left. A run that has more must have a faulty one."""


def hit(run: Run, strike: Strike) -> Hit:
    answers = had_device(run, strike), _ran_then(run, strike)
    return next(answer for answer in (Hit.NO, Hit.POSSIBLE, Hit.CERTAIN) if answer in answers)


def had_device(run: Run, strike: Strike) -> Hit:
    if run.gpus == 0:
        return Hit.NO
    if strike.address and run.addresses is not None:
        return Hit.CERTAIN if strike.address in run.addresses else Hit.NO
    return Hit.CERTAIN if (run.gpus or 0) > strike.sound_gpus else Hit.POSSIBLE


def _ran_then(run: Run, strike: Strike) -> Hit:
    """Cluster managers count whole seconds, so a fault in a run's last second is within it."""
    gaps = [0.0]
    if run.start is not None and strike.last:
        gaps.append(run.start - strike.last.timestamp())
    if run.end is not None:
        if strike.first is None:
            return Hit.POSSIBLE if max(gaps) <= _SKEW else Hit.NO
        gaps.append(math.floor(strike.first.timestamp()) - run.end)
    return Hit.CERTAIN if max(gaps) <= 0 else Hit.POSSIBLE if max(gaps) <= _SKEW else Hit.NO


def hit_now(name: str, run: Run, component: ComponentHealth, health: NodeHealth) -> Hit:
    """Apply the rule to what an agent says, which may include who holds each GPU."""
    strike = Strike(None, component.first_fault, component.last_fault)
    if component.kind:  # any job may have used such a device
        return hit(run._replace(gpus=None), strike)
    gpus = sum(gpu.device is Device.GPU for gpu in health.components)
    if gpus and not health.unchecked:
        strike = strike._replace(sound_gpus=gpus - 1)
    held = [gpu.name for gpu in health.components if name in (gpu.holders or ())]
    if held and component.device is Device.GPU and component.holders is not None:
        run = run._replace(addresses=held, gpus=len(held))
        strike = strike._replace(address=component.name)
    # A GPU that is still broken may also fail a job that came after its last line.
    if (answer := hit(run, strike)) is Hit.NO and component.broken and component.name in held:
        return Hit.POSSIBLE
    return answer
