"""A stand-in for every node's kubelet: it starts pods, hands out GPUs, and ends pods."""

import contextlib
import http.client
import itertools
import json
import threading
import time
from collections import defaultdict

from tests.e2e.api import Api, RefusedError, url
from tests.objects import GPU

_BROKEN = OSError, http.client.HTTPException, json.JSONDecodeError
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
            except (*_BROKEN, RuntimeError, RefusedError) as error:
                self._local.api = None
                if time.monotonic() > deadline or not self._passes(error):
                    raise
                time.sleep(0.1)

    @staticmethod
    def _passes(error):
        """A server that has just started refuses even its administrator for a moment."""
        starting = (
            "not yet ready",
            "not been installed",
            "initializing",
            "try again",
            "could not find",
        )
        return isinstance(error, _BROKEN) or any(words in str(error) for words in starting)

    def items(self, path):
        return self.call("GET", path)["items"]

    def changes(self, path, stopped):
        """Lists of objects that changed at once, each with whether it is gone."""
        known = {}
        while not stopped.is_set():
            with contextlib.suppress(*_BROKEN, RuntimeError):
                listed = self.call("GET", path)
                gone, known = known, {item["metadata"]["uid"]: item for item in listed["items"]}
                yield [(item, uid not in known) for uid, item in (gone | known).items()]
                api, version = Api(self._folder), listed["metadata"]["resourceVersion"]
                api.connection.request(
                    "GET", f"{path}?watch=1&resourceVersion={version}", headers=api.headers
                )
                for line in api.connection.getresponse():
                    event = json.loads(line)
                    if event.get("type") not in ("ADDED", "MODIFIED", "DELETED"):
                        break
                    item, deleted = event["object"], event["type"] == "DELETED"
                    known[item["metadata"]["uid"]] = item
                    yield [(known.pop(item["metadata"]["uid"]) if deleted else item, deleted)]
            time.sleep(0.1)

    def histories(self, path, stopped):
        """Every state of a collection, in order."""
        items = {}
        for batch in self.changes(path, stopped):
            for item, gone in batch:
                items[item["metadata"]["name"]] = {} if gone else item
            yield items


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
        for pod, gone in itertools.chain.from_iterable(self._api.changes(url("Pod"), self.stopped)):
            metadata, node = pod["metadata"], pod["spec"].get("nodeName")
            if gone or pod["status"].get("phase") in ("Succeeded", "Failed"):
                self._release(pod)
            if gone or not node or self.stopped.is_set():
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
        self._api.call("PATCH", f"{_url(pod)}/status", _READY, allow=(404, 409))

    def _release(self, pod):
        with self.lock:
            self.held[pod["spec"].get("nodeName")].pop(key_of(pod), None)

    def _end(self, pod):
        self._release(pod)
        options = {"gracePeriodSeconds": 0, "preconditions": {"uid": pod["metadata"]["uid"]}}
        if not self.stopped.is_set():
            self._api.call("DELETE", _url(pod), options, allow=(404, 409))

    def on(self, node):
        with self.lock:
            return dict(self.held[node])


def _url(pod):
    return url("Pod", pod["metadata"]["namespace"], pod["metadata"]["name"])
