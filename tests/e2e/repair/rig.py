"""The chart on a real control plane, with agents and controllers as real processes.

Each runs with its pod's own arguments, under a token that is bound to that pod.
"""

import contextlib
import itertools
import json
import os
import re
import signal
import subprocess
import sys
import tempfile
import urllib.error
import urllib.request
from pathlib import Path

from tests import claims, objects
from tests.e2e.api import control_plane, until, url
from tests.e2e.repair.kubelet import Kubelets, PatientApi, is_work, key_of
from tests.e2e.repair.relay import relay
from tests.live import pod_resources
from tests.live.machine import Machine

CHART = Path(__file__).parents[3] / "deploy/chart"
OURS = "/apis/nodeward.io/v1"
JOBS, MAINTENANCE = "/apis/batch/v1/namespaces/ml/jobs", f"{OURS}/nodemaintenances"
PLUGIN = "nvidia.com/gpu.deploy.device-plugin"
_CONTROL = {"nodeSelector": {objects.HOST: "control"}, "tolerations": [{"operator": "Exists"}]}
_VERSIONS = {"Deployment": "apps/v1", "StatefulSet": "apps/v1", "PodDisruptionBudget": "policy/v1"}
_numbers = itertools.count()


def wait(condition, what, timeout=45):
    return until(condition, what, timeout, pause=0.05)


def run_tool(folder, name, *arguments, check=True):
    """Runs kubectl or helm on the control plane in a folder, and returns what it prints."""
    homes = {f"HELM_{part}_HOME": str(folder / "helm") for part in ("CACHE", "CONFIG", "DATA")}
    environment = os.environ | homes | {"KUBECACHEDIR": str(folder / "cache")}
    program = Path(os.environ.get("K8S_BIN", ""), name)
    command = [program, "--kubeconfig", folder / "kubeconfig", *arguments]
    result = subprocess.run(command, env=environment, text=True, capture_output=True)
    assert not (check and result.returncode), result.stderr
    return result.stdout


class Process:
    def __init__(self, folder, arguments, environment):
        self.log = Path(folder, f"{arguments[0]}-{next(_numbers)}.log")
        with self.log.open("w") as log:
            self.child = subprocess.Popen(
                [sys.executable, "-m", "nodeward", *map(str, arguments)],
                env=os.environ | {"NODEWARD_CONFIG": ""} | environment,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )

    def kill(self):
        self.child.kill()
        self.child.wait()

    def stop(self):
        self.child.send_signal(signal.SIGTERM)
        return self.child.wait(20)

    def address(self, what="metrics are"):
        pattern = f"{what} at (http://[\\d.:]+)"
        return wait(lambda: re.search(pattern, self.log.read_text()), f"{self.log} says {what}")[1]

    def get(self, path):
        try:
            with urllib.request.urlopen(self.address() + path, timeout=10) as response:
                return response.status, response.read().decode()
        except urllib.error.HTTPError as error:
            return error.code, error.read().decode()


