"""One fault's way through a run of `chaos`, and all that can go wrong on it.

A twist is a generator. It brings the fault about, and yields whenever it waits.
"""

import time
from collections import Counter

from nodeward.repair.flow import Outcome, Phase
from nodeward.slurm.live.reports import reported
from tests.e2e.repair.clock import DAY
from tests.lines import xid

THEIRS = "bad DIMM, do not resume"
RESET_DEADLINE, RECOUNT_AFTER = 20, 60
MALFORMED = [
    '{"nodeward":{"v":1,"health":{"bootId":7},"order":[]}}',
    '{"nodeward":{"v":1,"health":{"bootId":"","gpus":[{"pci":',
    '{"nodeward":{"v":99}}',
]


def wait(condition):
    while not condition():
        yield


def sleep(seconds):
    end = time.monotonic() + seconds
    yield from wait(lambda: time.monotonic() > end)


class Case:
    """Judges by what the machine has seen, and not by what nodeward says of itself."""

    def __init__(self, site, node, last, random, twist):
        self.site, self.node, self.random, self.twist = site, node, random, twist
        self.name, self.machine = node.name, site.machines[node.name]
        self._earlier, self.state = last and last.id, None
        self.began = self.moved_at = time.monotonic()
        self.done, self.at = Counter(), {}
        """What has been done to the machine, and what happens the next time: a hook by action."""
        self.has_begun = self.is_unchecked = False
        self._faulty_boot = self._cured_by_reset_of = None
        self.is_attended = True
        """Whether a person answers when the repair asks for one."""
        self.needs_calm = False
        """Whether its agent, the controller and slurmctld must be left to run."""
        self.may_cancel = None
        self.steps = twist(self)

    def see(self, node, state):
        if state and state.id == self._earlier:
            state = None
        if (state and state.phase) != self.phase:
            self.moved_at = time.monotonic()
        self.node, self.state = node, state

    @property
    def phase(self):
        return self.state and self.state.phase

    @property
    def is_cured(self):
        return self._faulty_boot != self.machine.boot_id

    @property
    def is_over(self):
        report = reported(self.node.extra)
        sound = report and not report.health.action.needs_drain and not self.machine.sick
        return self.phase is Phase.DONE and self.node.in_service and self.is_cured and sound

    def fault(self, *kinds):
        kind = self.random.choice(kinds or ["hang", "unseen", "remap", "off_bus"])
        gpu = self.random.randrange(self.machine.count)
        self.has_begun, self._faulty_boot = True, self.machine.boot_id
        self._cured_by_reset_of = gpu if kind in ("hang", "unseen", "remap") else None
        if kind == "unseen":  # only the kernel log shows it
            self.machine.log(xid(119, "Timeout waiting for RPC from GSP", f"{0x10 + gpu:02x}"))
        elif kind != "freeze":
            self.machine.fault(kind, gpu)

    def witness(self, action, gpus):
        """As a hook of the machine: returns why the action fails, if it does."""
        self.done[action] += 1
        failure = hook() if (hook := self.at.pop(action, None)) else None
        if action == "reset" and not failure and self._cured_by_reset_of in gpus:
            self._faulty_boot = None
        self.is_unchecked = action != "check" or bool(failure)
        return failure

    def comes_to(self, action, then):
        """Has `then` run just before an action. Returns whether the repair came that far."""

        def hook():
            then()
            came.append(action)

        came, self.at[action] = [], hook
        yield from wait(lambda: came or self.is_over)
        return bool(came)

    def try_update(self, **fields):
        settings = (f"{key}={value}" for key, value in fields.items())
        done = self.site.attempt("scontrol", "update", f"nodename={self.name}", *settings)
        return done.returncode == 0

    def update(self, **fields):
        yield from wait(lambda: self.try_update(**fields))

    def held_by_a_job(self, *kinds):
        """Brings a fault about under a job. Returns the job once the repair waits for it."""
        flags = ["-w", self.name, "--gres=gpu:4", "--no-requeue", "--nice=-1000"]
        while not (job := self.site.try_submit(*flags)):
            yield
        since = time.monotonic()
        while job not in self.site.busy(self.name):
            yield
            if time.monotonic() - since > RECOUNT_AFTER:
                # Slurm 22.05 can lose count of the GPUs of a requeued job that ran through a
                # restart of slurmctld ("bad node_offset"). They stay taken until it counts anew.
                self.site.attempt("scontrol", "reconfigure")
                since = time.monotonic()
        self.fault(*kinds)
        yield from wait(lambda: self.phase is Phase.WAITING)
        return job

    def mend_by_hand(self):
        for gpu in range(self.machine.count):
            self.machine.swap(gpu)
        self.site.power_cycle(self.name)


