"""A second source with a probe, defined here, beside NVIDIA's on a sound node."""

import pytest

from nodeward.health import Policy, node_health, verdicts
from nodeward.live.agent import monitor, state_file
from nodeward.logs.grammar import Grammar
from nodeward.protocol.actions import REBOOT, Device
from nodeward.sources import SOURCES
from nodeward.sources.base import FaultSource, Probe
from nodeward.sources.model import Assessment, Finding, Reading, Snapshot


class OtherGpu(Reading, frozen=True, kw_only=True):
    pass


class Port(Reading, frozen=True, kw_only=True):
    device = Device.PCI
    down: bool = False


class Second(FaultSource, Probe):
    name, tool, grammar = "second", "sysfs", Grammar()

    def __init__(self, reading_type, snapshot):
        self.reading_type, self.snapshot = reading_type, snapshot

    def probe(self, proc, timeout):
        return self if self.snapshot else None

    def read(self):
        return self.snapshot

    def evaluate(self, components, policy):
        for component in components:
            reading = component.readings[-1]
            if reading.lost or reading.down:
                yield Assessment(component, [Finding(REBOOT, "It is down", reading=reading)])

    def next_steps(self, component, action):
        return []


@pytest.mark.parametrize(
    ("reading_type", "snapshot", "action", "unchecked"),
    [
        (OtherGpu, Snapshot(), "none", None),
        (OtherGpu, None, "none", None),
        (None, Snapshot(error="no answer"), "inspect", "sysfs cannot be read: no answer"),
        (Port, Snapshot(readings=(Port(pci="0000:0c:00.1"),)), "none", None),
        (Port, Snapshot(readings=(Port(pci="0000:0c:00.1", down=True),)), "reboot_node", None),
    ],
)
def test_it_answers_for_its_own_devices_alone(
    machine, monkeypatch, reading_type, snapshot, action, unchecked
):
    for module in (monitor, node_health, state_file, verdicts):
        monkeypatch.setattr(module, "SOURCES", (*SOURCES, Second(reading_type, snapshot)))
    watching = monitor.Monitor(monitor.MonitorOptions(**machine.paths), Policy())
    watching.probe()
    health = watching.health()
    watching.close()
    assert (health.action, health.unchecked) == (action, unchecked)
