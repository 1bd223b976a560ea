"""Tells saved Slurm output from a Kubernetes dump, by its first lines."""

import re
from collections.abc import Sequence
from pathlib import Path

from nodeward import files, streams

_SIGNS = re.compile(
    rb'^[ \t]*(?:NodeName|JobId)=\S|"slurmSnapshotVersion"|"burstbuffer_network_address"', re.M
)


def any_is_slurms(paths: Sequence[str]) -> bool:
    """Pipes are left unread, and files that cannot be read to the reader that reports them."""
    for path in paths:
        inside = files.walk(Path(path), lambda _: None) if files.is_folder(path) else [Path(path)]
        for file, _ in zip(inside, range(10), strict=False):
            try:
                if path != files.STDIN and file.is_file() and _SIGNS.search(_head(file)):
                    return True
            except (OSError, streams.DamagedError):
                continue
    return False


def _head(file: Path) -> bytes:
    with files.opened(str(file)) as stream:
        head, whole = streams.peek(stream)
        if method := streams.compression(head):
            head, _ = streams.peek(streams.decompress(whole, method))
    return head.decode(files.wide_encoding(head) or "utf-8-sig", "replace").encode()
