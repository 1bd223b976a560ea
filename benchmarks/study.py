"""A Delta-sized `nodeward report` beside `csv.reader`: python -m benchmarks.study FOLDER

The inputs take 4 GB of FOLDER and are kept for the next run.
"""

import argparse
import subprocess
import sys
from pathlib import Path

from benchmarks import study_fleet
from benchmarks.harness import NODEWARD, made, peak_megabytes, prepare, race, report

JOBS, XID_LINES = 1_500_000, 5_000_000
READ = "import csv, sys\nfor row in csv.reader(open(sys.argv[1], newline=''), delimiter='|'): pass"


def write_events(path, folder):
    log = made(folder / "delta.log", study_fleet.write_log, XID_LINES)
    subprocess.run([NODEWARD, "scan", log, "--save", path], stdout=subprocess.DEVNULL, check=False)


def sacct(folder, scale):
    return made(folder / f"sacct-{scale}.txt", study_fleet.write_sacct, scale * JOBS)


def study(folder, scale):
    return [
        *(NODEWARD, "report", made(folder / "delta.parquet", write_events, folder)),
        *("--inventory", made(folder / "inventory.csv", study_fleet.write_inventory)),
        *("--outages", made(folder / "outages.csv", study_fleet.write_outages)),
        *("--jobs", sacct(folder, scale), "--timezone", "UTC", "-o", "html"),
    ]


def main(folder):
    reading = [sys.executable, "-c", READ, sacct(folder, 1)]
    ours, reader, tenfold = race(study(folder, 1), reading, study(folder, 10))
    times = f"{ours.wall:.1f} s; csv.reader {reader.wall:.1f} s"
    report(
        "Delta-sized study, time / csv.reader's", ours.wall / reader.wall, at_most=5, detail=times
    )
    report("  CPU time / csv.reader's", ours.cpu / reader.cpu)
    report("  peak MB", peak_megabytes(study(folder, 1)), at_most=2000)
    times = f"{tenfold.wall:.1f} s"
    report(
        "ten times the jobs, time / the above", tenfold.wall / ours.wall, at_most=12, detail=times
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    main(prepare(parser.parse_args().folder))
