"""Prometheus' query API."""

import math
import ssl
from collections.abc import Mapping
from typing import NamedTuple

import httpx2
import msgspec

from nodeward.errors import InputError, NodewardError
from nodeward.tls import as_go_verifies

_TIMEOUT = httpx2.Timeout(150, connect=10)
"""Prometheus itself gives up after two minutes, and says so."""
_TOO_MUCH = (
    *("too many samples", "timed out", "timeout", "exceed", "limit"),
    *("-search.maxSamples", "too many points", "not enough memory"),  # VictoriaMetrics
)


class Server(NamedTuple):
    url: str
    token: str | None = None
    ca_file: str | None = None
    headers: tuple[tuple[str, str], ...] = ()
    matchers: tuple[str, ...] = ()
    """In PromQL, such as `cluster="east"`. Every query selects by them."""


class TooMuchError(NodewardError):
    """The query might work over less time."""


class Series(msgspec.Struct):
    metric: dict[str, str] = {}
    value: tuple[float, str] | None = None
    values: list[tuple[float, str]] = []

    def key(self, labels: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(self.metric.get(label, "") for label in labels)

    def points(self) -> list[tuple[float, float]]:
        """Return the samples as numbers, without NaN and infinity."""
        samples = [self.value] if self.value else self.values
        return [(time, value) for time, text in samples if math.isfinite(value := float(text))]


class _Data(msgspec.Struct):
    result: list[Series] | None = None


class _Answer(msgspec.Struct):
    status: str
    data: _Data = msgspec.field(default_factory=_Data)
    error: str = ""
    warnings: list[str] | None = None
    is_partial: bool = msgspec.field(default=False, name="isPartial")
    """VictoriaMetrics' sign that some of its storage nodes did not answer."""


class PrometheusClient:
    def __init__(self, server: Server) -> None:
        self.warnings: dict[str, None] = {}
        try:
            trust = as_go_verifies(ssl.create_default_context(cafile=server.ca_file))
        except OSError as error:
            cause = f"not a usable CA file ({error.strerror})"
            raise InputError(server.ca_file or "", cause) from None
        headers = list(server.headers)
        if server.token:
            headers.append(("Authorization", f"Bearer {server.token}"))
        try:
            url = httpx2.URL(server.url if "://" in server.url else f"http://{server.url}")
            self._http = httpx2.Client(
                base_url=url, headers=headers, verify=trust, timeout=_TIMEOUT
            )
        except (httpx2.InvalidURL, UnicodeError) as error:
            raise InputError("--prometheus", str(error)) from None
        self.name = f"Prometheus at {url.copy_with(username=None, password=None)}"

    def close(self) -> None:
        self._http.close()

    def at(self, query: str, time: float) -> list[Series]:
        return self._post("query", {"query": query, "time": time})

    def over(self, query: str, start: float, end: float, step: int) -> list[Series]:
        return self._post("query_range", {"query": query, "start": start, "end": end, "step": step})

    def _post(self, endpoint: str, form: Mapping[str, object]) -> list[Series]:
        try:
            response = self._http.post(f"api/v1/{endpoint}", data=form)
        except httpx2.ReadTimeout:
            raise TooMuchError(f"{self.name} did not answer in time") from None
        except httpx2.LocalProtocolError:  # its text would show the secret
            raise NodewardError(
                "the token or a header for Prometheus holds a character that HTTP forbids"
            ) from None
        except httpx2.RequestError as error:
            raise NodewardError(f"cannot reach {self.name}: {error}") from None
        status = response.status_code
        try:
            answer = msgspec.json.decode(response.content, type=_Answer)
        except msgspec.DecodeError:
            hint = "is that the root of its API?"
            if status in (401, 403):
                hint = "check --prometheus-token-file and --prometheus-header"
            failure = TooMuchError if status == httpx2.codes.GATEWAY_TIMEOUT else NodewardError
            raise failure(f"{self.name} answered {status} with no query result; {hint}") from None
        if answer.status != "success":
            too_much = any(word in answer.error for word in _TOO_MUCH)
            failure = TooMuchError if too_much else NodewardError
            raise failure(f"{self.name} answered {status}: {answer.error}")
        for text in answer.warnings or ():
            self.warnings[f"{self.name} warns: {text}"] = None
        if answer.is_partial:
            lacking = "some of its storage did not answer, so peaks may be missing"
            self.warnings[f"{self.name} gave a partial result: {lacking}; try again later"] = None
        return answer.data.result or []
