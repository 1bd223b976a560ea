"""GET, with the retries that the API server expects of its clients."""

import time
from collections.abc import Callable, Mapping

import httpx2
import msgspec
from lightkube.config import client_adapter, models
from lightkube.exceptions import ConfigError

from nodeward import __version__
from nodeward.errors import NodewardError
from nodeward.kubeapi import credentials
from nodeward.kubeapi.kubeconfig import Target

_ATTEMPTS, _CONNECTION_ATTEMPTS, _LONGEST_WAIT = 10, 3, 30
_TIMEOUT = httpx2.Timeout(70, connect=10)
"""The server itself gives up on a request after 60 s."""
_PASSING = (429, 500, 502, 503, 504)


class ApiError(NodewardError):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class Client:
    def __init__(self, target: Target, sleep: Callable[[float], None] = time.sleep) -> None:
        self._target, self._sleep = target, sleep
        self.server = str(target.cluster.get("server"))
        self._http = self._connect()

    def _connect(self) -> httpx2.Client:
        target, entry = self._target, credentials.user_of(self._target)
        headers = {"Accept": "application/json", "User-Agent": f"nodeward/{__version__}"}.items()
        acting = [("Impersonate-User", target.user["as"])] if target.user.get("as") else []
        acting += [("Impersonate-Group", group) for group in target.user.get("as-groups") or ()]
        try:
            cluster, user = (
                msgspec.convert(target.cluster, models.Cluster),
                msgspec.convert(entry, models.User),
            )
            return httpx2.Client(
                base_url=self.server if "://" in self.server else f"https://{self.server}",
                verify=client_adapter.verify_cluster(cluster, user, lambda path: path),
                auth=client_adapter.user_auth(user),
                headers=[*headers, *acting],
                proxy=target.cluster.get("proxy-url") or None,
                timeout=_TIMEOUT,
            )
        except (ConfigError, OSError, ValueError, httpx2.InvalidURL) as error:
            raise NodewardError(
                f"the kubeconfig's context {target.name} is unusable: {error}"
            ) from None

    def close(self) -> None:
        self._http.close()

    def get(self, path: str, query: Mapping[str, str | int]) -> bytes:
        name = self._target.cluster.get("tls-server-name")
        attempt, may_log_in = 0, bool(self._target.user.get("exec"))
        while True:
            attempt += 1
            try:
                response = self._http.get(
                    path, params=query, extensions={"sni_hostname": name} if name else {}
                )
            except (httpx2.RequestError, ConfigError) as error:
                if attempt >= _CONNECTION_ATTEMPTS:
                    raise NodewardError(
                        f"cannot reach the API server at {self.server}: {error}"
                    ) from None
                self._sleep(attempt / 4)
                continue
            if response.status_code == httpx2.codes.OK:
                return response.content
            if (
                response.status_code == httpx2.codes.UNAUTHORIZED and may_log_in
            ):  # the token has expired
                self.close()
                self._http, may_log_in = self._connect(), False
            elif (wait := _wait_before_retry(response, attempt)) is not None:
                self._sleep(wait)
            else:
                raise ApiError(
                    response.status_code,
                    f"{self.server} answered {response.status_code}: {_said(response)}",
                )


def _wait_before_retry(response: httpx2.Response, attempt: int) -> float | None:
    asked = response.headers.get("Retry-After", "")
    patient = asked.isdecimal() or response.status_code == httpx2.codes.TOO_MANY_REQUESTS
    if response.status_code not in _PASSING or attempt >= (
        _ATTEMPTS if patient else _CONNECTION_ATTEMPTS
    ):
        return None
    return min(int(asked) if asked.isdecimal() else attempt, _LONGEST_WAIT)


def _said(response: httpx2.Response) -> str:
    try:
        return str(response.json()["message"])
    except (ValueError, KeyError, TypeError):
        return " ".join(response.text[:200].split()) or response.reason_phrase
