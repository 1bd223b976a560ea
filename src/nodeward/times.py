"""Times, durations and zones as people write them. A zone of None is this machine's."""

import re
from datetime import UTC, datetime, timedelta, timezone, tzinfo

_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "min": 60, "h": 3600, "d": 86400, "w": 604800}
_PART = r"(\d+(?:\.\d*)?|\.\d+) ?(ms|min|[smhdw])"
_CLOCK = (
    r"(?:(?:T|,? +)(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d)(?P<fraction>[.,]\d+)?)?"
    r" ?(?P<half>[ap]m)?)? ?(?P<zone>Z|UTC|GMT|[+-]\d\d(?::?\d\d)?)?"
)
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? +)?"
_DATES = [
    r"(?P<year>\d{4})[-/.](?P<month>\d\d?)[-/.](?P<day>\d\d?)" + _CLOCK,
    r"(?P<day>\d\d?)\.(?P<month>\d\d?)\.(?P<year>\d{4})" + _CLOCK,
    r"(?P<one>\d\d?)[-/](?P<other>\d\d?)[-/](?P<year>\d{4})" + _CLOCK,
    r"(?P<day>\d\d?)[- ](?P<month>[a-z]{3,9})[- ](?P<year>\d{4})" + _CLOCK,
    r"(?P<month>[a-z]{3,9}) +(?P<day>\d\d?),? (?P<year>\d{4})" + _CLOCK,
    r"(?P<month>[a-z]{3,9}) +(?P<day>\d\d?)" + _CLOCK + r" (?P<year>\d{4})",
]

# Starts of month names, in the languages that glibc's locales print into a journal.
_MONTH_NAMES = (
    "jan ene gen sty led oca tammi янв січ",
    "feb fév fev lut úno şub helmi фев лют",
    "mar mär maa mrt már bře maalis мар бер",
    "apr avr abr kwi ápr dub nis huhti апр кві",
    "may mai mei maj mag máj kvě touko мая май тра",
    "jun juin giu cze jún čen haz kesä июн чер",
    "jul juil lug lip júl čec tem heinä июл лип",
    "aug aoû aou ago sie srp ağu elo авг сер",
    "sep set wrz sze zář eyl syys сен вер",
    "oct okt ott out paź říj eki loka окт жов",
    "nov lis kas marras ноя лис",
    "dec déc dez dic des gru pro ara joulu дек гру",
)
_MONTHS = {start: n for n, starts in enumerate(_MONTH_NAMES, 1) for start in starts.split()}


def month_number(name: str) -> int | None:
    """Return 1 to 12 for a month such as `Apr`, `avril`, `kwi`, `4月` or `04`."""
    if (digits := name.rstrip("月월")).isdecimal():
        return int(digits) if 1 <= int(digits) <= 12 else None
    name = name.casefold()
    return next((_MONTHS[name[:n]] for n in (6, 5, 4, 3) if name[:n] in _MONTHS), None)


def parse_duration(text: str) -> timedelta:
    """Parse `5s`, `2.2h`, `14d` or `1h30m`."""
    cleaned = text.strip().lower()
    if cleaned == "0":
        return timedelta()
    if not re.fullmatch(f"(?:{_PART} ?)+", cleaned):
        raise ValueError(f"{text!r} is not a duration; write it like 5s, 30m, 2.2h or 14d")
    seconds = sum(float(number) * _SECONDS[unit] for number, unit in re.findall(_PART, cleaned))
    if seconds > 100 * 365 * 86400:
        raise ValueError(f"{text!r} is longer than a hundred years")
    return timedelta(seconds=seconds)