def plain_faults(case):
    case.fault()
    yield


def drains_by_hand(case):
    def drain():
        drained.append(case.try_update(state="drain", reason=THEIRS))

    drained = []
    if moment := case.random.choice([None, "reset", "reboot", "check"]):
        case.fault("off_bus" if moment == "reboot" else "hang")
        if not (yield from case.comes_to(moment, drain)):
            return
    else:
        drain()
        case.fault()
    yield
    if not (any(drained) or case.node.reason.startswith(THEIRS)):
        return  # slurmctld was down
    since = time.monotonic()
    # To a controller that has not seen their drain, its end would be a cancel.
    while (
        time.monotonic() - since < 6
        or case.phase not in (None, Phase.NOTICED, Phase.DONE)
        or {"REBOOT_REQUESTED", "REBOOT_ISSUED"} & {*case.node.state}
    ):
        yield
        is_theirs = not case.node.in_service and case.node.reason.startswith(THEIRS)
        assert is_theirs, f"an administrator's drain was changed: {case.node}"
    case.done.clear()  # what is left of the fault begins a new repair
    while case.node.reason.startswith(THEIRS):
        # A slurmctld that has just started can answer with an error, and still lift it.
        case.try_update(state="resume")
        yield


def lost_states(case):
    job = yield from case.held_by_a_job("unseen")
    case.site.lose_state(case.name)
    yield from sleep(5)
    case.site.end_job(job)


def states_lost_in_a_task(case):
    case.fault("unseen")
    moment = case.random.choice(["reset", "check"])
    yield from case.comes_to(moment, lambda: case.site.lose_state(case.name))


def _sleeps(case):
    yield from wait(lambda: case.machine.did("power-off"))


def _wakes(case):
    while not case.machine.did("power-on"):
        if "POWERED_DOWN" in case.node.state:
            case.try_update(state="power_up")
        yield from sleep(1)
    yield from wait(lambda: not any(flag.startswith("POWER") for flag in case.node.state))


def worn_nodes_powered_down(case):
    case.is_attended = False
    case.fault("worn")
    yield from wait(lambda: case.phase is Phase.REPLACING)
    repair = case.state.id
    yield from case.update(state="power_down")
    yield from _sleeps(case)
    yield
    while "DRAIN" not in case.node.state or case.phase is not Phase.REPLACING:
        assert (case.state.id, case.state.open) == (repair, True), "power saving ended a repair"
        yield
    yield from _wakes(case)
    yield from sleep(2)
    assert (case.state.id, case.node.in_service) == (repair, False), "a worn card is in service"
    case.is_attended = True


def nodes_powered_down_in_a_repair(case):
    job = yield from case.held_by_a_job("hang", "off_bus")
    yield from case.update(state="power_down")
    case.site.end_job(job)
    yield from _sleeps(case)
    yield from sleep(3)
    yield from _wakes(case)


def resumes_by_hand(case):
    job = yield from case.held_by_a_job("hang", "off_bus")
    case.may_cancel = case.state.id
    while case.phase is not Phase.DONE:  # a resume beside a restart of slurmctld is undone
        if "DRAIN" in case.node.state:
            case.try_update(state="resume")
        yield
    assert case.state.outcome is Outcome.CANCELLED, case.state
    case.site.end_job(job)
    yield from sleep(3)
    while "UNKNOWN" in case.node.state:  # as after a restart of slurmctld, until slurmd answers
        yield
    assert case.node.in_service, f"a person's word was overruled: {case.node}"
    assert not case.done, "a cancelled repair went on"
    case.mend_by_hand()


