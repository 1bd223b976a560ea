"""A stand-in for NVIDIA's device plugin, for the real kubelet.

Like that one, it keeps the GPUs open, and withdraws one that has had an Xid until it is restarted.
"""

import os
import re
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc

FOLDER = Path("/var/lib/kubelet/device-plugins")
SOCKET = FOLDER / "stand-in.sock"
UUIDS = [Path(f"/gpus/{gpu}/uuid").read_text() for gpu in (0, 1)]
STARTED = time.time()


def field(number, *parts):
    """A protocol buffer's field of text, or of other fields."""
    body = b"".join(part if isinstance(part, bytes) else part.encode() for part in parts)
    size = [len(body)] if len(body) < 128 else [len(body) & 127 | 128, len(body) >> 7]
    return bytes([number << 3 | 2, *size]) + body


def health(gpu):
    xid = Path(f"/gpus/{gpu}/xid")
    return "Unhealthy" if xid.exists() and xid.stat().st_mtime > STARTED else "Healthy"


def list_and_watch(request, context):
    told = None
    while context.is_active():
        devices = [field(1, field(1, uuid), field(2, health(n))) for n, uuid in enumerate(UUIDS)]
        if devices != told:
            yield b"".join(told := devices)
        time.sleep(1)


def allocate(request, context):
    asked = re.findall(rb"GPU-[\d-]{36}", request)
    files = [f"/dev/nvidia{UUIDS.index(uuid.decode())}" for uuid in asked]
    return field(1, *(field(3, field(1, path), field(2, path), field(3, "rw")) for path in files))


def serve():
    """Serves until the kubelet restarts, which removes the socket."""
    methods = {
        "GetDevicePluginOptions": grpc.unary_unary_rpc_method_handler(lambda *_: b""),
        "ListAndWatch": grpc.unary_stream_rpc_method_handler(list_and_watch),
        "Allocate": grpc.unary_unary_rpc_method_handler(allocate),
    }
    handler = grpc.method_handlers_generic_handler("v1beta1.DevicePlugin", methods)
    server = grpc.server(ThreadPoolExecutor(4), [handler])
    SOCKET.unlink(missing_ok=True)
    server.add_insecure_port(f"unix://{SOCKET}")
    server.start()
    options = [("grpc.default_authority", "localhost")]
    with grpc.insecure_channel(f"unix://{FOLDER}/kubelet.sock", options) as channel:
        request = field(1, "v1beta1") + field(2, SOCKET.name) + field(3, "nvidia.com/gpu")
        channel.unary_unary("/v1beta1.Registration/Register")(request, wait_for_ready=True)
    while SOCKET.exists():
        time.sleep(1)
    server.stop(None)


signal.signal(signal.SIGTERM, lambda *_: os._exit(0))
held = [os.open(f"/dev/nvidia{gpu}", os.O_RDONLY) for gpu in (0, 1)]
while True:
    serve()
