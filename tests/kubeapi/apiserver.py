"""A small Kubernetes API server on loopback, for what is too rare or too slow on a real one.

It keeps objects as plain JSON under one counter of resource versions. It lists in pages, watches,
refuses stale writes, keeps `status` apart from the rest, and evicts within disruption budgets.
It has no schemas, no permissions and no controllers: tests/e2e has a real server for those.
"""

import contextlib
import copy
import json
import re
import threading
from collections import defaultdict
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple
from urllib.parse import parse_qsl, urlsplit

_ROUTE = re.compile(
    r"/(?:api|apis/[^/]+)/[^/]+(?:/namespaces/(?P<namespace>[^/]+)(?=/))?"
    r"/(?P<plural>[^/]+)(?:/(?P<name>[^/]+))?(?:/(?P<part>[^/]+))?"
)


class Request(NamedTuple):
    method: str
    plural: str
    namespace: str | None
    name: str | None
    part: str | None
    """The subresource."""
    query: dict
    body: object

    @property
    def key(self):
        return f"{self.namespace}/{self.name}" if self.namespace else self.name

    @property
    def verb(self):
        """`LIST`, `WATCH`, or else the HTTP method."""
        if self.method == "GET" and not self.name:
            return "WATCH" if "watch" in self.query else "LIST"
        return self.method


class StatusError(Exception):
    """A refusal. `body` is a Status object, unless a test gives bytes of its own."""

    def __init__(self, code, message="", body=None, **more):
        self.code = code
        self.body = body or {"kind": "Status", "code": code, "message": message, **more}


class ApiServer:
    """Tests change objects with `add`, `change` and `remove`, and read them with `get`."""

    def __init__(self):
        self.requests, self.evicted = [], []
        self.page_size = 500
        self.version = 0
        self._objects = defaultdict(dict)
        self._history, self._compacted, self._pages = [], 0, {}
        self._hooks, self._frozen, self._generation = {}, set(), 0
        self._changed = threading.Condition()
        self._http = _Server(("127.0.0.1", 0), _Handler)
        self._http.api = self
        self.url = f"http://127.0.0.1:{self._http.server_port}"
        threading.Thread(target=self._http.serve_forever, args=(0.01,), daemon=True).start()

    def close(self):
        self._http.shutdown()
        self._http.server_close()
        self.end_watches()

    # What a test does to the objects

    def add(self, plural, item):
        with self._changed:
            if _key(item) in self._objects[plural]:
                raise StatusError(409, f"{_key(item)} already exists")
            return self._store(plural, "ADDED", _merged(item, {"metadata": {"uid": self._uid()}}))

    def change(self, plural, key, patch):
        with self._changed:
            return self._store(plural, "MODIFIED", _merged(self._find(plural, key), patch))

    def remove(self, plural, key):
        with self._changed:
            return self._store(plural, "DELETED", self._find(plural, key))

    def get(self, plural, key):
        with self._changed:
            return copy.deepcopy(self._objects[plural].get(key))

    def all(self, plural):
        with self._changed:
            return copy.deepcopy(list(self._objects[plural].values()))

    def asked(self, verb, plural):
        return [r for r in list(self.requests) if (r.verb, r.plural) == (verb, plural)]

    # What a test does to the server

    def before(self, verb, plural, hook):
        """Call `hook` once, just before the next such request is served. It may raise a refusal."""
        self._hooks[verb, plural] = hook

    def answer(self, verb, plural, code, body=None, **more):
        """Give this answer to the next such request, and do nothing else about it."""

        def refuse():
            raise StatusError(code, body=body, **more)

        self.before(verb, plural, refuse)

    @contextlib.contextmanager
    def lagging(self, plural):
        """Hold back the events of a collection from its watchers."""
        self._frozen.add(plural)
        try:
            yield
        finally:
            with self._changed:
                self._frozen.remove(plural)
                self._changed.notify_all()

    def bookmark(self, plural):
        with self._changed:
            item = {"metadata": {"resourceVersion": str(self.version)}}
            self._history.append((self.version, plural, "BOOKMARK", item))
            self._changed.notify_all()

    def compact(self):
        """Forget the past, as etcd does: watches and pages from before now are 410 Gone."""
        with self._changed:
            self._compacted = self.version
            self._pages.clear()

    def end_watches(self):
        with self._changed:
            self._generation += 1
            self._changed.notify_all()

    # The API

    def serve(self, request):
        """Return the answer's JSON, or for a watch an iterator of events."""
        if hook := self._hooks.pop((request.verb, request.plural), None):
            hook()
        with self._changed:
            self.requests.append(request)
            if request.verb == "WATCH":
                return self._watch(request, self._generation, self._compacted)
            if request.part == "eviction":
                return self._evict(request)
            return getattr(self, f"_{request.verb.lower()}")(request)

    def _get(self, request):
        return self._find(request.plural, request.key)

    def _list(self, request):
        if token := request.query.get("continue"):
            if token not in self._pages:
                raise StatusError(410, "the continue token is too old")
            version, items = self._pages[token]
        else:
            found = sorted(self._objects[request.plural].items())
            version, items = self.version, [item for _, item in found if _selects(request, item)]
        metadata, size = {"resourceVersion": str(version)}, len(items)
        if "limit" in request.query:
            size = min(int(request.query["limit"]), self.page_size)
        if items[size:]:
            metadata["continue"] = str(len(self.requests))
            self._pages[metadata["continue"]] = version, items[size:]
        return {"metadata": metadata, "items": items[:size]}

    def _watch(self, request, generation, compacted):
        since, sent = int(request.query["resourceVersion"]), 0
        if since < compacted:  # the real one, too, says so inside a stream that began with 200
            yield {"type": "ERROR", "object": StatusError(410, "too old resource version").body}
            return
        while True:
            with self._changed:
                while generation == self._generation and (
                    sent == len(self._history) or request.plural in self._frozen
                ):
                    self._changed.wait()
                if generation != self._generation:
                    return
                news, sent = self._history[sent:], len(self._history)
            for version, plural, kind, item in news:
                if kind == "BOOKMARK":
                    wanted = request.query.get("allowWatchBookmarks") == "true"
                else:
                    wanted = _selects(request, item)
                if wanted and plural == request.plural and version > since:
                    yield {"type": kind, "object": item}

    def _post(self, request):
        metadata = request.body["metadata"]
        name = metadata.get("name") or f"{metadata['generateName']}{self.version}"
        named = {"metadata": {"name": name, "namespace": request.namespace}, "status": None}
        return self.add(request.plural, _merged(request.body, named))

    def _put(self, request):
        return self._update(request, request.body)

    def _patch(self, request):
        old = self._find(request.plural, request.key)
        if isinstance(request.body, dict):  # a strategic merge patch is taken for a plain one
            return self._update(request, _merged(old, request.body))
        new = copy.deepcopy(old)
        for operation in request.body:  # a JSON patch that only sets fields
            *parents, field = operation["path"].split("/")[1:]
            holder = new
            for parent in parents:
                holder = holder[parent]
            holder[field] = operation["value"]
        return self._update(request, new)

    def _update(self, request, new):
        old = self._find(request.plural, request.key)
        _require(old, {"resourceVersion": new["metadata"].get("resourceVersion")})
        rest, status = (old, new) if request.part == "status" else (new, old)
        new = {field: value for field, value in rest.items() if field != "status"}
        if "status" in status:
            new["status"] = status["status"]
        return old if new == old else self._store(request.plural, "MODIFIED", new)

    def _delete(self, request):
        _require(self._get(request), (request.body or {}).get("preconditions", {}))
        return self.remove(request.plural, request.key)

    def _evict(self, request):
        pod = self._get(request)
        _require(pod, request.body.get("deleteOptions", {}).get("preconditions", {}))
        for budget in self._objects["poddisruptionbudgets"].values():
            covers = budget["spec"]["selector"]["matchLabels"].items()
            allowed = budget["status"].get("disruptionsAllowed", 0)
            if covers <= pod["metadata"]["labels"].items() and not allowed:
                text = f"The disruption budget {budget['metadata']['name']} needs 1 healthy pods."
                details = {"causes": [{"reason": "DisruptionBudget", "message": text}]}
                raise StatusError(429, "Cannot evict pod.", details=details)
        self.evicted.append(request.key)
        self.remove("pods", request.key)
        return {"kind": "Status", "status": "Success"}

    def _uid(self):
        return f"uid-{self.version + 1}"

    def _find(self, plural, key):
        if key not in self._objects[plural]:
            raise StatusError(404, f"{plural} {key} not found")
        return self._objects[plural][key]

    def _store(self, plural, kind, item):
        self.version += 1
        item = _merged(copy.deepcopy(item), {"metadata": {"resourceVersion": str(self.version)}})
        if kind == "DELETED":
            del self._objects[plural][_key(item)]
        else:
            self._objects[plural][_key(item)] = item
        self._history.append((self.version, plural, kind, item))
        self._changed.notify_all()
        return item