def resumes_before_the_check(case):
    case.fault()
    yield from case.comes_to("check", lambda: case.try_update(state="resume"))


def jumps_of_a_nodes_clock(case):
    clock = case.site.clocks[case.name]
    clock.shift(case.random.choice([365, 365, -365]) * DAY)
    yield from sleep(2)
    case.fault()
    yield from case.comes_to(case.random.choice(["reset", "check"]), lambda: clock.shift(0))
    clock.shift(0)


def nodes_cut_off(case):
    case.needs_calm = True
    case.fault("hang")
    if (yield from case.comes_to("reset", lambda: case.site.cut_off(case.name, True))):
        was_in_time = time.monotonic() - case.moved_at < RESET_DEADLINE / 2
        yield from sleep(RESET_DEADLINE + 4)
        case.site.cut_off(case.name, False)
        yield from wait(lambda: case.is_over)
        assert not (was_in_time and case.done["reboot"]), "a reset that worked led to a reboot"


def malformed_records(case):
    site, name = case.site, case.name
    job = yield from case.held_by_a_job("hang", "off_bus")
    case.needs_calm = True
    site.kill("rival")
    site.kill("controller")
    ((sound,),) = site.sql("SELECT json FROM records WHERE key = ?", name)
    spoilt = case.random.choice([sound[:-9], sound.replace('"since":"', '"since":"x'), b"\xff"])
    site.sql("UPDATE records SET json = ? WHERE key = ?", spoilt, name)
    site.sql("REPLACE INTO requests VALUES (?, '{')", name)
    site.sql("REPLACE INTO fleet VALUES ('status', '[]')")
    yield from wait(lambda: (status := site.status()) and name in status.errors)
    site.end_job(job)
    yield from sleep(2)
    assert not case.node.in_service, "a node whose record cannot be read was resumed"
    assert not case.done, "a node whose record cannot be read was worked on"
    site.sql("UPDATE records SET json = ? WHERE key = ?", sound, name)


def malformed_messages(case):
    def spoil():
        case.try_update(extra=case.random.choice(MALFORMED))
        if "lease" not in case.node.comment:
            case.try_update(comment=case.random.choice(MALFORMED))

    case.fault("hang")
    yield from case.comes_to(case.random.choice(["reset", "check"]), spoil)


def failed_resets(case):
    case.at["reset"] = lambda: "the reset failed"
    case.fault("hang", "remap")
    yield


def failed_checks(case):
    case.at["check"] = lambda: "the diagnostic failed"
    case.fault("hang")
    yield


def harmless_fault(case):
    case.mend_by_hand()  # so that its past does not call for a new card at once
    yield from wait(lambda: case.machine.boot_id in case.node.extra)
    case.fault("remap")


def harmful_repairs(case):
    """A working node comes back from its reboot with a GPU lost."""

    def boot_broken():
        case.site.kill(case.name)
        case.machine.boot()
        case.fault("off_bus")
        case.machine.on_reboot = usual
        case.site.start_agent(case.name)

    usual, case.machine.on_reboot = case.machine.on_reboot, boot_broken
    case.at["reset"] = lambda: "the reset failed"
    yield from harmless_fault(case)
    yield from wait(lambda: case.machine.on_reboot is usual or case.is_over)
    case.machine.on_reboot = usual


def hangs(case):
    case.needs_calm = True
    case.fault("freeze")
    case.site.switch_off(case.name)
    yield from wait(lambda: case.done["power-cycle"] or case.is_cured)


DECK = {
    plain_faults: 50,
    drains_by_hand: 15,
    lost_states: 4,
    states_lost_in_a_task: 1,
    worn_nodes_powered_down: 3,
    nodes_powered_down_in_a_repair: 2,
    resumes_by_hand: 3,
    resumes_before_the_check: 3,
    jumps_of_a_nodes_clock: 4,
    nodes_cut_off: 2,
    malformed_records: 2,
    malformed_messages: 3,
    failed_resets: 3,
    failed_checks: 2,
    harmful_repairs: 1,
    hangs: 2,
}
"""How many of a hundred faults have each twist."""
