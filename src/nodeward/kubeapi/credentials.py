"""Turns a kubeconfig's entries into TLS settings and headers, running its exec plugin if any."""

import base64
import contextlib
import json
import os
import ssl
import subprocess
import sys
import tempfile
from pathlib import Path

import httpx2

from nodeward.errors import NodewardError
from nodeward.kubeapi.kubeconfig import Entry, Target
from nodeward.tls import as_go_verifies

_CLUSTER_INFO = (
    "server",
    "tls-server-name",
    "insecure-skip-tls-verify",
    "certificate-authority-data",
    "proxy-url",
)
_LOGIN_SECONDS = 300


def connection_options(target: Target) -> Entry:
    """Return the arguments with which an HTTP client trusts the server and proves who it is."""
    user = _run_plugin(target) if target.user.get("exec") else target.user
    headers = [("Impersonate-User", target.user["as"])] if target.user.get("as") else []
    headers += [("Impersonate-Group", group) for group in target.user.get("as-groups") or ()]
    basic = None
    if token := token_in_file(user) or user.get("token"):
        headers.append(("Authorization", f"Bearer {token}"))
    elif user.get("username") and user.get("password"):
        basic = user["username"], user["password"]
    elif user.get("auth-provider"):
        raise ValueError("auth-provider not supported")
    return {"verify": _tls_context(target.cluster, user), "headers": headers, "auth": basic}


def token_in_file(user: Entry) -> str | None:
    return Path(file).read_text().strip() if (file := user.get("tokenFile")) else None


def _tls_context(cluster: Entry, user: Entry) -> ssl.SSLContext:
    with contextlib.ExitStack() as stack:

        def path_of(entry: Entry, field: str) -> str | None:
            if not (data := entry.get(f"{field}-data")):
                return entry.get(field)
            file = stack.enter_context(tempfile.NamedTemporaryFile(buffering=0))
            file.write(base64.b64decode(data))  # ssl takes a key only from a file
            return file.name

        if ca := cluster.get("certificate-authority") or path_of(cluster, "certificate-authority"):
            context = ssl.create_default_context(cafile=ca)
        else:
            context = httpx2.create_ssl_context(cluster.get("insecure-skip-tls-verify") is not True)
        if certificate := path_of(user, "client-certificate"):
            context.load_cert_chain(certificate, path_of(user, "client-key"))
        return as_go_verifies(context)


def _run_plugin(target: Target) -> Entry:
    """Ask the user's exec plugin for a token or a certificate, and return it as a user's entry."""
    plugin, cluster = target.user["exec"], target.cluster
    command = [str(plugin.get("command")), *map(str, plugin.get("args") or ())]
    on_terminal = bool(sys.stdin) and sys.stdin.isatty()
    interactive = on_terminal and plugin.get("interactiveMode") != "Never"
    spec: Entry = {"interactive": interactive}
    if plugin.get("provideClusterInfo"):
        spec["cluster"] = {key: cluster[key] for key in _CLUSTER_INFO if key in cluster}
    request = {"apiVersion": plugin.get("apiVersion"), "kind": "ExecCredential", "spec": spec}
    failed = f"the credential plugin of context {target.name} ({command[0]})"
    try:
        added = {str(entry["name"]): str(entry["value"]) for entry in plugin.get("env") or ()}
        result = subprocess.run(
            command,
            env=os.environ | added | {"KUBERNETES_EXEC_INFO": json.dumps(request)},
            stdin=None if interactive else subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            timeout=_LOGIN_SECONDS,
            check=True,
        )
        status = json.loads(result.stdout)["status"]
        if status.get("token"):
            return {"token": status["token"]}
        return {
            "client-certificate-data": base64.b64encode(status["clientCertificateData"].encode()),
            "client-key-data": base64.b64encode(status["clientKeyData"].encode()),
        }
    except OSError as error:
        hint = " ".join(str(plugin.get("installHint", "")).split())
        raise NodewardError(f"{failed} cannot be run: {error.strerror}. {hint}".rstrip()) from None
    except subprocess.CalledProcessError as error:
        raise NodewardError(f"{failed} ended with status {error.returncode}") from None
    except subprocess.TimeoutExpired:
        raise NodewardError(f"{failed} did not answer in {_LOGIN_SECONDS} s") from None
    except (ValueError, KeyError, TypeError, AttributeError):
        wanted = "ExecCredential with a token or certificate"
        raise NodewardError(f"{failed} printed no {wanted}") from None
