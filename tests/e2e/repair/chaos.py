"""Seeded repairs while everything around them fails: `python -m tests.e2e.repair.chaos`."""

import argparse
import contextlib
import json
import random
import signal
import subprocess
import sys
import threading
import time
from collections import Counter

import psutil

from tests.e2e.api import url
from tests.e2e.repair import rig
from tests.e2e.repair.rig import OURS, PLUGIN, wait
from tests.objects import budget, workload

NODES, CAP, MOST_SICK = 10, 2, 3
UNDER_REPAIR = ("draining", "resetting", "rebooting", "verifying")
FLAGS = [f"--max-unavailable={CAP}", "--max-waiting=3", "--relapse=0", "--keep-repairs=100"]
FLAGS += ["--idle-deadline=1s", "--reboot-deadline=45s", "--drain-deadline=60s"]
NEVER_WORN = "[thresholds]\nrepairs_before_replace = 100000\n"


class Referee:
    """Judges by what the hardware and the API server see, not by what nodeward says of itself."""

    def __init__(self, fleet, seed):
        self.fleet, self.breaches, self.tally = fleet, [], Counter()
        self.due = {node: Counter() for node in fleet.nodes}
        """The resets and reboots that each node's faults still call for."""
        self.states, self.ended, self.stopped = {}, {}, threading.Event()
        self.steps, self._luck = 0, random.Random(seed)
        for node in fleet.nodes:
            node.machine.hooks["reset"] = lambda gpus, node=node: self._reset(node, gpus)
            node.machine.hooks["reboot"] = lambda gpus, node=node: self._reboot(node)
        threading.Thread(target=self._count_repairs, daemon=True).start()

    def check(self, holds, breach):
        if not holds:
            self.breaches.append(breach)

    def _spend(self, node, what):
        self.tally[what] += 1
        self.due[node][what] -= 1
        self.check(self.due[node][what] >= 0, f"{node.name} had a {what} twice")

    def _reset(self, node, gpus):
        self._spend(node, "reset")
        users = [
            pod for pod, held in self.fleet.bed.kubelets.on(node.name).items() if {*held} & {*gpus}
        ]
        self.check(not users, f"{node.name} was reset under {users}")
        time.sleep(self._luck.random() / 2)  # time to be killed in
        return self._luck.random() < 0.15 and "the reset did not take"

    def _reboot(self, node):
        self._spend(node, "reboot")
        work = node.work
        self.check(not work, f"{node.name} was rebooted under {work}")

    def _count_repairs(self):
        for items in self.fleet.api.histories(f"{OURS}/noderepairs", self.stopped):
            self.steps += 1
            records = [item["status"] for item in items.values() if "status" in item]
            self.states = {record["repair"]["node"]: record["repair"] for record in records}
            for state in (s for r in records for s in [*r.get("earlier", ()), r["repair"]]):
                if state["phase"] == "done":
                    self.ended[state["id"]] = state["outcome"]
            busy = [node for node, state in self.states.items() if state["phase"] in UNDER_REPAIR]
            self.tally["most under repair"] = max(self.tally["most under repair"], len(busy))
            self.check(len(busy) <= CAP, f"the cap was exceeded by {busy}")

    def phase(self, node):
        return self.states.get(node.name, {}).get("phase", "done")

    @property
    def repaired(self):
        return list(self.ended.values()).count("repaired")


