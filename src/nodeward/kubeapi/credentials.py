"""Runs a kubeconfig's exec plugin.

lightkube's own runner refuses the v1 protocol, which every cloud's plugin now speaks, and takes
neither client certificates nor a login on the terminal.
"""

import base64
import json
import os
import subprocess
import sys

from nodeward.errors import NodewardError
from nodeward.kubeapi.kubeconfig import Entry, Target

_CLUSTER_INFO = (
    "server",
    "tls-server-name",
    "insecure-skip-tls-verify",
    "certificate-authority-data",
    "proxy-url",
)
_LOGIN_SECONDS = 300


def user_of(target: Target) -> Entry:
    """The user's entry, with fresh credentials from its plugin if it has one."""
    if not (plugin := target.user.get("exec")):
        return target.user
    command = [str(plugin.get("command")), *map(str, plugin.get("args") or ())]
    interactive = (
        plugin.get("interactiveMode") != "Never" and bool(sys.stdin) and sys.stdin.isatty()
    )
    spec: Entry = {"interactive": interactive}
    if plugin.get("provideClusterInfo"):
        spec["cluster"] = {
            key: target.cluster[key] for key in _CLUSTER_INFO if key in target.cluster
        }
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
        if "token" in status:
            return {"token": status["token"]}
        parts = {
            "client-certificate-data": "clientCertificateData",
            "client-key-data": "clientKeyData",
        }
        return {
            key: base64.b64encode(status[given].encode()).decode() for key, given in parts.items()
        }
    except OSError as error:
        hint = " ".join(str(plugin.get("installHint", "")).split())
        raise NodewardError(f"{failed} cannot be run: {error.strerror}. {hint}".rstrip()) from None
    except subprocess.CalledProcessError as error:
        raise NodewardError(f"{failed} ended with status {error.returncode}") from None
    except subprocess.TimeoutExpired:
        raise NodewardError(f"{failed} did not answer in {_LOGIN_SECONDS} s") from None
    except (ValueError, KeyError, TypeError):
        raise NodewardError(
            f"{failed} printed no ExecCredential with a token or certificate"
        ) from None
