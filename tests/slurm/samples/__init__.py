"""What Slurm 22.05 (here) and 24.11 printed of one scenario on the testbed. Users are invented.

`truth.json` holds what happened, and explains its own fields.
"""

import json
from pathlib import Path

from nodeward import files

FOLDER = Path(__file__).parent


def sample(name):
    return files.read_bytes(str(FOLDER / name))


def samples(pattern):
    return sorted(str(path.relative_to(FOLDER)) for path in FOLDER.rglob(pattern))


def truth(name):
    return json.loads((FOLDER / name).with_name("truth.json").read_text())
