"""Files as they lie on disk: in folders, compressed, and in any usual encoding."""

import codecs
import contextlib
import io
import os
import re
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import cast

from nodeward.errors import InputError

STDIN = "-"
STDIN_NAME = "standard input"
HEAD_BYTES = 8192
MAX_DOCUMENT_BYTES = 4 << 30
"""The most that `read_bytes` holds in memory, after unpacking."""

Reader = io.BufferedIOBase
_CONTROL_BYTES = bytes([*range(1, 7), *range(14, 27), *range(28, 32)])


class DamagedError(Exception):
    """A compressed stream or an archive is corrupt, or ends early."""


class _Pulled(io.RawIOBase):
    """A stream made of the chunks that an iterator yields."""

    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks, self._rest = chunks, memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: object) -> int:
        target = memoryview(cast(bytearray, buffer))
        while not self._rest:
            if (chunk := next(self._chunks, None)) is None:
                return 0
            self._rest = memoryview(chunk)
        size = min(len(target), len(self._rest))
        target[:size], self._rest = self._rest[:size], self._rest[size:]
        return size


def stream_of(chunks: Iterator[bytes]) -> Reader:
    return io.BufferedReader(_Pulled(chunks))


def chunks_of(stream: Reader) -> Iterator[bytes]:
    # read1, so that a stream which fails halfway has handed over all that came before.
    return iter(lambda: stream.read1(1 << 17), b"")


def peek(stream: Reader) -> tuple[bytes, Reader]:
    """The head of a stream, and a stream that still starts with it."""
    rest, head, damage = chunks_of(stream), b"", None
    try:
        while len(head) < HEAD_BYTES and (chunk := next(rest, b"")):
            head += chunk
    except DamagedError as error:
        damage = error

    def whole() -> Iterator[bytes]:
        yield head
        if damage:
            raise damage
        yield from rest

    return head[:HEAD_BYTES], stream_of(whole())


def compression(head: bytes) -> str | None:
    if re.match(rb"BZh[1-9](1AY&SY|\x17rE8P)", head):
        return "bzip2"
    magic = {b"\x1f\x8b": "gzip", b"\xfd7zXZ\0": "xz", b"\x28\xb5\x2f\xfd": "zstd"}
    magic[b"\x50\x2a\x4d\x18"] = "zstd"  # pzstd starts with a skippable frame
    return next((name for start, name in magic.items() if head.startswith(start)), None)


def decompress(stream: Reader, method: str) -> Reader:
    """Unpack lazily. Reading yields all that is intact, then raises `DamagedError`."""

    def chunks() -> Iterator[bytes]:
        unpacked, faults = _DECOMPRESSORS[method](stream)
        try:
            yield from unpacked
        except EOFError:
            raise DamagedError(f"the {method} data is cut off") from None
        except faults as error:
            raise DamagedError(f"the {method} data is corrupt ({error})") from None

    return stream_of(chunks())


_Unpacking = tuple[Iterator[bytes], tuple[type[Exception], ...]]


def _gzip(stream: Reader) -> _Unpacking:
    from isal import igzip_lib

    def members() -> Iterator[bytes]:
        source = chunks_of(stream)
        data = next(source)
        while data:
            member = igzip_lib.IgzipDecompressor(flag=igzip_lib.DECOMP_GZIP)
            while not member.eof:
                if member.needs_input and not (data := data or next(source, b"")):
                    raise EOFError
                yield member.decompress(data, 1 << 17)
                data = b""
            data = (member.unused_data or next(source, b"")).lstrip(b"\0")

    return members(), (cast(type[Exception], igzip_lib.IsalError),)


def _bzip2(stream: Reader) -> _Unpacking:
    import bz2

    return chunks_of(bz2.BZ2File(stream)), (OSError,)


def _xz(stream: Reader) -> _Unpacking:
    import lzma

    return chunks_of(lzma.LZMAFile(stream)), (lzma.LZMAError,)  # type: ignore[arg-type]


