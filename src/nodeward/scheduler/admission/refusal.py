"""The API server's way of saying no."""

from collections.abc import Iterable


class RejectedError(Exception):
    """No pod is created. The message is in the API server's words."""


def reject_if_any(problems: Iterable[str]) -> None:
    if found := list(dict.fromkeys(problems)):
        raise RejectedError(found[0] if len(found) == 1 else f"[{', '.join(found)}]")