class Testbed:
    def __init__(self, folder):
        self.folder, self.api = folder, PatientApi(folder)
        self.kubelets = Kubelets(self.api)
        self.create(objects.thing("Namespace", "ml", None))
        self.create(objects.node("control", 0, taints=[{"key": "control", "effect": "NoSchedule"}]))
        self.install(["cordon", "drain", "repair"])
        for path in (f"{OURS}/nodehealths", f"{OURS}/noderepairs", f"{OURS}/repairfleets"):
            wait(lambda path=path: self.tool("kubectl", "get", "--raw", path, check=False), path)

    def tool(self, name, *arguments, check=True):
        return run_tool(self.folder, name, *arguments, check=check)

    def install(self, enable, chart=CHART, *flags):
        values = {"image": {"repository": "nodeward"}, "enable": enable, "controller": _CONTROL}
        (file := self.folder / "values.json").write_text(json.dumps(values))
        release = "nodeward", chart, "--namespace", "nodeward", "--create-namespace"
        self.tool("helm", "upgrade", "--install", *release, "--values", file, *flags)

    def create(self, *items):
        for item in items:
            path = url(item["kind"], item["metadata"].get("namespace"))
            body = {"apiVersion": _VERSIONS.get(item["kind"], "v1")} | item
            self.api.call("POST", path, body, allow=(409,))

    def identity(self, part, node="control", server=None, outlasts_pod=False):
        """The arguments of the chart's pod on a node, with a kubeconfig for that pod's token.

        A token that outlasts the pod is bound to the node, so a rollout does not revoke it.
        """
        query = (
            f"?labelSelector=app.kubernetes.io/component={part}&fieldSelector=spec.nodeName={node}"
        )
        kind = "daemonsets" if part == "agent" else "deployments"
        owner = self.api.call("GET", f"/apis/apps/v1/namespaces/nodeward/{kind}/nodeward-{part}")
        arguments = owner["spec"]["template"]["spec"]["containers"][0]["args"]

        def current():
            pods = self.api.items(url("Pod", "nodeward") + query)
            alive = (pod for pod in pods if "deletionTimestamp" not in pod["metadata"])
            return next((p for p in alive if p["spec"]["containers"][0]["args"] == arguments), None)

        pod = wait(current, f"a pod for the {part} on {node}")
        bound = {"kind": "Pod", "apiVersion": "v1", "name": pod["metadata"]["name"]}
        if outlasts_pod:
            bound |= {"kind": "Node", "name": node}
        account = f"/api/v1/namespaces/nodeward/serviceaccounts/{pod['spec']['serviceAccountName']}"
        request = {"spec": {"boundObjectRef": bound, "expirationSeconds": 86400}}
        token = self.api.call("POST", f"{account}/token", request)["status"]["token"]
        config = json.loads((self.folder / "kubeconfig").read_text())
        config["users"][0]["user"]["token"] = token
        if server:
            config["clusters"][0]["cluster"]["server"] = server
        (file := self.folder / f"{part}-{next(_numbers)}.kubeconfig").write_text(json.dumps(config))
        # The chart's commands would reset and reboot this very machine, and its /sys is not the stand-in.
        harmless = [
            word for word in arguments if "-command=" not in word and "--sysfs=" not in word
        ]
        return [*harmless, f"--kubeconfig={file}", "--listen=127.0.0.1:0"]


@contextlib.contextmanager
def testbed():
    with control_plane() as folder:
        bed = Testbed(folder)
        try:
            yield bed
        finally:
            bed.kubelets.stopped.set()


