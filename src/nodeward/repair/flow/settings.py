"""What a site lets the controller do."""

from datetime import timedelta
from typing import NamedTuple

from nodeward.errors import did_you_mean
from nodeward.protocol.repairs import Phase
from nodeward.protocol.stored import OpenEnum
from nodeward.repair.rules import Cap, Rules


class Switch(OpenEnum):
    """A step that --enable switches on. Each needs the one before."""

    CORDON = "cordon"
    DRAIN = "drain"
    REPAIR = "repair"


def parse_switches(text: str) -> frozenset[Switch]:
    words, known = text.lower().replace(",", " ").split(), list(Switch)
    for word in words:
        if word not in known:
            hint = did_you_mean(word, known) or f"; the words are {', '.join(known)}"
            raise ValueError(f"{word!r} is nothing that can be switched on{hint}")
        if lacking := [s for s in known[: known.index(Switch(word))] if s not in words]:
            raise ValueError(f"{word} needs {' and '.join(lacking)} too")
    return frozenset(map(Switch, words))


class Deadlines(NamedTuple):
    hold: timedelta = timedelta(hours=4)
    idle: timedelta = timedelta(hours=24)
    drain: timedelta = timedelta(minutes=30)
    reset: timedelta = timedelta(minutes=10)
    reboot: timedelta = timedelta(minutes=30)
    verify: timedelta = timedelta(minutes=30)
    replace: timedelta = timedelta(days=7)
    hang: timedelta = timedelta(minutes=15)
    task: timedelta = timedelta(hours=1)
    notice: timedelta = timedelta(minutes=30)
    """The most that a job gets for its checkpoint."""
    write: timedelta = timedelta(minutes=5)
    """For a cordon or its lifting."""
    test: timedelta = timedelta(hours=1)
    """What a verification gets on top, if it runs DCGM or the site's job."""

    def of(self, phase: Phase) -> timedelta:
        return {
            Phase.CORDONING: self.write,
            Phase.DRAINING: self.drain,
            Phase.RESETTING: self.reset,
            Phase.REBOOTING: self.reboot,
            Phase.MAINTAINING: self.task,
            Phase.VERIFYING: self.verify,
            Phase.REPLACING: self.replace,
            Phase.SERVICING: self.replace,
            Phase.RETURNING: self.write,
        }.get(phase, self.hold)


class Settings(NamedTuple):
    enabled: frozenset[Switch] = frozenset()
    rules: Rules = Rules()
    max_waiting: Cap = Cap.parse("5%")
    max_per_hour: Cap = Cap.parse("10%")
    deadlines: Deadlines = Deadlines()
    relapse: timedelta = timedelta(hours=1)
    """A fault this soon after a repair counts as that repair's failure."""
    keep_repairs: int = 20
    keep_for: timedelta = timedelta(days=400)
    reboots_unkillable: bool = False
    """Whether it may reboot under work that was killed and has not ended."""
    power_cycles: bool = False
    """Whether the site has a command for a node that hangs."""
    maintenance_label: str = ""
    """The label in which a cloud announces when it will take a node."""
    maintenance_lead: timedelta = timedelta(hours=2)
    has_test_job: bool = False
    """Whether the site has named a job that tests a node."""
