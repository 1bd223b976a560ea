"""A change, and where the pod then goes."""

from msgspec import Struct


class Fix(Struct, frozen=True):
    kinds: list[str]
    """Of `request`, `toleration`, `label`, `uncordon`, `move` and `nodes`. All are needed."""
    text: str
    node: str