class Node:
    def __init__(self, fleet, name, flags, knows_holders, dra, cpu, hardware):
        self.name, self._fleet, self.flags = name, fleet, flags
        self.machine, self.agent = Machine(fleet.folder / name, **hardware), None
        self.machine.on_reboot, self.identity, self.server = self.reboot, None, None
        self.environment = self.machine.environment | {"NODE_NAME": name}
        self._socket, self._server = fleet.folder / f"{name[:63]}.sock", None
        fleet.bed.kubelets.sizes[name] = self.machine.count
        if knows_holders:
            self._server = pod_resources.serve(self._socket, self._holdings)
        labels = {"nvidia.com/gpu.present": "true", PLUGIN: "true", objects.HOST: name[:63]}
        self.selector, self._dra = {objects.HOST: name[:63]}, dra
        self._registration = objects.node(name, 0 if dra else self.machine.count, cpu, labels)
        self.register()
        if dra:
            fleet.bed.create(self.slice)

    def register(self):
        """As its kubelet, which knows nothing of any cordon."""
        self._fleet.bed.create(self._registration)
        self.report_boot()

    def delete(self):
        """Deletes the Node, and its NodeHealth, which the garbage collector can be slow to find."""
        for path in (url("Node", name=self.name), f"{OURS}/nodehealths/{self.name}"):
            self._fleet.api.call("DELETE", path, allow=(404,))

    def behind_relay(self):
        """Returns the event that lets its agent reach the API server. Call it before `start`."""
        self.server, passing = self._fleet.relay()
        return passing

    def set_status(self, **status):
        path = f"{url('Node', name=self.name)}/status"
        self._fleet.api.call("PATCH", path, {"status": status}, allow=(404,))

    def set_ready(self, ready):
        """As the node lifecycle controller, which the testbed does without."""
        others = [c for c in self.object["status"].get("conditions", ()) if c["type"] != "Ready"]
        own = {"type": "Ready", "status": "True" if ready else "Unknown"}
        self.set_status(conditions=[*others, own])

    def uncordon(self):
        """As a program that lifts any cordon."""
        path = f"{url('Node', name=self.name)}?fieldManager=driver-manager"
        self._fleet.api.call("PATCH", path, {"spec": {"unschedulable": None}}, allow=(404,))

    def lose_state(self):
        with self.machine.lock:
            self.agent.kill()
            (self.machine.folder / "state_dir/agent.json").write_text("")
            self.start()

    @property
    def slice(self):
        """Its GPUs as NVIDIA's DRA driver names them, by their minors."""
        facts = [
            (self.machine.get(g, "minor"), self.machine.get(g, "uuid"))
            for g in range(self.machine.count)
        ]
        devices = [claims.device(f"gpu-{minor}", {"uuid": uuid}) for minor, uuid in sorted(facts)]
        return claims.device_slice(self.name, devices)

    def claimed(self):
        """For each of its pods, the claim and the devices that the scheduler gave it."""
        running, found = self._fleet.bed.kubelets.on(self.name), {}
        for claim in self._fleet.api.items(url("ResourceClaim", "ml")):
            for user in claim["status"].get("reservedFor", ()):
                if (pod := f"ml/{user['name']}") in running:
                    results = claim["status"]["allocation"]["devices"]["results"]
                    devices = [(each["driver"], each["pool"], each["device"]) for each in results]
                    found[pod] = claim["metadata"]["name"], devices
        return found

    def _holdings(self, context):
        if self._dra:
            return [pod_resources.claiming(pod, *held) for pod, held in self.claimed().items()]
        held = self._fleet.bed.kubelets.on(self.name).items()
        return [
            pod_resources.holding(pod, [self.machine.get(g, "uuid") for g in gpus])
            for pod, gpus in held
        ]

    def report_boot(self):
        self.set_status(nodeInfo={"bootID": self.machine.boot_id})

    def start(self):
        with self.machine.lock:
            if not self._fleet.closed and (
                self.agent is None or self.agent.child.poll() is not None
            ):
                bed = self._fleet.bed
                self.identity = self.identity or bed.identity("agent", self.name, self.server)
                flags = [*self.machine.flags(), f"--pod-resources={self._socket}", *self.flags]
                self.agent = Process(self._fleet.folder, [*self.identity, *flags], self.environment)

    def reboot(self):
        with self.machine.lock:
            self.agent.kill()
            self.machine.boot()
            self.start()
        self.report_boot()

    def close(self):
        with self.machine.lock:
            if self.agent:
                self.agent.kill()
        if self._server:
            self._server.stop(None)
        self.machine.close()

    def _status(self, plural):
        found = self._fleet.api.call("GET", f"{OURS}/{plural}/{self.name}", allow=(404,))
        return (found or {}).get("status", {})

    @property
    def health(self):
        return self._status("nodehealths")

    @property
    def repair(self):
        repair = self._status("noderepairs").get("repair", {})
        return repair | {"phase": repair["laterPhase"]} if "laterPhase" in repair else repair

    @property
    def object(self):
        return self._fleet.api.call("GET", url("Node", name=self.name))

    @property
    def cordoned(self):
        return self.object["spec"].get("unschedulable", False)

    @property
    def work(self):
        pods = self._fleet.api.items(f"{url('Pod')}?fieldSelector=spec.nodeName={self.name}")
        return sorted(key_of(pod) for pod in pods if is_work(pod))

    def until(self, phase, says="", timeout=45):
        """Its repair, once that is in the phase and its reason has the words."""

        def reached():
            repair = self.repair
            return repair.get("phase") == phase and says in repair.get("reason", "") and repair

        try:
            return wait(reached, f"{self.name} is {phase} and says {says!r}", timeout)
        except TimeoutError as error:
            raise TimeoutError(f"{error}, but: {self.repair} {self.health}") from None