def parse_zone(text: str) -> tzinfo | None:
    """Parse `UTC`, `local`, an offset such as `+05:30`, or a name such as `Europe/Oslo`."""
    if text.lower() == "local":
        return None
    if text.upper() in ("Z", "UTC", "GMT"):
        return UTC
    if offset := re.fullmatch(r"([+-])([01]\d|2[0-3]):?([0-5]\d)?", text):
        ahead = timedelta(hours=int(offset[2]), minutes=int(offset[3] or 0))
        return timezone(ahead if offset[1] == "+" else -ahead)
    import zoneinfo

    try:
        return zoneinfo.ZoneInfo(text)
    except (zoneinfo.ZoneInfoNotFoundError, ValueError, OSError):
        hint = "write it like UTC, +05:30 or Europe/Oslo"
        raise ValueError(f"{text!r} is not a time zone; {hint}") from None


def in_zone(naive: datetime, zone: tzinfo | None) -> datetime:
    """Give a clock reading the fixed offset that `zone` had then."""
    aware = naive.replace(tzinfo=zone) if zone else naive.astimezone()
    return aware.replace(tzinfo=timezone(aware.utcoffset() or timedelta()))


def parse_time(text: str, zone: tzinfo | None) -> datetime:
    """Parse ISO 8601, epoch seconds or a spreadsheet's date. It never guesses day and month."""
    cleaned = text.strip()
    if re.fullmatch(r"\d{9,10}(\.\d+)?|\d{13}", cleaned):
        seconds = int(cleaned) / 1000 if cleaned.isdecimal() and cleaned[10:] else float(cleaned)
        return datetime.fromtimestamp(seconds, UTC).astimezone(zone)
    try:
        moment = datetime.fromisoformat(cleaned)
    except ValueError:
        moment = _spelled_out(cleaned)
    if not 1970 <= moment.year < 3000:
        raise ValueError(f"{text!r} is not in a plausible year")
    return moment if moment.tzinfo else in_zone(moment, zone)


def parse_moment(text: str, zone: tzinfo | None, now: datetime) -> datetime:
    """Parse a time, `now`, or how long ago, such as `14d`."""
    if text.strip().lower() == "now":
        return now
    if ago := re.fullmatch(f"-?((?:{_PART})+)(?: ago)?", text.strip()):
        return now - parse_duration(ago[1])
    return parse_time(text, zone)


def _spelled_out(text: str) -> datetime:
    match = next(filter(None, (re.fullmatch(_WEEKDAY + d, text, re.I) for d in _DATES)), None)
    if match is None:
        raise ValueError(f"{text!r} is not a time; write it like 2026-03-14T09:30:00+01:00")
    field = match.groupdict()
    if "one" in field:
        month, day = sorted([int(field["one"]), int(field["other"])])
        if month != day <= 12:
            raise ValueError(f"in {text!r} either number could be the month; write YYYY-MM-DD")
    else:
        month, day = month_number(field["month"]) or 0, int(field["day"])
    hour = int(field["hour"] or 0)
    if field["half"]:
        hour = hour % 12 + (12 if field["half"].lower() == "pm" else 0)
    micros = int((field["fraction"] or ".")[1:7].ljust(6, "0"))
    clock = hour, int(field["minute"] or 0), int(field["second"] or 0), micros
    zone = parse_zone(field["zone"]) if field["zone"] else None
    try:
        return datetime(int(field["year"]), month, day, *clock, tzinfo=zone)
    except ValueError as error:
        raise ValueError(f"{text!r} is not a time: {error}") from None


def describe_duration(span: timedelta) -> str:
    """Round a span to its largest handy unit, such as `41 min`."""
    seconds = span.total_seconds()
    for unit, size in [("years", 365.25 * 86400), ("days", 86400), ("h", 3600), ("min", 60)]:
        if seconds >= 2 * size:
            return f"{seconds / size:.0f} {unit}"
    return f"{seconds:.0f} s"


def clock_problem(ahead: float, whose: str) -> str:
    """Say how far a clock is off, given by how many seconds it is ahead. Half a minute is fine."""
    if abs(ahead) <= 30:
        return ""
    span = describe_duration(timedelta(seconds=abs(ahead)))
    return f"the clock is {span} {'ahead of' if ahead > 0 else 'behind'} {whose}"
