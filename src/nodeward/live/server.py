"""A small read-only HTTP server, for metrics, a health check and the fleet page."""

import ipaddress
import logging
import re
import socket
import sys
import threading
from collections.abc import Callable, Mapping
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from socketserver import TCPServer
from typing import NamedTuple

from nodeward import files
from nodeward.errors import NodewardError

log = logging.getLogger(__name__)
TEXT, HTML = "text/plain; charset=utf-8", "text/html; charset=utf-8"


class ListenAddress(NamedTuple):
    host: str
    port: int

    @classmethod
    def parse(cls, text: str) -> "ListenAddress | None":
        """Parse `HOST:PORT`, or a port on loopback. `off` gives None."""
        if text.strip().lower() == "off":
            return None
        match = re.fullmatch(r"(?:\[([\da-fA-F:]+)\]:|([\w.-]+):)?(\d{1,5})", text.strip())
        if not match or int(match[3]) > 65535:
            raise ValueError(f"{text!r} is not an address; write it like 127.0.0.1:9410, or off")
        return cls(match[1] or match[2] or "127.0.0.1", int(match[3]))


class Reply(NamedTuple):
    body: str
    media: str = TEXT
    status: HTTPStatus = HTTPStatus.OK


def health_check(health_error: str | None) -> Reply:
    if health_error:
        return Reply(f"{health_error}\n", status=HTTPStatus.SERVICE_UNAVAILABLE)
    return Reply("ok\n")


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def serve(address: ListenAddress, routes: Mapping[str, Callable[[], Reply]]) -> str:
    """Serve the routes in threads that end with the process, and return the URL."""

    class Handler(BaseHTTPRequestHandler):
        timeout = 10

        def do_GET(self) -> None:
            named = re.sub(r":\d*$|[][]", "", self.headers.get("Host", "localhost"))
            route = routes.get(self.path.partition("?")[0])
            if route is None:
                reply = Reply(f"Here are {', '.join(routes)}\n", status=HTTPStatus.NOT_FOUND)
            elif _is_loopback(address.host) and not _is_loopback(named):
                # Or any web page could read this one, through a name that resolves to loopback.
                reply = Reply("Ask for localhost.\n", status=HTTPStatus.MISDIRECTED_REQUEST)
            else:
                reply = route()
            body = reply.body.encode(errors="replace")
            self.send_response(reply.status)
            self.send_header("Content-Type", reply.media)
            self.send_header("Content-Length", str(len(body)))
            self.send_header("Cache-Control", "no-store")
            self.send_header("X-Content-Type-Options", "nosniff")
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, format: str, *args: object) -> None:
            pass

    class Server(ThreadingHTTPServer):
        address_family = socket.AF_INET6 if ":" in address.host else socket.AF_INET
        server_bind = TCPServer.server_bind  # the usual one waits for a reverse look-up

        def handle_error(self, request: object, client_address: object) -> None:
            if not isinstance(sys.exception(), OSError):  # as when a client hangs up
                log.exception("a request failed")

    try:
        server = Server(address, Handler)
    except OSError as error:
        cause = files.os_cause(error)
        raise NodewardError(f"cannot listen on {address.host}:{address.port}: {cause}") from None
    threading.Thread(target=server.serve_forever, args=[3600], daemon=True).start()
    host = f"[{address.host}]" if ":" in address.host else address.host
    return f"http://{host}:{server.server_address[1]}"
