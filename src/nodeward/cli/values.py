"""The values of flags."""

from collections.abc import Callable
from typing import TypeVar

from nodeward.errors import InputError

T = TypeVar("T")


def parsed(flag: str, text: str, parse: Callable[[str], T]) -> T:
    try:
        return parse(text)
    except ValueError as error:
        raise InputError(flag, str(error)) from None
