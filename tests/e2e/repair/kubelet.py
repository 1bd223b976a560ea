"""A stand-in for every node's kubelet: it starts pods, hands out GPUs, and ends pods."""

import contextlib
import http.client
import json
import threading
import time
from collections import defaultdict

from tests.e2e.api import Api, url
from tests.objects import GPU

_READY = {"status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}}


class PatientApi:
    """For any thread, and an API server that comes and goes."""

    def __init__(self, folder):
        self._folder, self._local = folder, threading.local()

    def call(self, *arguments, **options):
        deadline = time.monotonic() + 90
        while True:
            try:
                self._local.api = getattr(self._local, "api", None) or Api(self._folder)
                return self._local.api.call(*arguments, **options)
            except (OSError, http.client.HTTPException, json.JSONDecodeError):
                self._local.api = None
                if time.monotonic() > deadline:
                    raise
                time.sleep(0.1)

    def items(self, path):
        return self.call("GET", path)["items"]

    def follow(self, path, stopped):
        """Each object as it is, then each change. After a break it begins again."""
        while not stopped.is_set():
            api = Api(self._folder)
            with contextlib.suppress(OSError, http.client.HTTPException, ValueError):
                api.connection.request("GET", f"{path}?watch=1", headers=api.headers)
                for line in api.connection.getresponse():
                    if "name" in (event := json.loads(line))["object"].get("metadata", {}):
                        yield event["type"], event["object"]
            time.sleep(0.1)


def key_of(pod):
    return f"{pod['metadata']['namespace']}/{pod['metadata']['name']}"


def is_work(pod):
    owners = [owner["kind"] for owner in pod["metadata"].get("ownerReferences", ())]
    return "DaemonSet" not in owners and pod["status"].get("phase") not in ("Succeeded", "Failed")


class Kubelets:
    """A pod's annotation `lingers` is how many seconds it takes to stop."""

    def __init__(self, api):
        self._api, self.stopped, self.lock = api, threading.Event(), threading.Lock()
        self.sizes = {}
        self.held = defaultdict(dict)
        """By node and pod: the indices of its GPUs."""
        threading.Thread(target=self._run, daemon=True).start()

    def _run(self):
        for change, pod in self._api.follow(url("Pod"), self.stopped):
            metadata, node = pod["metadata"], pod["spec"].get("nodeName")
            if change == "DELETED" or pod["status"].get("phase") in ("Succeeded", "Failed"):
                self._release(pod)
            if change == "DELETED" or not node or self.stopped.is_set():
                continue
            if "deletionTimestamp" in metadata:
                lingers = float(metadata.get("annotations", {}).get("lingers", 0))
                timer = threading.Timer(lingers, self._end, [pod])
                timer.daemon = True
                timer.start()
            elif pod["status"].get("phase") == "Pending":
                self._start(pod, node)

    def _start(self, pod, node):
        limits = pod["spec"]["containers"][0].get("resources", {}).get("limits", {})
        with self.lock:
            taken = {gpu for gpus in self.held[node].values() for gpu in gpus}
            free = [gpu for gpu in range(self.sizes.get(node, 0)) if gpu not in taken]
            self.held[node].setdefault(key_of(pod), free[: int(limits.get(GPU, 0))])
        self._api.call("PATCH", f"{_url(pod)}/status", _READY, allow=(403, 404, 409, 500))

    def _release(self, pod):
        with self.lock:
            self.held[pod["spec"].get("nodeName")].pop(key_of(pod), None)

    def _end(self, pod):
        self._release(pod)
        options = {"gracePeriodSeconds": 0, "preconditions": {"uid": pod["metadata"]["uid"]}}
        if not self.stopped.is_set():
            self._api.call("DELETE", _url(pod), options, allow=(403, 404, 409, 500))

    def on(self, node):
        with self.lock:
            return dict(self.held[node])


def _url(pod):
    return url("Pod", pod["metadata"]["namespace"], pod["metadata"]["name"])
