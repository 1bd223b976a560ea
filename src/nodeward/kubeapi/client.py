"""Requests to the API server. A GET has the retries that the server expects of its clients."""

import contextlib
import time
from collections.abc import Callable, Iterator, Mapping
from datetime import datetime
from email.utils import parsedate_to_datetime
from typing import Any

import httpx2
import msgspec

from nodeward import __version__
from nodeward.errors import NodewardError
from nodeward.kubeapi import credentials
from nodeward.kubeapi.kubeconfig import Target

_ATTEMPTS, _CONNECTION_ATTEMPTS, _LONGEST_WAIT = 10, 3, 120
_TOKEN_LASTS = 60
_TIMEOUT = httpx2.Timeout(70, connect=10)
"""A GET waits a little longer than the server, which gives up on a request after 60 s."""
_SEND_TIMEOUT = httpx2.Timeout(10, connect=5)
JSON = "application/json"
_RETRIED = (429, 500, 502, 503, 504)


class ApiError(NodewardError):
    def __init__(
        self, status: int, message: str, body: bytes = b"", retry_after: float = 0
    ) -> None:
        super().__init__(message)
        self.status, self.body, self.retry_after = status, body, retry_after


class UnreachableError(NodewardError):
    """The server did not answer, so a write may or may not have happened."""


class Client:
    def __init__(self, target: Target, sleep: Callable[[float], None] = time.sleep) -> None:
        self._target, self._sleep = target, sleep
        self.server = str(target.cluster.get("server"))
        self._http, self._token_read_at = self._connect(), time.monotonic()
        self._throttled: dict[tuple[str, str], tuple[float, ApiError]] = {}
        """The requests that the server has asked not to be sent again yet."""

    def _connect(self) -> httpx2.Client:
        try:
            http = httpx2.Client(
                base_url=self.server if "://" in self.server else f"https://{self.server}",
                proxy=self._target.cluster.get("proxy-url") or None,
                timeout=_TIMEOUT,
                # Each watch holds a connection, and the Lease must never wait for one.
                limits=httpx2.Limits(max_connections=None, max_keepalive_connections=20),
                **credentials.connection_options(self._target),
            )
        except (OSError, ValueError, TypeError, httpx2.InvalidURL) as error:
            context = f"the kubeconfig's context {self._target.name}"
            raise NodewardError(f"{context} is unusable: {error}") from None
        http.headers.update({"Accept": JSON, "User-Agent": f"nodeward/{__version__}"})
        return http

    def close(self) -> None:
        self._http.close()

    def get(self, path: str, query: Mapping[str, str | int] | None = None) -> bytes:
        """Fetch a path, and try again after throttling, a passing error or a lost connection."""
        attempt = 0
        while True:
            attempt += 1
            try:
                response = self._exchange("GET", path, {"params": query})
            except UnreachableError:
                if attempt >= _CONNECTION_ATTEMPTS:
                    raise
                self._sleep(attempt / 4)
                continue
            if (wait := _wait_before_retry(response, attempt)) is None:
                return self._accepted(response).content
            self._sleep(wait)

    def time(self) -> datetime:
        """Ask what time it is by the server's clock."""
        response = self._accepted(self._exchange("GET", "/version", {}))
        try:
            return parsedate_to_datetime(response.headers.get("Date", ""))
        except ValueError:
            raise NodewardError(f"{self.server} does not say what time it is") from None

    def send(self, method: str, path: str, body: object = None, media: str = JSON) -> bytes:
        """Send a request once, with a short timeout. The caller decides whether to try again.

        If it does so before the time that the server has named, it gets the same answer unsent.
        """
        now = time.monotonic()
        self._throttled = {
            key: held for key, held in list(self._throttled.items()) if held[0] > now
        }
        if held := self._throttled.get((method, path)):
            raise held[1].with_traceback(None)
        content = None if body is None else msgspec.json.encode(body)
        options = {"content": content, "headers": {"Content-Type": media}, "timeout": _SEND_TIMEOUT}
        try:
            return self._accepted(self._exchange(method, path, options)).content
        except ApiError as error:
            if error.retry_after:
                self._throttled[method, path] = time.monotonic() + error.retry_after, error
            raise

    def lines(self, path: str, query: Mapping[str, str | int], timeout: float) -> Iterator[bytes]:
        """Yield an empty line once a stream is open, then its lines. Silence is timed out."""
        options = {"params": query, "timeout": httpx2.Timeout(timeout, connect=10)}
        response = self._exchange("GET", path, options, stream=True)
        try:
            if not response.is_success:
                response.read()
                self._accepted(response)
            yield (rest := b"")
            for chunk in response.iter_bytes():
                *whole, rest = (rest + chunk).split(b"\n")
                yield from filter(None, whole)
        except httpx2.RequestError as error:
            raise self._unreachable(error) from None
        finally:
            response.close()

    def _exchange(
        self, method: str, path: str, options: dict[str, Any], *, stream: bool = False
    ) -> httpx2.Response:
        name, user = self._target.cluster.get("tls-server-name"), self._target.user
        self._refresh_token()
        options["extensions"] = {"sni_hostname": name} if name else {}

        def ask() -> httpx2.Response:
            try:
                request = self._http.build_request(method, path, **options)
                return self._http.send(request, stream=stream)
            except httpx2.RequestError as error:
                raise self._unreachable(error) from None

        response = ask()
        renewable = user.get("exec") or user.get("tokenFile")
        if response.status_code == httpx2.codes.UNAUTHORIZED and renewable:  # expired or rotated
            response.close()
            self._http = self._connect()  # another thread may still be reading from the old one
            return ask()
        return response

    def _refresh_token(self) -> None:
        """Read a token's file again each minute, since the kubelet replaces the token in it."""
        user = self._target.user
        if time.monotonic() - self._token_read_at > _TOKEN_LASTS and not user.get("exec"):
            self._token_read_at = time.monotonic()
            with contextlib.suppress(OSError):  # the old one may still do
                if token := credentials.token_in_file(user):
                    self._http.headers["Authorization"] = f"Bearer {token}"

    def _unreachable(self, error: Exception) -> UnreachableError:
        cause = str(error) or type(error).__name__
        return UnreachableError(f"cannot reach the API server at {self.server}: {cause}")

    def _accepted(self, response: httpx2.Response) -> httpx2.Response:
        if response.is_success:
            return response
        message = f"{self.server} answered {response.status_code}: {_message_of(response)}"
        raise ApiError(response.status_code, message, response.content, _asked_wait(response) or 0)


def _asked_wait(response: httpx2.Response) -> int | None:
    asked = response.headers.get("Retry-After", "")
    return min(int(asked[:9]), _LONGEST_WAIT) if asked.isdecimal() else None


def _wait_before_retry(response: httpx2.Response, attempt: int) -> float | None:
    asked = _asked_wait(response)
    patient = asked is not None or response.status_code == httpx2.codes.TOO_MANY_REQUESTS
    attempts = _ATTEMPTS if patient else _CONNECTION_ATTEMPTS
    if response.status_code not in _RETRIED or attempt >= attempts:
        return None
    return attempt if asked is None else asked


def _message_of(response: httpx2.Response) -> str:
    try:
        return str(response.json()["message"])
    except (ValueError, KeyError, TypeError):
        return " ".join(response.text[:200].split()) or response.reason_phrase
