"""A TCP relay to the API server, whose open connections can fall silent without closing."""

import contextlib
import select
import socketserver
import threading
from socket import create_connection

from tests.e2e.api import Api


@contextlib.contextmanager
def relay(folder):
    """Yields its URL, and an event that passes bytes while it is set."""
    host, port = Api(folder).address.split(":")
    passing = threading.Event()
    passing.set()

    def serve(near, *_):
        with contextlib.suppress(OSError), create_connection((host, int(port))) as far:
            while True:
                for source in select.select([near, far], [], [])[0]:
                    if not (data := source.recv(1 << 16)):
                        return
                    if not passing.is_set():  # for good, as behind a load balancer that forgot it
                        while near.recv(1 << 16):
                            pass
                        return
                    (far if source is near else near).sendall(data)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), serve) as server:
        server.daemon_threads, server.block_on_close = True, False
        threading.Thread(target=server.serve_forever, args=[0.1], daemon=True).start()
        yield f"https://127.0.0.1:{server.server_address[1]}", passing
        server.shutdown()
