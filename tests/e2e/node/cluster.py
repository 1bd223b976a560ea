"""The chart, installed by Helm on two real nodes: `control`, and `gpu` with stand-in GPUs."""

import contextlib
import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

from tests import objects
from tests.e2e.api import Api, control_plane, url
from tests.e2e.node.machines import VirtualMachine, wait
from tests.e2e.repair.kubelet import PatientApi
from tests.e2e.repair.rig import CHART, OURS, PLUGIN, run_tool

BUSYBOX = "localhost/busybox:1"
VALUES = {
    "image": {"repository": "localhost/nodeward", "tag": "slim"},
    "enable": ["cordon", "drain", "repair"],
    "controller": {
        "replicas": 1,  # each takes a minute to start here
        "nodeSelector": {objects.HOST: "control"},
        "args": ["--allow=pending", "--relapse=0", "--max-per-hour=100"],
    },
    "agent": {"env": [{"name": "STAND_IN_GPUS", "value": "/host/run/nvidia/driver/gpus"}]},
}


def workload(kind, name, container, **pod):
    labels = {"app": name}
    spec = {"containers": [{"name": "main", "image": BUSYBOX} | container]}
    spec |= {"terminationGracePeriodSeconds": 1, "automountServiceAccountToken": False} | pod
    template = {"metadata": {"labels": labels}, "spec": spec}
    own = {"backoffLimit": 0} if kind == "Job" else {"selector": {"matchLabels": labels}}
    return {
        "apiVersion": "batch/v1" if kind == "Job" else "apps/v1",
        "kind": kind,
        "metadata": {"name": name, "namespace": "default"},
        "spec": {"template": template, **own},
    }


DEVICE_PLUGIN = workload(
    "DaemonSet",
    "device-plugin",
    {
        "command": ["chroot", "/host", "/usr/bin/python3", "/opt/stand-ins/device_plugin.py"],
        "securityContext": {"privileged": True},
        "volumeMounts": [{"name": "host", "mountPath": "/host"}],
    },
    nodeSelector={PLUGIN: "true"},
    tolerations=[{"operator": "Exists"}],
    volumes=[{"name": "host", "hostPath": {"path": "/"}}],
)


class Cluster:
    def __init__(self, folder, api, control, gpu):
        self.folder, self.api, self.control, self.gpu = folder, api, control, gpu
        self._certify_the_service_address()
        with ThreadPoolExecutor() as pool:
            list(pool.map(self._join, (control, gpu)))
        self.tool(
            "kubectl", "label", "node", "gpu", "nvidia.com/gpu.present=true", f"{PLUGIN}=true"
        )
        self.apply(DEVICE_PLUGIN)
        self.install()

    def _certify_the_service_address(self):
        """The API server reloads its certificate when the file changes."""
        key, served, authority = (self.folder / n for n in ("tls.key", "tls.crt", "ca.crt"))
        authority.write_bytes(served.read_bytes())
        command = ["openssl", "req", "-x509", "-key", key, "-CA", authority, "-CAkey", key]
        command += ["-subj", "/CN=apiserver", "-addext", "basicConstraints=CA:FALSE"]
        command += ["-addext", "subjectAltName=IP:127.0.0.1,IP:10.96.0.1"]
        subprocess.run([*command, "-out", new := self.folder / "tls.new"], check=True)
        new.write_bytes(new.read_bytes() + authority.read_bytes())  # which the tests' client trusts
        new.replace(served)

    def _join(self, machine):
        machine.await_boot()
        if machine is self.gpu:
            machine.add_gpus()
        wait(lambda: machine.attempt("ctr version").returncode == 0, "containerd starts")
        machine.load_image()
        config = (
            (self.folder / "kubeconfig").read_text().replace(Api(self.folder).address, "10.96.0.1")
        )
        machine.write("/etc/kubernetes/kubeconfig", config)
        machine.run("systemctl start kubelet")
        ready = "wait", f"node/{machine.name}", "--for=condition=Ready"
        wait(lambda: self.tool("kubectl", *ready, check=False), f"{machine.name} joins")

    def tool(self, name, *arguments, check=True):
        return run_tool(self.folder, name, *arguments, check=check)

    def apply(self, item):
        (file := self.folder / "item.json").write_text(json.dumps(item))
        self.tool("kubectl", "apply", "-f", file)

    def install(self, *flags):
        """Returns once the chart's pods are Ready."""
        (file := self.folder / "values.json").write_text(json.dumps(VALUES))
        release = "nodeward", CHART, "--namespace=nodeward", "--create-namespace", "--values", file
        self.tool("helm", "upgrade", "--install", *release, "--wait", "--timeout=15m", *flags)

    def nodeward(self, *arguments):
        return self.run_alone(*arguments, f"--kubeconfig={self.folder / 'kubeconfig'}")

    @staticmethod
    def run_alone(*arguments):
        command = [sys.executable, "-m", "nodeward", *arguments, "--config="]
        return subprocess.run(command, text=True, capture_output=True)

    def pods(self, app):
        found = self.api.items(f"{url('Pod', 'default')}?labelSelector=app={app}")
        return [pod for pod in found if "deletionTimestamp" not in pod["metadata"]]

    def running(self, app):
        """The uids of an app's pods that run."""
        return [p["metadata"]["uid"] for p in self.pods(app) if p["status"]["phase"] == "Running"]

    @property
    def node(self):
        return self.api.call("GET", url("Node", name="gpu"))

    @property
    def gpus_offered(self):
        return int(self.node["status"]["allocatable"].get("nvidia.com/gpu", 0))

    def status_of(self, plural):
        return (self.api.call("GET", f"{OURS}/{plural}/gpu", allow=(404,)) or {}).get("status", {})

    @property
    def repair(self):
        return self.status_of("noderepairs").get("repair", {})

    @contextlib.contextmanager
    def next_repair(self, phase="done"):
        """Yields a dict, which has the repair that the block brings about once that is in the phase."""
        last, found = self.repair.get("id"), {}
        yield found

        def has_ended():
            found.update(self.repair)
            return found.get("id") != last and found["phase"] in (phase, "done", "stuck")

        wait(has_ended, "the repair ends", 1200)
        assert found["phase"] == phase, found

    def logs(self):
        tails = "tail -n 40 /var/log/pods/*/*/*.log | cut -c-600"
        return "\n".join(m.attempt(tails).stdout.decode() for m in (self.control, self.gpu))


@contextlib.contextmanager
def started():
    with contextlib.ExitStack() as stack:
        folder = stack.enter_context(control_plane(K8S_CONTROLLERS="*"))
        api = PatientApi(folder)
        machines = [
            VirtualMachine(name, folder, Api(folder).address) for name in ("control", "gpu")
        ]
        yield Cluster(folder, api, *map(stack.enter_context, machines))
