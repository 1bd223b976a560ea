"""A site's own actions and thresholds, from TOML."""

from collections.abc import Iterable, Mapping
from datetime import timedelta
from enum import StrEnum
from typing import Any, TypeVar

from msgspec import Struct

from nodeward import times
from nodeward.errors import InputError, did_you_mean
from nodeward.logs import Kind
from nodeward.protocol.actions import Action, Need, Urgency

FORMAT_VERSION = 1
DEFAULTS = "defaults"
"""The table of the same file that the command line reads."""
E = TypeVar("E", bound=StrEnum)


class Thresholds(Struct, frozen=True):
    repairs_before_replace: int = 2
    """The same hardware fault after this many repairs within `repair_period` is wear."""
    repair_period: timedelta = timedelta(days=7)
    link_errors: int = 5
    """Recovered link errors on this many occasions within `link_error_period` need a look."""
    link_error_period: timedelta = timedelta(hours=24)
    containment_window: timedelta = timedelta(seconds=60)
    """How near an Xid 94 must be to an Xid 48 to be about the same error."""


class Policy(Struct, frozen=True):
    needs: Mapping[tuple[Kind, int | None], Need] = {}
    thresholds: Thresholds = Thresholds()


def parse_policy(file: str, text: str) -> Policy:
    return policy_of(file, parse_toml(file, text))


def parse_toml(file: str, text: str) -> dict[str, Any]:
    import tomllib

    try:
        return tomllib.loads(text)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(file, f"not valid TOML: {error}") from None


def policy_of(file: str, document: dict[str, Any]) -> Policy:
    return _Parser(file).policy(document)


class _Parser:
    def __init__(self, file: str) -> None:
        self._file = file

    def policy(self, document: dict[str, Any]) -> Policy:
        if (version := document.get("version", FORMAT_VERSION)) != FORMAT_VERSION:
            cause = f"this nodeward reads version {FORMAT_VERSION}, not {version!r}"
            raise InputError(self._file, cause, "version")
        unnumbered = [Kind.OFF_BUS, Kind.INIT_FAILED]
        keys = ["version", Kind.XID, Kind.SXID, *unnumbered, "thresholds", DEFAULTS]
        self._table("", document, keys)
        needs: dict[tuple[Kind, int | None], Need] = {
            (kind, None): self._need(kind, document[kind])
            for kind in unnumbered
            if kind in document
        }
        for kind in (Kind.XID, Kind.SXID):
            for code, value in self._table(kind, document.get(kind, {})).items():
                if not (code.isdecimal() and len(code) <= 6):
                    raise InputError(self._file, "expected a code, such as 94", f"{kind}.{code}")
                needs[kind, int(code)] = self._need(f"{kind}.{code}", value)
        given = self._table(
            "thresholds", document.get("thresholds", {}), Thresholds.__struct_fields__
        )
        return Policy(needs, Thresholds(**{key: self._threshold(key, given[key]) for key in given}))

    def _table(self, place: str, value: object, keys: Iterable[str] = ()) -> dict[str, Any]:
        if not isinstance(value, dict):
            raise InputError(self._file, "expected a table", place)
        for key in value if keys else ():
            if key not in keys:
                hint = did_you_mean(key, keys) or f"; the keys here are {', '.join(keys)}"
                raise InputError(self._file, f"unknown key{hint}", f"{place}.{key}".lstrip("."))
        return value

    def _need(self, place: str, value: object) -> Need:
        given = {"action": value} if isinstance(value, str) else value
        table = self._table(place, given, ["action", "urgency"])
        urgency = self._word(place, Urgency, table["urgency"]) if "urgency" in table else None
        return Need.of(self._word(place, Action, table.get("action")), urgency)

    def _word(self, place: str, words: type[E], value: object) -> E:
        try:
            return words(str(value).lower())
        except ValueError:
            found = "no action" if value is None else repr(value)
            cause = f"found {found}; expected one of {', '.join(words)}"
            raise InputError(self._file, cause, place) from None

    def _threshold(self, key: str, value: object) -> Any:
        try:
            if isinstance(getattr(Thresholds(), key), timedelta):
                return times.parse_duration(str(value))
            if type(value) is not int or value < 1:
                raise ValueError(f"{value!r} is not a whole number of 1 or more")
        except ValueError as error:
            raise InputError(self._file, str(error), f"thresholds.{key}") from None
        return value
