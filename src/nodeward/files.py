"""Files as they lie on disk: in folders, compressed, and in any usual encoding."""

import codecs
import contextlib
import io
import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import cast

from nodeward.errors import InputError
from nodeward.streams import (
    DamagedError,
    Reader,
    chunks_of,
    compression,
    decompress,
    peek,
    stream_of,
)

STDIN = "-"
STDIN_NAME = "standard input"
MAX_DOCUMENT_BYTES = 4 << 30
"""The most that `read_bytes` holds in memory, after unpacking."""
MAX_RATIO, _ANY_RATIO_BYTES = 250, 64 << 20
"""How many times its packed size a larger file may unpack to. Real dumps stay below 100."""

_CONTROL_BYTES = bytes([*range(1, 7), *range(14, 27), *range(28, 32)])
_NARROW = ("utf-8", "utf-8-sig", "cp1252")
_WIDE = ("utf-16", "utf-16-le", "utf-16-be", "utf-32")
"""What Linux and Windows write. Given more to choose from, a detector misjudges short files."""
_SPREADSHEET = re.compile(
    rb"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1"  # xls, and xlsx with a password
    rb"|(?=PK\x03\x04).*?PK\x03\x04.{26}xl/"  # xlsx: a zip with that folder
    rb"|PK\x03\x04.{26}(?:xl/|mimetypeapplication/vnd\.oasis\.opendocument\.spreadsheet)",
    re.S,
)


def _encoding(data: bytes, among: tuple[str, ...]) -> str:
    import chardet  # 0.1 s and 30 MB, which ASCII input is spared

    found = chardet.detect(data, max_bytes=len(data), include_encodings=among, compat_names=False)
    return found["encoding"] or "cp1252"  # it names none for what it takes to be binary


def as_text(data: bytes) -> str:
    return data.decode("ascii" if data.isascii() else _encoding(data, _NARROW), "replace")


def wide_encoding(head: bytes) -> str | None:
    """Name the encoding if it is UTF-16 or UTF-32, in which a search for ASCII finds nothing."""
    if not re.search(rb"[\0\xfe\xff]", head[:2]):  # or the NULs of a crash would pass for UTF-16
        return None
    return found if (found := _encoding(head[:256], _NARROW + _WIDE)) in _WIDE else None


