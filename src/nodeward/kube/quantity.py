"""Quantities in exact arithmetic. Amounts are whole thousandths, as the API server stores them."""

import functools
import math
import re
from collections.abc import Iterator, Mapping
from fractions import Fraction

from nodeward.words import counted

CPU, MEMORY, STORAGE, PODS = "cpu", "memory", "ephemeral-storage", "pods"
NVIDIA_GPU = "nvidia.com/gpu"

_BINARY = {f"{letter}i": 1024**power for power, letter in enumerate("KMGTPE", 1)}
_DECIMAL = {
    suffix: Fraction(1000) ** power for power, suffix in enumerate([*"num", "", *"kMGTPE"], -3)
}
_GRAMMAR = re.compile(r"([+-]?(?:\d+\.?\d*|\.\d+))(?:[eE]([+-]?\d{1,3})|([a-zA-Z]*))", re.A)
_GPU = re.compile(r"/(?:gpu(?:\.shared|-count)?$|mig-)|^gpu\.intel\.com/(?:i915|xe)$")
_LARGEST = (2**63 - 1) * 1000
_SLIPS = {slip.upper(): known for known in _BINARY for slip in (known[0], known, f"{known}b")} | {
    "K": "k or Ki",
    "KB": "k or Ki",
    "MB": "M or Mi",
    "GB": "G or Gi",
    "TB": "T or Ti",
}
"""The suffix that was probably meant, by the wrong one in capitals."""


def parse_quantity(value: object) -> int:
    """Parse a quantity into thousandths, rounded up."""
    text = str(value).strip()
    if isinstance(value, bool) or len(text) > 100 or not (match := _GRAMMAR.fullmatch(text)):
        raise ValueError(f"{text[:40]!r} is not a quantity; write it like 500m, 2, 1.5Gi or 129e6")
    number, exponent, suffix = match.groups()
    scale = _BINARY.get(suffix) or _DECIMAL.get(suffix)
    if exponent:
        scale = Fraction(10) ** int(exponent)
    if scale is None:
        meant = _SLIPS.get(suffix.upper(), "one of m, k, M, G, T, Ki, Mi, Gi, Ti")
        raise ValueError(f"{text!r} is not a quantity: there is no suffix {suffix}; use {meant}")
    exact = Fraction(number) * scale * 1000
    return min(math.ceil(abs(exact)), _LARGEST) * (-1 if exact < 0 else 1)


def in_units(resource: str, thousandths: int) -> int:
    """Convert to the scheduler's units: millicores, else whole bytes or devices, rounded up."""
    return thousandths if resource == CPU else -(-thousandths // 1000)


def in_thousandths(resource: str, units: int) -> int:
    return units if resource == CPU else units * 1000


def is_bytes(resource: str) -> bool:
    return resource.endswith((MEMORY, "storage")) or "hugepages-" in resource


def is_extended(resource: str) -> bool:
    return "/" in resource and "kubernetes.io/" not in resource


def is_gpu(resource: str) -> bool:
    """Say whether a resource is a whole GPU, a share of one or a MIG slice."""
    return bool(_GPU.search(resource))


def spell(resource: str, thousandths: int) -> str:
    """Write an amount exactly, as a manifest would have it."""
    if thousandths % 1000:
        return f"{thousandths}m"
    whole = thousandths // 1000
    suffixes = [*reversed(_BINARY.items()), *(("G", 10**9), ("M", 10**6), ("k", 1000))]
    for suffix, size in suffixes if whole and is_bytes(resource) else ():
        if whole % size == 0:
            return f"{whole // size}{suffix}"
    return str(whole)


def spell_units(resource: str, units: int) -> str:
    return spell(resource, in_thousandths(resource, units))


def approximately(resource: str, units: float) -> str:
    """Round an amount for people: `3.5Gi`, `250m`, `12.5`."""
    if resource == CPU:
        return f"{units:.0f}m" if 0 < units < 1000 else f"{round(units / 1000, 2):,g}"
    for suffix, size in reversed(_BINARY.items()) if is_bytes(resource) else ():
        if units >= size:
            return f"{round(units / size, 1):g}{suffix}"
    return f"{units:,.0f}"


def amount(resource: str, units: float) -> str:
    """Say an amount with its resource: `4 GPUs`, `500m CPU`, `16Gi memory`."""
    if resource == NVIDIA_GPU:
        return counted(int(units), "GPU")
    return f"{approximately(resource, units)} {'CPU' if resource == CPU else resource}"


class Resources(Mapping[str, int]):
    """Thousandths by resource name.

    The pods of a cluster have few distinct lists, so equal ones are one shared object, and the
    results computed from them can be cached by identity.
    """

    __slots__ = ("_amounts",)
    __hash__ = object.__hash__

    def __init__(self, amounts: Mapping[str, int]) -> None:
        self._amounts = dict(amounts)

    def __getitem__(self, resource: str) -> int:
        return self._amounts[resource]

    def __iter__(self) -> Iterator[str]:
        return iter(self._amounts)

    def __len__(self) -> int:
        return len(self._amounts)

    def __repr__(self) -> str:
        return f"Resources({self.spelled()})"

    def spelled(self) -> dict[str, str]:
        return {resource: spell(resource, n) for resource, n in self.items()}

    def units(self) -> dict[str, int]:
        return {resource: in_units(resource, n) for resource, n in self.items()}


def resources_of(amounts: Mapping[str, int]) -> Resources:
    return _of_amounts(tuple(amounts.items()))


@functools.lru_cache(maxsize=1 << 16)
def _of_amounts(items: tuple[tuple[str, int], ...]) -> Resources:
    return Resources(dict(items))


NO_RESOURCES = resources_of({})


def decode_resources(_: type, value: object) -> Resources:
    """Decode a resource list, as msgspec's hook. msgspec adds the path to any error."""
    try:
        return _of_texts(tuple(value.items()))  # type: ignore[attr-defined]
    except (AttributeError, TypeError):
        raise ValueError("expected resource names, each with a quantity") from None


@functools.lru_cache(maxsize=1 << 16)
def _of_texts(items: tuple[tuple[str, object], ...]) -> Resources:
    amounts = {}
    for resource, value in items:
        try:
            amounts[resource] = parse_quantity(value)
        except ValueError as error:
            raise ValueError(f"{resource}: {error}") from None
        if amounts[resource] < 0:
            raise ValueError(f"{resource}: {value} is negative")
    return resources_of(amounts)
