"""Synthetic records of a fleet. Times are seconds from the start of `tests.lines`."""

from tests.lines import DAY, START, at, time, xid

INVENTORY = [
    "node,gpus,model,memory_gb",
    "gpu-1,4,A100,40",
    "gpu-2,4,A100,40",
    "gpu-3,8,H100,80",
    "gpu-4,8,H100,80",
]


def period(days):
    return ["--since", START.isoformat(), "--until", time(days * DAY).isoformat()]


DAYS_100 = period(100)


def nodes(count):
    return [INVENTORY[0], f"gpu-[1-{count}],4,A100,40"]


def error(seconds, code, node="gpu-1", bus="3b"):
    return at(seconds, xid(code, bus=bus), node)


def stamp(seconds):
    return "" if seconds is None else time(seconds).isoformat()


def outages(*rows):
    """Each is a node, a start and an end, and perhaps the times of its fault and its draining."""
    lines = (f"{node},{','.join(map(stamp, times))}" for node, *times in rows)
    return ["node,start,end,fault,drained", *lines]


def job(number, start, end, state="FAILED", node="gpu-1", gpus=1, comment=""):
    times = (f"{time(t):%Y-%m-%dT%H:%M:%S}" if t is not None else "Unknown" for t in (start, end))
    return f"{number}|{state}|{'|'.join(times)}|{node}|cpu=1,gres/gpu={gpus}|{comment}"


def sacct(*jobs):
    return ["JobID|State|Start|End|NodeList|AllocTRES|AdminComment", *jobs]


def row(rows, **fields):
    (found,) = (r for r in rows if fields.items() <= r.items())
    return found
