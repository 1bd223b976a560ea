"""Times whole processes, and prints a target beside each result."""

import compileall
import os
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

import psutil

import nodeward

NODEWARD = str(Path(sys.executable).with_name("nodeward"))


class Timing(NamedTuple):
    wall: float
    cpu: float


def prepare(folder):
    compileall.compile_dir(Path(nodeward.__file__).parent, quiet=1)  # as installing does
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def made(path, write, *arguments):
    """An input, which is kept for the next run."""
    if not path.exists():
        write(partial := path.with_suffix(".part"), *arguments)
        partial.rename(path)
    return path


def _start(command):
    return subprocess.Popen(
        list(map(str, command)),
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    )


def _time_once(command):
    began = time.perf_counter()
    process = _start(command)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode not in (0, 1):
        raise SystemExit(f"{command} ended with status {process.returncode}")
    return Timing(time.perf_counter() - began, usage.ru_utime + usage.ru_stime)


def race(*commands, rounds=3):
    """The best time of each command. They take turns, so that a noisy spell hits all alike."""
    laps = [[_time_once(command) for command in commands] for _ in range(rounds)]
    return [Timing(*map(min, zip(*own, strict=True))) for own in zip(*laps, strict=True)]


def peak_megabytes(command):
    """Of a process and its children together, with the pages that they share counted once."""
    process, peak = _start(command), 0
    root = psutil.Process(process.pid)
    while process.poll() is None:
        try:
            family = [root, *root.children(recursive=True)]
            peak = max(peak, sum(member.memory_full_info().pss for member in family))
        except psutil.Error:
            continue
        time.sleep(0.02)
    return peak / 1e6


def report(what, value, *, at_most=None, at_least=None, detail=""):
    if at_most is not None:
        target = f"at most {at_most:,g}: {'met' if value <= at_most else 'MISSED'}"
    elif at_least is not None:
        target = f"at least {at_least:,g}: {'met' if value >= at_least else 'MISSED'}"
    else:
        target = ""
    figure = f"{value:,.0f}" if value >= 100 else f"{value:.2f}"
    print(f"{what:58}{figure:>10}  {target:24}{detail}".rstrip(), flush=True)