def _zstd(stream: Reader) -> _Unpacking:
    import zstandard

    def frames() -> Iterator[bytes]:
        # The library's own reader takes a cut-off frame for the end. Small sips bound the
        # output of one call, which this interface cannot limit.
        unpacker = zstandard.ZstdDecompressor(max_window_size=1 << 31)
        frame = None
        while data := stream.read1(2048):
            while data:
                frame = frame or unpacker.decompressobj()
                yield frame.decompress(data)
                data, frame = (frame.unused_data, None) if frame.eof else (b"", frame)
        if frame:
            raise EOFError

    return frames(), (zstandard.ZstdError,)


_DECOMPRESSORS: dict[str, Callable[[Reader], _Unpacking]] = {
    "gzip": _gzip,
    "bzip2": _bzip2,
    "xz": _xz,
    "zstd": _zstd,
}


def wide_encoding(head: bytes) -> str | None:
    """The encoding, if it is one in which ASCII text does not read as ASCII."""
    if head.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        return "utf-32"
    if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    if re.match(rb"(?:[\t\n\r -~]\0){4}", head):
        return "utf-16-le"
    return "utf-16-be" if re.match(rb"(?:\0[\t\n\r -~]){4}", head) else None


def looks_binary(head: bytes) -> bool:
    """Text may hold runs of NULs (after a crash) and a few stray bytes, but not many."""
    if wide_encoding(head):
        return False
    sample = re.sub(rb"\0+", b"\x01", head.strip(b"\0"))
    controls = len(sample) - len(sample.translate(None, _CONTROL_BYTES))
    return controls > max(2, len(sample) // 25)


def os_cause(error: OSError) -> str:
    return (error.strerror or str(error)).lower()


def walk(folder: Path, on_error: Callable[[OSError], None]) -> Iterator[Path]:
    """The regular files below a folder, in name order. Hidden folders are left out."""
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


def is_folder(path: str) -> bool:
    return os.path.isdir(path)  # noqa: PTH112 (likewise)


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
    """A whole text file, or standard input, unpacked and as UTF-8."""
    name = display_name(path)
    try:
        with opened(path) as file:
            head, stream = peek(file)
            if method := compression(head):
                head, stream = peek(decompress(stream, method))
            if looks_binary(head):
                raise InputError(name, "this is a binary file, not text")
            size = os.fstat(file.fileno()).st_size if path != STDIN and not method else 0
            data = (
                Path(path).read_bytes() if 0 < size <= MAX_DOCUMENT_BYTES else _slurp(name, stream)
            )
    except OSError as error:
        raise InputError(name, os_cause(error)) from None
    except DamagedError as error:
        raise InputError(name, str(error)) from None
    if encoding := wide_encoding(head):
        return data.decode(encoding, "replace").encode()
    return data.removeprefix(codecs.BOM_UTF8)


def _slurp(name: str, stream: Reader) -> bytes:
    whole = io.BytesIO()
    for chunk in chunks_of(stream):
        whole.write(chunk)
        if whole.tell() > MAX_DOCUMENT_BYTES:
            raise InputError(name, f"larger than the limit of {MAX_DOCUMENT_BYTES >> 30} GiB")
    return whole.getvalue()


def as_text(data: bytes) -> str:
    """What is not UTF-8 was most likely saved on Windows."""
    try:
        return data.decode()
    except UnicodeDecodeError:
        return data.decode("cp1252", "replace")


def read_text(path: str) -> str:
    return as_text(read_bytes(path))


@contextlib.contextmanager
def replacing(path: str) -> Iterator[Path]:
    """A scratch path that becomes `path` once it is complete, so that a failure loses nothing."""
    target = Path(os.path.realpath(path))
    if target.exists() and not target.is_file():
        raise InputError(path, "cannot be written: it is not a regular file")
    scratch = target.with_name(f".{target.name}.{os.getpid()}.part")
    try:
        scratch.touch()
        yield scratch
        scratch.replace(target)
    except OSError as error:
        raise InputError(path, f"cannot be written: {os_cause(error)}") from None
    finally:
        with contextlib.suppress(OSError):
            scratch.unlink()