def _key(item):
    return "/".join(filter(None, [item["metadata"].get("namespace"), item["metadata"]["name"]]))


def _merged(value, patch):
    """Apply a JSON merge patch (RFC 7386)."""
    if not isinstance(patch, dict):
        return patch
    result = dict(value) if isinstance(value, dict) else {}
    for field, inner in patch.items():
        if inner is None:
            result.pop(field, None)
        else:
            result[field] = _merged(result.get(field), inner)
    return result


def _require(item, preconditions):
    for field, value in preconditions.items():
        if value and item["metadata"][field] != value:
            raise StatusError(409, f"the object has been modified: its {field} is not {value}")


def _selects(request, item):
    if request.namespace and item["metadata"].get("namespace") != request.namespace:
        return False
    if not (selector := request.query.get("fieldSelector")):
        return True
    section, field, value = re.split("[.=]", selector, maxsplit=2)
    return item.get(section, {}).get(field) == value


class _Server(ThreadingHTTPServer):
    request_queue_size = 128  # a controller opens all its watches at once


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        url, data = urlsplit(self.path), self.rfile.read(int(self.headers["Content-Length"] or 0))
        request = Request(
            self.command,
            **_ROUTE.fullmatch(url.path).groupdict(),
            query=dict(parse_qsl(url.query)),
            body=json.loads(data) if data else None,
        )
        try:
            code, answer = 200, self.server.api.serve(request)
        except StatusError as error:
            code, answer = error.code, error.body
        with contextlib.suppress(ConnectionError):  # the client has gone
            self.send_response(code)
            self.end_headers()
            for part in [answer] if isinstance(answer, dict | bytes) else answer:
                self.wfile.write(part if isinstance(part, bytes) else _line(part))

    do_POST = do_PUT = do_PATCH = do_DELETE = do_GET  # noqa: N815

    def log_message(self, *_):
        pass


def _line(value):
    return json.dumps(value).encode() + b"\n"
