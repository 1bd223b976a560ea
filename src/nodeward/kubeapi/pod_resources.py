"""Which pod holds which GPU, from the kubelet's pod-resources socket.

It is one gRPC call with an empty request, so it is made over plain HTTP/2: grpcio and protobuf
would take a third of the agent's memory.
"""

from collections import defaultdict
from collections.abc import Iterator

import httpx2

from nodeward.errors import NodewardError

_EMPTY_MESSAGE = bytes(5)
_TIMEOUT = 0.5
"""A fault is not published until this has answered."""
_FIXED_BYTES = {1: 8, 5: 4}


def gpu_holders(socket: str) -> dict[str, list[str]] | None:
    """Pods by UUID. None if some are handed out in a way that does not name the card."""
    holders = defaultdict(set)
    try:
        for pod in _fields(_list(socket), 1):
            name = f"{_text(pod, 2)}/{_text(pod, 1)}"
            for container in _fields(pod, 3):
                if any(True for _ in _fields(container, 5)):  # a resource claim
                    return None
                for device in _fields(container, 2):
                    if _text(device, 1).startswith("nvidia.com/"):
                        for given in _fields(device, 2):
                            holders[given.decode().partition("::")[0]].add(name)  # shared: UUID::n
    except (IndexError, KeyError, UnicodeDecodeError):
        raise NodewardError(f"{socket} does not answer like a kubelet") from None
    if not all(uuid.startswith("GPU-") for uuid in holders):  # MIG, or ids by index
        return None
    return {uuid: sorted(pods) for uuid, pods in holders.items()}


def _list(socket: str) -> bytes:
    transport = httpx2.HTTPTransport(uds=socket, http1=False, http2=True, verify=False)
    try:
        with httpx2.Client(transport=transport, timeout=_TIMEOUT, trust_env=False) as client:
            response = client.post(
                "http://localhost/v1.PodResourcesLister/List",
                content=_EMPTY_MESSAGE,
                headers={"content-type": "application/grpc", "te": "trailers"},
            )
    except httpx2.HTTPError as error:
        raise NodewardError(f"{socket} does not answer: {str(error) or 'timed out'}") from None
    body = response.content
    if len(body) != 5 + int.from_bytes(body[1:5]):  # a refusal has no message at all
        raise NodewardError(
            f"{socket} refuses: {response.headers.get('grpc-message', 'no reason')}"
        )
    return body[5:]


def _text(message: bytes, number: int) -> str:
    return next(_fields(message, number), b"").decode()


def _fields(message: bytes, number: int) -> Iterator[bytes]:
    """The strings or messages in one field of a protocol buffer."""
    at = 0
    while at < len(message):
        key, at = _varint(message, at)
        if key & 7 == 0:
            _, at = _varint(message, at)
        elif key & 7 == 2:
            size, at = _varint(message, at)
            if key >> 3 == number:
                yield message[at : at + size]
            at += size
        else:
            at += _FIXED_BYTES[key & 7]


def _varint(message: bytes, at: int) -> tuple[int, int]:
    value = shift = 0
    while True:
        value |= (message[at] & 0x7F) << shift
        at, shift = at + 1, shift + 7
        if message[at - 1] < 0x80:
            return value, at
