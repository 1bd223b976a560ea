"""Finds a cluster and its credentials as kubectl does."""

import os
from pathlib import Path
from typing import Any, NamedTuple

from nodeward import files
from nodeward.errors import InputError, NodewardError, did_you_mean
from nodeward.kube.yaml_reader import read_yaml

SERVICE_ACCOUNT = "/var/run/secrets/kubernetes.io/serviceaccount"
_SECTIONS = {"clusters": "cluster", "users": "user", "contexts": "context"}
_PATH_FIELDS = ("certificate-authority", "client-certificate", "client-key", "tokenFile")

Entry = dict[str, Any]


class Target(NamedTuple):
    """A kubeconfig's entries for one cluster and user, with absolute paths."""

    name: str
    cluster: Entry
    user: Entry


def find_target(kubeconfig: str | None, context: str | None) -> Target:
    paths = [kubeconfig] if kubeconfig else [p for p in _usual_paths() if files.exists(p)]
    if not paths:
        return _in_cluster()
    merged: dict[str, dict[str, Entry]] = {section: {} for section in _SECTIONS}
    for path in paths:  # the first file to define something wins
        document = _read(path)
        context = context or document.get("current-context")
        for section in _SECTIONS:
            merged[section] = _entries(path, document, section) | merged[section]
    source = os.pathsep.join(paths)

    def pick(section: str, name: object) -> Entry:
        if (entry := merged[section].get(str(name))) is None:
            hint = did_you_mean(str(name), merged[section])
            raise InputError(source, f"there is no {_SECTIONS[section]} {name}{hint}")
        return entry

    if not context:
        raise InputError(source, "no current context is set; name one with --context")
    chosen = pick("contexts", context)
    user = pick("users", chosen["user"]) if chosen.get("user") else {}
    return Target(context, pick("clusters", chosen.get("cluster")), user)


def _usual_paths() -> list[str]:
    listed = filter(None, os.environ.get("KUBECONFIG", "").split(os.pathsep))
    return list(listed) or [str(Path.home() / ".kube/config")]


def _read(path: str) -> Entry:
    documents = read_yaml(path, files.read_text(path))
    if documents and not isinstance(documents[0].value, dict):
        raise InputError(path, "not a kubeconfig")
    return documents[0].value if documents else {}


def _entries(path: str, document: Entry, section: str) -> dict[str, Entry]:
    folder = Path(path).absolute().parent
    try:
        entries = {
            str(e["name"]): dict(e[_SECTIONS[section]] or {}) for e in document.get(section) or ()
        }
        for entry in entries.values():
            entry |= {key: str(folder / entry[key]) for key in _PATH_FIELDS if entry.get(key)}
            if os.sep in (entry.get("exec") or {}).get("command", ""):
                entry["exec"] = entry["exec"] | {"command": str(folder / entry["exec"]["command"])}
    except (KeyError, TypeError, ValueError, AttributeError):
        raise InputError(path, f"each needs a name and a {_SECTIONS[section]}", section) from None
    return entries


def _in_cluster() -> Target:
    host, port = (os.environ.get(f"KUBERNETES_SERVICE_{part}") for part in ("HOST", "PORT"))
    if not (host and port and files.exists(token := f"{SERVICE_ACCOUNT}/token")):
        hint = "pass --cluster FILE or --kubeconfig FILE"
        raise NodewardError(f"no cluster was named and no kubeconfig was found; {hint}")
    server = f"https://[{host}]:{port}" if ":" in host else f"https://{host}:{port}"
    cluster = {"server": server, "certificate-authority": f"{SERVICE_ACCOUNT}/ca.crt"}
    return Target("in-cluster", cluster, {"tokenFile": token})
