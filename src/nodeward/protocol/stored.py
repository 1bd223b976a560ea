"""The bases of all that agent and controller store, which a reader of any version must survive.

A field may be added, with a default. None may be renamed or removed. The first release refuses a
whole record for one value that it does not know, so its fields keep their values, and new values
go in new fields.
"""

from enum import StrEnum
from typing import Self

from msgspec import Struct


class Stored(Struct, frozen=True, rename="camel", omit_defaults=True, gc=False):
    """A record, or a part of one."""


class StoredDraft(Struct, rename="camel", omit_defaults=True):
    """A record that can be changed."""


class OpenEnum(StrEnum):
    """A list of values that may grow. One that is not listed is kept, and is not `known`."""

    @classmethod
    def _missing_(cls, value: object) -> Self | None:
        if not isinstance(value, str):
            return None
        member = str.__new__(cls, value)
        member._name_ = member._value_ = value
        return member

    @property
    def known(self) -> bool:
        return self.name in type(self).__members__ and self is type(self)[self.name]