def looks_binary(head: bytes) -> bool:
    """Tell binary data from text, which may hold runs of NULs (after a crash) and stray bytes."""
    if wide_encoding(head):
        return False
    sample = re.sub(rb"\0+", b"\x01", head.strip(b"\0"))
    controls = len(sample) - len(sample.translate(None, _CONTROL_BYTES))
    return controls > max(2, len(sample) // 25)


def is_spreadsheet(head: bytes) -> bool:
    return bool(_SPREADSHEET.match(head))


def os_cause(error: OSError) -> str:
    return (error.strerror or str(error)).lower()


def walk(folder: Path, on_error: Callable[[OSError], None]) -> Iterator[Path]:
    """Yield the regular files below a folder, in name order. Hidden folders are left out."""
    seen = set()
    for parent, folders, names in os.walk(folder, onerror=on_error, followlinks=True):
        if (real := os.path.realpath(parent)) in seen:  # a link that loops
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        yield from (path for name in sorted(names) if (path := Path(parent, name)).is_file())


def exists(path: str) -> bool:
    return os.path.exists(path)  # noqa: PTH110 (pathlib raises for a name that is too long)


def is_readable(path: str) -> bool:
    return os.access(path, os.R_OK)


def is_folder(path: str) -> bool:
    return os.path.isdir(path)  # noqa: PTH112 (likewise)


def is_regular(path: str) -> bool:
    """Say whether a path is a plain file, which can be read twice."""
    return path != STDIN and Path(path).is_file()


def is_bulky(path: str, limit: int) -> bool:
    """Say whether a path is a folder, an archive, a binary file or one above a size."""
    if not is_regular(path):
        return is_folder(path)
    try:
        with opened(path) as file:
            head, stream = peek(file)
            if method := compression(head):
                head, stream = peek(decompress(stream, method))
            if is_spreadsheet(head):
                return False  # it was meant as a table, and `read_bytes` says what to do
            return looks_binary(head) or len(stream.read(limit + 1)) > limit
    except (OSError, DamagedError):
        return False  # whoever reads it says why not


def display_name(path: str) -> str:
    return STDIN_NAME if path == STDIN else os.fsencode(path).decode(errors="backslashreplace")


@contextlib.contextmanager
def opened(path: str) -> Iterator[Reader]:
    if path == STDIN:
        yield cast(Reader, sys.stdin.buffer)
    else:
        with Path(path).open("rb") as stream:
            yield stream


def read_bytes(path: str) -> bytes:
    """Read a text file or standard input, unpacked. UTF-16 and UTF-32 are turned into UTF-8."""
    name = display_name(path)
    try:
        with opened(path) as file:
            head, stream = peek(file)
            if method := compression(head):
                head, stream = peek(_unpacked(name, stream, method))
            if is_spreadsheet(head):
                raise InputError(name, "this is a spreadsheet, not text; save it as CSV")
            if looks_binary(head):
                raise InputError(name, "this is a binary file, not text")
            size = os.fstat(file.fileno()).st_size if path != STDIN and not method else 0
            fits = 0 < size <= MAX_DOCUMENT_BYTES
            data = Path(path).read_bytes() if fits else _read_limited(name, stream)
    except OSError as error:
        raise InputError(name, os_cause(error)) from None
    except DamagedError as error:
        raise InputError(name, str(error)) from None
    except MemoryError:
        raise InputError(name, "it does not fit in memory") from None
    if encoding := wide_encoding(head):
        return data.decode(encoding, "replace").encode()
    return data.removeprefix(codecs.BOM_UTF8)


def _unpacked(name: str, stream: Reader, method: str) -> Reader:
    """Unpack a file that is to be held in memory, and refuse it as soon as it swells."""
    packed = 0

    def counted() -> Iterator[bytes]:
        nonlocal packed
        for chunk in chunks_of(stream):
            packed += len(chunk)
            yield chunk

    def limited() -> Iterator[bytes]:
        size = 0
        for chunk in chunks_of(decompress(stream_of(counted()), method)):
            if (size := size + len(chunk)) > max(_ANY_RATIO_BYTES, MAX_RATIO * packed):
                cause = f"it unpacks to more than the limit of {MAX_RATIO} times its size"
                raise InputError(name, f"{cause}; if that is right, unpack it first")
            yield chunk

    return stream_of(limited())


def _read_limited(name: str, stream: Reader) -> bytes:
    whole = io.BytesIO()
    for chunk in chunks_of(stream):
        whole.write(chunk)
        if whole.tell() > MAX_DOCUMENT_BYTES:
            raise InputError(name, f"larger than the limit of {MAX_DOCUMENT_BYTES >> 30} GiB")
    return whole.getvalue()


def read_text(path: str) -> str:
    return as_text(read_bytes(path))


@contextlib.contextmanager
def replacing(path: str, *, overwrite: bool = True) -> Iterator[Path]:
    """Yield a scratch path that replaces `path` once complete, so that a failure loses nothing."""
    target = Path(os.path.realpath(path))
    if target.exists() and not target.is_file():
        raise InputError(path, "cannot be written: it is not a regular file")
    scratch = target.with_name(f".{target.name}.{os.getpid()}.part")
    try:
        scratch.touch()
        yield scratch
        if overwrite:
            scratch.replace(target)
        else:
            _place_anew(scratch, target)
    except OSError as error:
        raise InputError(path, f"cannot be written: {os_cause(error)}") from None
    finally:
        with contextlib.suppress(OSError):
            scratch.unlink()


def _place_anew(scratch: Path, target: Path) -> None:
    """Give a file a name, or raise FileExistsError if another has taken that meanwhile."""
    try:
        target.hardlink_to(scratch)
    except FileExistsError:
        raise
    except OSError:  # a file system without links
        target.touch(exist_ok=False)
        scratch.replace(target)


def save(path: str, chunks: Iterable[bytes]) -> None:
    """Write a file atomically, gzipped if its name ends in .gz."""
    import gzip

    opener = gzip.open if path.endswith(".gz") else open
    with replacing(path) as scratch, opener(scratch, "wb") as file:
        file.writelines(chunks)