class Fleet:
    """One test's nodes and controllers."""

    def __init__(self, bed):
        self.bed, self.api, self.closed = bed, bed.api, False
        self._scratch = tempfile.TemporaryDirectory(prefix="nw-")
        self.folder, self.nodes, self.controllers = Path(self._scratch.name), [], []
        self._relays = contextlib.ExitStack()

    def relay(self):
        return self._relays.enter_context(relay(self.bed.folder, silently=False))

    @property
    def status(self):
        found = self.api.call("GET", f"{OURS}/repairfleets/fleet", allow=(404,))
        return (found or {}).get("status", {})

    def add(self, count, *flags, start=True, knows_holders=False, dra=False, cpu=64, **hardware):
        """`count` may be a list of names."""
        names = (
            count if isinstance(count, list) else [f"gpu-{next(_numbers)}" for _ in range(count)]
        )
        nodes = [Node(self, name, flags, knows_holders, dra, cpu, hardware) for name in names]
        self.nodes += nodes
        if start:
            self.start(*nodes)
        return nodes

    def start(self, *nodes):
        for node in nodes:
            node.start()
        for node in nodes:
            wait(
                lambda node=node: node.health and "unchecked" not in node.health,
                f"{node.name}'s agent",
            )

    def controller(self, *flags, server=None, outlasts_pod=False, environment=None):
        identity = self.bed.identity("controller", server=server, outlasts_pod=outlasts_pod)
        usual = "--page=127.0.0.1:0", "--lease=3s", "--max-per-hour=1000"
        process = Process(self.folder, [*identity, *usual, *flags], environment or {})
        self.controllers.append(process)
        return process

    def run(self, *items):
        """Creates them, and waits until every pod runs or has been refused a node."""
        self.bed.create(*items)
        wanted = sum(item["spec"].get("replicas", item["kind"] == "Pod") for item in items)
        before = {item["metadata"]["name"].partition("-")[0] for item in items}

        def decided():
            pods = [p for p in self.pods().values() if p["metadata"]["labels"]["app"] in before]
            waiting = (
                c["status"] == "False" for p in pods for c in p["status"].get("conditions", ())
            )
            return sum(p["status"]["phase"] == "Running" for p in pods) + sum(waiting) >= wanted

        wait(decided, "the pods are placed")

    def pods(self):
        return {key_of(pod): pod for pod in self.api.items(url("Pod", "ml"))}

    def finish(self, pod):
        path = f"{url('Pod', *pod.split('/'))}/status"
        self.api.call("PATCH", path, {"status": {"phase": "Succeeded"}}, allow=(404,))

    def nodeward(self, *arguments, kubeconfig=None):
        command = [sys.executable, "-m", "nodeward", *arguments]
        config = f"--kubeconfig={kubeconfig or self.bed.folder / 'kubeconfig'}"
        return subprocess.run([*command, config], text=True, capture_output=True)

    def logs(self):
        return "\n".join(
            f"== {log.name}\n{log.read_text()}" for log in sorted(self.folder.glob("*.log"))
        )

    def close(self):
        self.closed = True
        for process in self.controllers:
            process.kill()
        for node in self.nodes:
            node.close()
        self._relays.close()
        gone = {"gracePeriodSeconds": 0, "propagationPolicy": "Background"}
        for path in (JOBS, MAINTENANCE):
            self.api.call("DELETE", path, gone, allow=(404,))
        for kind in ("Deployment", "ReplicaSet", "StatefulSet", "PodDisruptionBudget", "Pod"):
            self.api.call("DELETE", url(kind, "ml"), gone)
        for kind in ("ResourceClaim", "ResourceClaimTemplate"):
            self.api.call("DELETE", url(kind, "ml"), gone)
        for path in (url("ResourceSlice"), url("DeviceClass")):
            self.api.call("DELETE", path, gone)
        for node in self.nodes:
            self.api.call("DELETE", url("Node", name=node.name), allow=(404,))
        lease = "/apis/coordination.k8s.io/v1/namespaces/nodeward/leases"
        for path in (f"{OURS}/nodehealths", f"{OURS}/noderepairs", f"{OURS}/repairfleets", lease):
            self.api.call("DELETE", path, gone)
        self._scratch.cleanup()
