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
from tests.e2e.repair.clock import DAY, WrongClock
from tests.e2e.repair.referee import CAP, MOST_HARMED, UNDER_REPAIR, Referee
from tests.e2e.repair.rig import OURS, PLUGIN, wait
from tests.objects import budget, workload

NODES, MOST_SICK, BAD_IMAGE_AT = 10, 3, 40
FLAGS = [f"--max-unavailable={CAP}", "--max-waiting=3", "--relapse=0", "--keep-repairs=100"]
FLAGS += ["--idle-deadline=1s", "--reboot-deadline=90s", "--drain-deadline=60s"]
FLAGS += ["--reset-deadline=40s", "--verify-deadline=40s", "--agent-silence=30s", "--lease=5s"]
NEVER_WORN = "[thresholds]\nrepairs_before_replace = 100000\n"


class Chaos:
    def __init__(self, fleet, seed):
        self.fleet, self.seed, self.calm = fleet, seed, threading.Event()
        (config := fleet.folder / "config.toml").write_text(NEVER_WORN)
        flags = f"--config={config}", "--release-timeout=5s", "--heartbeat=10s"
        fleet.add(NODES // 2, *flags, start=False)
        fleet.add(NODES // 2, *flags, start=False, knows_holders=True)
        self.links, self.clocks, self._locks = {}, {}, {}
        for node in fleet.nodes:
            self.links[node], self._locks[node] = node.behind_relay(), threading.Lock()
            self.clocks[node] = WrongClock(fleet.folder / f"{node.name}.clock")
            node.environment |= self.clocks[node].environment
            node.machine.on_reboot = lambda node=node: self._boot(node)
            fleet.start(node)
        slow = workload("Deployment", "train", 4, gpus=2)
        slow["spec"]["template"]["metadata"]["annotations"] = {"lingers": "0.5"}
        fleet.run(
            slow, workload("Deployment", "serve", 10, gpus=1), workload("Deployment", "web", 6)
        )
        fleet.bed.create(budget("serve", maxUnavailable=2))
        self.referee, self._approved = Referee(fleet, seed), set()
        self._luck = random.Random(f"{seed} boots")
        self._server, self._link = fleet.relay()
        self._clock = WrongClock(fleet.folder / "controller.clock")
        self.controllers = [self._controller() for _ in range(2)]

    def _controller(self):
        environment = self._clock.environment
        return self.fleet.controller(*FLAGS, server=self._server, environment=environment)

    def run(self, repairs):
        referee, luck = self.referee, random.Random(self.seed)
        troubles = [
            (self.upset_controller, 60),
            (self.kill_agent, 35),
            (self.upset_api, 220),
            (self.cordon, 30),
            (self.lose_state, 90),
            (self.recreate_node, 90),
            (self.move_clock, 60),
            (self.partition, 130),
            (self.garble, 90),
        ]
        threads = [threading.Thread(target=self._repeat, args=trouble) for trouble in troubles]
        for thread in threads:
            thread.start()
        try:
            moved, count = time.monotonic(), 0
            while referee.repaired < repairs and not (referee.breaches or self.calm.is_set()):
                if count >= BAD_IMAGE_AT and not referee.tally["bad images"]:
                    self.roll_out_bad_image(luck)
                    moved = time.monotonic()
                self.fault(luck)
                self.attend()
                time.sleep(luck.random() / 2)
                if count != referee.repaired:
                    moved, count = time.monotonic(), referee.repaired
                    print(f"{count} repaired", end="\r", file=sys.stderr)
                referee.check(time.monotonic() - moved < 180, f"no progress: {referee.open}")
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
                self.referee.tally[what := trouble(luck)] += 1
                self.referee.note(what)
        except Exception as error:
            self.referee.check(False, f"{trouble.__name__} failed: {error!r}")

    def _pick(self, luck, why):
        """A node, most likely one under repair."""
        busy = [node for node in self.fleet.nodes if self.referee.phase(node) in UNDER_REPAIR]
        node = luck.choice(busy * 8 + self.fleet.nodes)
        self.referee.note(f"{node.name}: {why}")
        return node

    def fault(self, luck):
        referee, node = self.referee, luck.choice(self.fleet.nodes)
        ill = [n for n in self.fleet.nodes if referee.is_ill(n)]
        if referee.bad_image:  # harmless faults, one at a time
            if node not in ill and all(referee.phase(n) == "stuck" for n in ill):
                referee.inject(node, "remap", luck.randrange(4))
        elif luck.random() < (0.03 if node in ill else len(ill) < MOST_SICK):
            kind = luck.choice(["hang", "unseen", "off_bus", "remap"])
            referee.inject(node, kind, luck.randrange(4))

    def roll_out_bad_image(self, luck):
        """Every reset fails and every boot loses the driver, until the breaker has called a person."""
        referee, fleet = self.referee, self.fleet
        self._await_rest()
        self.resume()
        referee.tally["bad images"], referee.bad_image = 1, True
        give_up, opened = time.monotonic() + 400, None
        while not referee.breaches and not (opened and time.monotonic() > opened + 15):
            self.fault(luck)
            opened = opened or (self._breaker_is_open() and time.monotonic())
            referee.check(time.monotonic() < give_up, f"the breaker stayed shut: {referee.open}")
            time.sleep(0.2)
        referee.bad_image = False
        harmed = [node for node in fleet.nodes if node in referee.driverless]
        referee.tally["harmed by the bad image"] = len(harmed)
        referee.check(len(harmed) <= MOST_HARMED, f"{len(harmed)} nodes were harmed")
        self.resume()
        for node in harmed:
            referee.mend_driver(node)

    def _breaker_is_open(self):
        return "circuit breaker" in self.fleet.status.get("brake", "")

    def resume(self):
        wait(lambda: self.fleet.nodeward("repairs", "resume").returncode == 0, "resume", 120)

    def attend(self):
        """As the person whom the alerts have called."""
        referee = self.referee
        referee.check_for_lost_faults()
        for node in self.fleet.nodes:
            state = referee.states.get(node.name, {})
            if state.get("phase") != "stuck" or "unheardIn" in state:
                continue
            if (mark := (state["id"], state["since"])) not in self._approved:
                referee.allow_reboot(node)
                if self.fleet.nodeward("repairs", "approve", node.name).returncode == 0:
                    self._approved.add(mark)
                    referee.tally[f"stuck: {state['reason'].partition('.')[0]}"] += 1
        if self._breaker_is_open():
            self.resume()

    def _boot(self, node):
        """NVIDIA's driver manager lifts any cordon after some of the boots."""
        with node.machine.lock:
            node.agent.kill()
            self.referee.boot(node)
            node.report_boot()
            if self._luck.random() < 0.3 and self._locks[node].acquire(blocking=False):
                self.referee.unguard(node)
                node.uncordon()
                self._locks[node].release()
                self.referee.tally["uncordons after a boot"] += 1
            node.start()

    def upset_controller(self, luck):
        controller = self.controllers[place := luck.randrange(2)]
        self.referee.check(controller.child.poll() is None, "a controller has exited")
        if luck.random() < 0.4:  # for longer than its Lease, so that it wakes as a second leader
            controller.child.send_signal(signal.SIGSTOP)
            time.sleep(luck.uniform(5, 9))
            controller.child.send_signal(signal.SIGCONT)
            return "controllers frozen"
        controller.kill()
        self.controllers[place] = self._controller()
        return "controllers killed"

    def kill_agent(self, luck):
        node = self._pick(luck, "its agent is killed")
        self.referee.excuse_reboot(node)
        node.agent.kill()
        time.sleep(luck.random())
        node.start()
        return "agents killed"

    def lose_state(self, luck):
        node = self._pick(luck, "its state is lost")
        with node.machine.lock:
            if not self.referee.has_reported(node):
                return "agents' states kept, as nobody else knew"
            self.referee.lose(node, "state")
            node.lose_state()
        return "agents' states lost"

    def recreate_node(self, luck):
        node = self._pick(luck, "it is deleted")
        with self._locks[node]:
            self.referee.lose(node, "report")
            node.delete()
            time.sleep(luck.uniform(0, 2))
            self.referee.unguard(node)
            node.register()
        return "Nodes recreated"

    def move_clock(self, luck):
        if luck.random() < 0.5:
            whose, clock, days = "controllers'", self._clock, luck.choice([1, 1, -1])
        else:
            whose, clock, days = (
                "agents'",
                self.clocks[self._pick(luck, "its clock may jump")],
                luck.choice([365, 1, -1]),
            )
        clock.shift(days * DAY)
        self.calm.wait(luck.uniform(1, 8))
        clock.shift(0)
        return f"jumps of the {whose} clocks"

    def partition(self, luck):
        """A long one outlasts the agent's silence, and the deadlines of a reset and a check."""
        whose, link = "agents", self.links[self._pick(luck, "it may be cut off")]
        if luck.random() < 0.25:
            whose, link = "controllers", self._link
        length = "long" if luck.random() < 0.25 else "short"
        link.clear()
        self.calm.wait(45 if length == "long" else luck.uniform(1, 5))
        link.set()
        return f"{whose} cut off, {length}"

    def garble(self, luck):
        """Stores what the API server accepts, and no program of ours would write."""
        node, api = luck.choice(self.fleet.nodes), self.fleet.api
        if luck.random() < 0.5:
            path = f"{OURS}/nodehealths/{node.name}/status"
            heard = luck.choice(["yesterday", "2026-01-01T00:00:00"])
            api.call("PATCH", path, {"status": {"heardAt": heard}}, allow=(404, 422))
            return "NodeHealths malformed"
        path = f"{OURS}/noderepairs/{node.name}"
        found = api.call("GET", path, allow=(404,)) or {}
        # A record that cannot be read holds no place under the cap.
        if (state := found.get("status", {}).get("repair")) and state["phase"] not in UNDER_REPAIR:
            version = {"resourceVersion": found["metadata"]["resourceVersion"]}
            patch = {"metadata": version, "status": {"repair": {"noticedAt": "yesterday"}}}
            if api.call("PATCH", f"{path}/status", patch, allow=(409,)):
                try:
                    wait(lambda: node.name in self.fleet.status.get("errors", ()), "it shows", 120)
                finally:
                    mended = {"status": {"repair": {"noticedAt": state["noticedAt"]}}}
                    api.call("PATCH", f"{path}/status", mended)
                return "NodeRepairs malformed"
        return "NodeRepairs left whole"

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
        with self._locks[node]:
            path, found = f"{url('Node', name=node.name)}?fieldManager=kubectl-cordon", node.object
            version = {"resourceVersion": found["metadata"]["resourceVersion"]}
            patch = {"metadata": version, "spec": {"unschedulable": True}}
            if not found["spec"].get("unschedulable") and self.referee.is_guarded(node):
                self.fleet.api.call("PATCH", path, patch, allow=(409,))
            if "kubectl-cordon" not in json.dumps(node.object["metadata"]["managedFields"]):
                return "cordons by a person, too late"
            time.sleep(luck.uniform(1, 5))
            self.referee.check(node.cordoned, f"someone else's cordon on {node.name} was lifted")
            self.fleet.api.call("PATCH", path, {"spec": {"unschedulable": None}})
        return "cordons by a person"

    def _await_rest(self):
        def at_rest():
            self.attend()
            return self.referee.breaches or not any(map(self.referee.is_ill, self.fleet.nodes))

        with contextlib.suppress(TimeoutError):
            wait(at_rest, "all is repaired", 240)

    def settle(self):
        referee = self.referee
        self._await_rest()
        for node in self.fleet.nodes if not referee.breaches else ():
            state, metadata = referee.states.get(node.name), node.object["metadata"]
            referee.check(not referee.is_ill(node), f"{node.name} was never repaired: {state}")
            clean = metadata["labels"][PLUGIN] == "true" and "nodeward.io/repair" not in str(
                metadata
            )
            restored = node.machine.did("stop", "restore", "reboot")[-1:] != ["stop"]
            referee.check(
                clean and restored and not node.cordoned, f"{node.name} is stranded: {state}"
            )
        running = all(each.child.poll() is None for each in self.controllers)
        referee.check(running, "a controller has exited")
        _, found, rest = self.fleet.logs().partition("Traceback")
        referee.check(not found, f"a process has logged a traceback{rest[:5000]}")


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
        signal.signal(signal.SIGTERM, lambda *_: chaos.calm.set())  # it settles, and reports
        try:
            chaos.run(given.repairs)
        finally:
            if given.log:
                given.log.write("\n".join([fleet.logs(), "== the referee", *chaos.referee.events]))
    referee = chaos.referee
    print(
        f"seed {given.seed}, {time.monotonic() - began:.0f} s: {dict(Counter(referee.ended.values()))}"
    )
    print(*(f"{count:6} {what}" for what, count in sorted(referee.tally.items())), sep="\n")
    print(*referee.breaches or ["Every invariant held."], sep="\n")
    return bool(referee.breaches) or referee.repaired < given.repairs


if __name__ == "__main__":
    sys.exit(main())
