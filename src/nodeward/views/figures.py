"""Statistics as people read them. A figure that is not known is a dash."""

import math
from collections.abc import Callable

from nodeward.reliability.statistics import DAY, HOUR, Interval, Proportion

UNKNOWN = "–"


def number(value: float | None) -> str:
    """Spell a number as `88,768`, `14.3` or `0.39`."""
    if value is None:
        return UNKNOWN
    digits = (
        0 if value >= 100 or not value else 1 if value >= 1 else 1 - math.floor(math.log10(value))
    )
    return f"{value:,.{min(digits, 4)}f}".removesuffix(".0")


def percent(share: float | None) -> str:
    """Spell a share with the digits that tell it from 0 and from 100%."""
    if share is None:
        return UNKNOWN
    nearest = min(share, 1 - share)
    digits = min(max(-math.floor(math.log10(nearest)) - 2, 1), 4) if 0 < nearest < 0.1 else 0
    text = f"{100 * share:.{digits}f}"
    return f"{text.rstrip('0').rstrip('.') if digits else text}%"


def uptime(share: float | None) -> str:
    """Spell an availability, to the last digit that is worth minutes a day."""
    return UNKNOWN if share is None else f"{share:.3%}"


def span(hours: float | None) -> str:
    """Spell hours as `41 min`, `2.2 h` or `234 days`."""
    if hours is None:
        return UNKNOWN
    seconds = hours * HOUR
    units = [("days", DAY, 30 * DAY), ("h", HOUR, HOUR), ("min", 60, 60), ("s", 1, -math.inf)]
    unit, size, _ = next(unit for unit in units if seconds >= unit[2])
    return f"{number(seconds / size)} {unit}"


def between(interval: Interval | None, spell: Callable[[float], str] = number) -> str:
    if interval is None:
        return UNKNOWN
    low, high = interval
    return f"above {spell(low)}" if high is None else f"{spell(low)} to {spell(high)}"


def part(proportion: Proportion) -> str:
    """Spell a proportion as `12 of 40 (30%)`."""
    share = f" ({percent(proportion.share)})" if proportion.of else ""
    return f"{proportion.count:,} of {proportion.of:,}{share}"


def chance(p_value: float) -> str:
    return "< 0.001" if p_value < 0.001 else f"{p_value:.2g}"
