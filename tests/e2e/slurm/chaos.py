"""Seeded faults on real Slurm, while its parts are killed at random.

python -m tests.e2e.slurm.chaos --repairs 200 --seed 1
"""

import argparse
import random
import time
from collections import Counter
from itertools import accumulate, pairwise

from nodeward.repair.flow import Outcome, Phase
from nodeward.slurm.live.reports import reported
from nodeward.slurm.parse.nodes import parse_nodes
from tests.e2e.slurm.testbed import FREE_HAND, NODEWARD, Site, until

CAP, MOST_FAULTY = 2, 3  # more would put the brake on
FLAGS = [*FREE_HAND, "--keep-repairs=100", "--reboot-deadline=25s", "--requeue=hit"]
THEIRS = "bad DIMM, do not resume"
STRANDED_AFTER = 180


class Chaos:
    def __init__(self, site, seed):
        self.site, self.random = site, random.Random(seed)
        self.tally, self.violations = Counter(), []
        self.faults = {}  # by node: when it came, and the repair before it
        self.done = {name: Counter() for name in site.machines}
        self.theirs, self.revive_at, self.answered = {}, {}, set()
        self.meddles_at = {}
        for name, machine in site.machines.items():
            for action in ("reset", "reboot", "check"):
                machine.hooks[action] = lambda gpus, n=name, a=action: self.witness(n, a, gpus)

    def witness(self, name, action, gpus):
        """On the machine, as it is about to be done. A reboot's victims leave their marks."""
        if action != "check":
            busy = self.site.busy(name)
            if busy if action == "reboot" else any({*gpus} & {*held} for held in busy.values()):
                self.violations.append(f"{name}: a {action} under jobs {list(busy)}")
            self.done[name][action] += 1
            self.tally[f"{action}s"] += 1
            if self.done[name][action] > (name in self.faults):
                self.violations.append(f"{name}: a {action} that no fault called for")
        if self.meddles_at.get(name) == action:
            self.drain_by_hand(name)

    def drain_by_hand(self, name):
        self.meddles_at.pop(name, None)
        command = ["scontrol", "update", f"nodename={name}", "state=drain", f"reason={THEIRS}"]
        if self.site.attempt(*command).returncode == 0:
            self.theirs[name] = time.monotonic()
            self.tally["drains by hand"] += 1

    def run(self, repairs):
        while self.tally["faults"] < repairs or self.faults or self.theirs:
            assert not self.violations, self.violations
            time.sleep(0.2)
            self.revive()
            self.strike()
            looked_at = time.monotonic()
            if "slurmctld" in self.revive_at or not (nodes := self.nodes()):
                continue
            records = self.site.records()
            for node in nodes:
                state = records[node.name].repair if node.name in records else None
                self.reconcile(node, state, looked_at)
            if self.tally["faults"] < repairs and len(self.faults) < MOST_FAULTY:
                self.inject(self.random.choice(nodes), records)
            self.feed()
        self.check_the_end()

    def nodes(self):
        return parse_nodes(
            "scontrol", self.site.attempt("scontrol", "show", "node").stdout.encode()
        )

    def inject(self, node, records):
        name, choose = node.name, self.random.choice
        if name in self.faults or name in self.theirs:
            return
        moment = choose(["before", "reset", "reboot", "check", *[None] * 16])
        self.meddles_at[name] = moment
        if moment == "before":
            self.drain_by_hand(name)
        self.faults[name] = time.monotonic(), records[name].repair.id if name in records else None
        self.done[name].clear()
        self.site.machines[name].fault(
            choose(["hang", "hang", "remap", "off_bus"]), choose(range(4))
        )
        self.tally["faults"] += 1

    def feed(self):
        if (
            self.random.random() < 0.4
            and len(self.site.attempt("squeue", "-h").stdout.splitlines()) < 12
        ):
            gpus, seconds = self.random.choice([1, 1, 2, 4]), self.random.uniform(1, 4)
            self.site.submit(f"--gres=gpu:{gpus}", seconds=seconds)
            self.tally["jobs"] += 1

    def strike(self):
        site, luck, now = self.site, self.random.random(), time.monotonic()
        agent = self.random.choice([*self.faults, *self.faults, *site.machines])
        victim = "controller" if luck < 0.05 else agent if luck < 0.11 else None
        if victim and victim not in self.revive_at:
            site.kill(victim)
            self.revive_at[victim] = now + self.random.uniform(0, 1)
            self.tally["controllers killed" if victim == "controller" else "agents killed"] += 1
        elif luck > 0.996 and "slurmctld" not in self.revive_at:
            site.testbed("halt")
            self.revive_at["slurmctld"] = now + self.random.uniform(0, 5)
            self.tally["restarts of slurmctld"] += 1
        elif 0.5 < luck < 0.51:
            journal = self.random.choice([site.journal, site.folder / "another.db"])
            site.start_controller(*FLAGS, f"--journal={journal}", name="rival")
            self.tally["second controllers"] += 1

    def revive(self):
        site = self.site
        if site.processes.get("controller") and site.processes["controller"].poll() is not None:
            site.kill("rival")  # which had taken the journal while the controller was dead
            self.revive_at.setdefault("controller", 0)
        for name, at in list(self.revive_at.items()):
            if time.monotonic() >= at:
                del self.revive_at[name]
                if name == "slurmctld":
                    site.testbed("revive")
                elif name == "controller":
                    site.start_controller(*FLAGS)
                else:
                    site.start_agent(name)

    def reconcile(self, node, state, looked_at):
        """As the people would."""
        name, machine = node.name, self.site.machines[node.name]
        if (since := self.theirs.get(name, looked_at)) < looked_at:
            assert not node.in_service and node.reason.startswith(THEIRS), node  # noqa: PT018
            rebooting = {"REBOOT_REQUESTED", "REBOOT_ISSUED"} & {*node.state}
            # To a controller that has not seen their drain, its end would be a cancel.
            seen = not state or state.phase in (Phase.NOTICED, Phase.DONE)
            if looked_at - since > 6 and seen and not rebooting:
                self.done[name].clear()  # what is left of the fault begins a new repair
                # A slurmctld that has just started can answer with an error, and still lift it.
                self.site.attempt("scontrol", "update", f"nodename={name}", "state=resume")
                if THEIRS not in self.site.run("scontrol", "show", "node", name):
                    del self.theirs[name]
        if name not in self.faults:
            return
        began, earlier = self.faults[name]
        assert time.monotonic() - began < STRANDED_AFTER, f"{name} is stranded: {state}, {node}"
        if state and (turn := (state.id, state.since)) not in self.answered:
            self.answered.add(turn)
            self.answer(state, machine)
        over = state and state.id != earlier and not state.open and node.in_service
        if over and not machine.sick and not reported(node.extra).health.action.needs_drain:
            self.meddles_at.pop(name, None)
            del self.faults[name]

    def answer(self, state, machine):
        if state.phase is Phase.REPLACING:  # the same fault has come back too often
            for gpu in range(machine.count):
                machine.swap(gpu)
            self.site.power_cycle(state.node)
            self.tally["cards swapped"] += 1
        elif state.phase is Phase.STUCK:  # its agent was killed just before the reboot
            assert not self.done[state.node]["reboot"], state
            self.site.run(
                *NODEWARD, "repairs", "approve", state.node, f"--journal={self.site.journal}"
            )
            self.tally["approvals"] += 1

    def check_the_end(self):
        assert not self.violations, self.violations
        states = [state for record in self.site.records().values() for state in record.all]
        self.tally.update(f"{state.outcome} repairs" for state in states)
        assert not [state for state in states if state.outcome is Outcome.CANCELLED]
        changes = sorted(
            (after.time, after.phase.under_repair - before.phase.under_repair)
            for state in states
            for before, after in pairwise(state.timeline)
        )
        self.tally["most under repair"] = max(accumulate(change for _, change in changes))
        assert self.tally["most under repair"] <= CAP


def run(repairs, seed):
    with Site("gpua[001-006]") as site:
        for name in site.machines:
            site.start_agent(name)
        site.start_controller(*FLAGS)
        until(lambda: all("indexed" in site.field(name, "Extra") for name in site.machines))
        until(lambda: "lease" in site.field("gpua001", "Comment"))
        chaos = Chaos(site, seed)
        chaos.run(repairs)
        crashed = [name for name in ("controller", *site.machines) if "raceback" in site.log(name)]
        assert not crashed
        return chaos.tally


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repairs", type=int, default=200)
    parser.add_argument("--seed", type=int, default=1)
    counts = run(**vars(parser.parse_args()))
    print(
        "Every invariant held on Slurm:", ", ".join(f"{n} {k}" for k, n in sorted(counts.items()))
    )
