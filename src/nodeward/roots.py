"""Finds files in another root, such as the host's as a container sees it."""

import os
from pathlib import Path, PurePosixPath

_MOST_LINKS = 40


def resolve(root: Path, path: str) -> Path | None:
    """Return where a path of that root is from here, or None if it is not there.

    An absolute link, such as one into Debian's /etc/alternatives, is followed within the root.
    """
    if "\0" in path:
        return None
    done: list[str] = []
    left, links = list(PurePosixPath(path).parts), 0
    while left:
        part = left.pop(0)
        if part.startswith("/"):
            done = []
        elif part == "..":
            done = done[:-1]
        else:
            try:
                left[:0] = root.joinpath(*done, part).readlink().parts
            except OSError:  # it is no link
                done.append(part)
                continue
            if (links := links + 1) > _MOST_LINKS:
                return None
    found = root.joinpath(*done)
    return found if os.access(found, os.F_OK) else None


def has_program(root: Path, name: str) -> bool:
    """Say whether a process that has entered the root could run this program, by our own PATH."""
    places = [name] if "/" in name else [f"{folder}/{name}" for folder in os.get_exec_path()]
    files = filter(None, (resolve(root, place) for place in places))
    return any(file.is_file() and os.access(file, os.X_OK) for file in files)


def host() -> Path:
    """Return the host's root, which the chart mounts into the agent's container."""
    return Path(os.environ.get("NODEWARD_HOST_ROOT") or "/")