class Chaos:
    def __init__(self, fleet, seed):
        self.fleet, self.seed, self.calm = fleet, seed, threading.Event()
        (config := fleet.folder / "config.toml").write_text(NEVER_WORN)
        flags = f"--config={config}", "--release-timeout=5s"
        fleet.add(NODES // 2, *flags, start=False)
        fleet.add(NODES // 2, *flags, start=False, knows_holders=True)
        fleet.start(*fleet.nodes)
        slow = workload("Deployment", "train", 4, gpus=2)
        slow["spec"]["template"]["metadata"]["annotations"] = {"lingers": "0.5"}
        fleet.run(
            slow, workload("Deployment", "serve", 10, gpus=1), workload("Deployment", "web", 6)
        )
        fleet.bed.create(budget("serve", maxUnavailable=2))
        self.referee, self._approved = Referee(fleet, seed), set()
        self.controllers = [fleet.controller(*FLAGS) for _ in range(2)]

    def run(self, repairs):
        referee, luck = self.referee, random.Random(self.seed)
        troubles = [
            (self.upset_controller, 35),
            (self.kill_agent, 12),
            (self.upset_api, 110),
            (self.cordon, 20),
        ]
        threads = [threading.Thread(target=self._repeat, args=trouble) for trouble in troubles]
        for thread in threads:
            thread.start()
        try:
            moved, count = time.monotonic(), 0
            while referee.repaired < repairs and not referee.breaches:
                self.fault(luck)
                self.approve_stuck()
                time.sleep(luck.random() / 2)
                if count != referee.repaired:
                    moved, count = time.monotonic(), referee.repaired
                    print(f"{count} repaired", end="\r", file=sys.stderr)
                referee.check(time.monotonic() - moved < 180, f"no progress: {referee.states}")
        finally:
            self.calm.set()
            for thread in threads:
                thread.join()
        self.settle()
        referee.stopped.set()

    def _repeat(self, trouble, steps):
        """About every so many steps of the repairs, so that a slow machine is not swamped."""
        luck = random.Random(f"{self.seed} {trouble.__name__}")
        try:
            while True:
                due = self.referee.steps + luck.uniform(0.2, 1.8) * steps
                while self.referee.steps < due:
                    if self.calm.wait(0.02):
                        return
                self.referee.tally[trouble(luck)] += 1
        except Exception as error:
            self.referee.check(False, f"{trouble.__name__} failed: {error!r}")

    def fault(self, luck):
        referee, node = self.referee, luck.choice(self.fleet.nodes)
        ill = [n for n in self.fleet.nodes if n.machine.sick or referee.phase(n) != "done"]
        if luck.random() < (0.03 if node in ill else len(ill) < MOST_SICK):
            if node not in ill:
                referee.due[node].clear()
            referee.due[node].update(reset=1, reboot=1)
            referee.tally["faults"] += 1
            node.machine.fault(luck.choice(["hang", "hang", "off_bus", "remap"]), luck.randrange(4))

    def approve_stuck(self):
        """As the person whom the alert has called."""
        for node in self.fleet.nodes:
            state = self.referee.states.get(node.name, {})
            if state.get("phase") == "stuck" and state["since"] not in self._approved:
                self.referee.due[node]["reboot"] = 1
                if self.fleet.nodeward("repairs", "approve", node.name).returncode == 0:
                    self._approved.add(state["since"])
                    self.referee.tally[f"stuck: {state['reason'].partition('.')[0]}"] += 1

    def upset_controller(self, luck):
        controller = self.controllers[place := luck.randrange(2)]
        if luck.random() < 0.4:  # for longer than its Lease, so that it wakes as a second leader
            controller.child.send_signal(signal.SIGSTOP)
            time.sleep(luck.uniform(3, 7))
            controller.child.send_signal(signal.SIGCONT)
            return "controllers frozen"
        controller.kill()
        self.controllers[place] = self.fleet.controller(*FLAGS)
        return "controllers killed"

    def kill_agent(self, luck):
        busy = [node for node in self.fleet.nodes if self.referee.phase(node) in UNDER_REPAIR]
        node = luck.choice(busy * 5 + self.fleet.nodes)
        node.agent.kill()
        time.sleep(luck.random())
        node.start()
        return "agents killed"

    def upset_api(self, luck):
        folder = self.fleet.bed.folder
        server = psutil.Process(int((folder / "kube-apiserver.pid").read_text()))
        if luck.random() < 0.7:
            server.suspend()
            time.sleep(luck.uniform(1, 4))
            server.resume()
            return "API server frozen"
        command = [server.exe(), *server.cmdline()[1:]]
        server.kill()
        wait(lambda: not server.is_running() or server.status() == psutil.STATUS_ZOMBIE, "it ends")
        time.sleep(1)
        with (folder / "kube-apiserver.log").open("a") as log:
            again = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
        (folder / "kube-apiserver.pid").write_text(str(again.pid))
        return "API server killed"

    def cordon(self, luck):
        """As an administrator, who expects to find the cordon still there."""
        node = luck.choice(self.fleet.nodes)
        path, found = f"{url('Node', name=node.name)}?fieldManager=kubectl-cordon", node.object
        version = {"resourceVersion": found["metadata"]["resourceVersion"]}
        patch = {"metadata": version, "spec": {"unschedulable": True}}
        if not found["spec"].get("unschedulable"):
            self.fleet.api.call("PATCH", path, patch, allow=(409,))
        if "kubectl-cordon" not in json.dumps(node.object["metadata"]["managedFields"]):
            return "cordons by a person, too late"
        time.sleep(luck.uniform(1, 5))
        self.referee.check(node.cordoned, f"someone else's cordon on {node.name} was lifted")
        self.fleet.api.call("PATCH", path, {"spec": {"unschedulable": None}})
        return "cordons by a person"

    def settle(self):
        referee, nodes = self.referee, self.fleet.nodes

        def at_rest():
            self.approve_stuck()
            return all(not n.machine.sick and referee.phase(n) == "done" for n in nodes)

        with contextlib.suppress(TimeoutError):
            wait(at_rest, "all is repaired", 1 if referee.breaches else 180)
        for node in nodes:
            state, metadata = referee.states.get(node.name), node.object["metadata"]
            referee.check(not node.machine.sick, f"a fault on {node.name} was lost: {state}")
            clean = metadata["labels"][PLUGIN] == "true" and "nodeward.io/repair" not in str(
                metadata
            )
            restored = node.machine.did("stop", "restore")[-1:] != ["stop"]
            referee.check(
                clean and restored and not node.cordoned, f"{node.name} is stranded: {state}"
            )
        referee.check("Traceback" not in self.fleet.logs(), "a process has logged a traceback")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repairs", type=int, default=200)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument(
        "--log", type=argparse.FileType("w"), help="where to keep the processes' logs"
    )
    given = parser.parse_args()
    with rig.testbed() as bed, contextlib.closing(rig.Fleet(bed)) as fleet:
        began, chaos = time.monotonic(), Chaos(fleet, given.seed)
        try:
            chaos.run(given.repairs)
        finally:
            if given.log:
                given.log.write(fleet.logs())
    referee = chaos.referee
    print(
        f"seed {given.seed}, {time.monotonic() - began:.0f} s: {dict(Counter(referee.ended.values()))}"
    )
    print(*(f"{count:6} {what}" for what, count in sorted(referee.tally.items())), sep="\n")
    print(*referee.breaches or ["Every invariant held."], sep="\n")
    return bool(referee.breaches)


if __name__ == "__main__":
    sys.exit(main())
