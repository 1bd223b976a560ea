"""Opens whatever a file turns out to be: compressed, an archive, any encoding, or no log."""

import codecs
import re
from collections.abc import Iterator
from io import BufferedReader
from itertools import chain
from typing import cast

from msgspec import Struct

from nodeward import files, streams
from nodeward.errors import InputError
from nodeward.logs.events import Attachment, Skipped
from nodeward.logs.io import exports, headings
from nodeward.logs.options import ReadOptions
from nodeward.logs.parse.pieces import Piece, PieceScanner, calendar_for
from nodeward.logs.parse.rows import Source
from nodeward.streams import DamagedError, Reader

MAX_NESTING = 4
"""Layers of compression and archive around one log: a `.gz` in a `.tar.gz` has three."""
MAX_ATTACHMENT_BYTES = 64 << 20
MAX_ALL_ATTACHMENTS_BYTES = MAX_EXPORT_BYTES = 256 << 20
_SAMPLE_BYTES = 1 << 20
"""How far into a log the state of a device may begin."""
_NEXT_SECTION = b"\n" + b"_" * 44
MEMBER = "!"
"""Stands between an archive's name and its member's."""

JOURNAL_MAGIC, PARQUET_MAGIC, _ZIP_MAGIC = b"LPKSHHRH", b"PAR1", b"PK\x03\x04"


class Haul(Struct):
    """The result of reading some files: their logs, their device state, and what was skipped."""

    pieces: list[Piece] = []
    attachments: list[Attachment] = []
    skipped: list[Skipped] = []


def is_tar(head: bytes) -> bool:
    return head[257:262] == b"ustar"


def _has_bare_returns(head: bytes) -> bool:
    return b"\r" in head.rstrip(b"\r") and b"\n" not in head


def _is_bug_report(head: bytes) -> bool:
    return b"Start of NVIDIA bug report" in head


def is_plain_text(head: bytes, options: ReadOptions) -> bool:
    """Say whether a file's bytes are its lines, so that workers can each read a part."""
    return not (
        streams.compression(head)
        or is_tar(head)
        or files.wide_encoding(head)
        or files.looks_binary(head)
        or _has_bare_returns(head)
        or _is_bug_report(head)
        or exports.is_export(head)
        or headings.in_head(head)
        or (options.holds_state and options.holds_state(head))
    )


class Unpacker:
    """Reads a stream through its layers of compression and archive, and scans what is inside."""

    def __init__(self, options: ReadOptions, shelf: str | None, haul: Haul) -> None:
        self._options, self._shelf, self._haul = options, shelf, haul
        self._attached = 0

    def read(self, source: Source, stream: Reader, depth: int = 0) -> None:
        head, stream = streams.peek(stream)
        method = streams.compression(head)
        if (method or is_tar(head)) and depth == MAX_NESTING:
            self._skip(source, f"archives are nested more than {MAX_NESTING} deep")
        elif method:
            self.read(source, self._salvaged(source, streams.decompress(stream, method)), depth + 1)
        elif is_tar(head):
            self._read_tar(source, stream, depth + 1)
        elif head.startswith(JOURNAL_MAGIC):
            self._skip(source, "a binary journal; unpack it and name it, or run "
                               "`journalctl --file FILE _TRANSPORT=kernel -o json`")  # fmt: skip
        elif head.startswith(PARQUET_MAGIC):
            self._skip(source, "an event file must be unpacked and named by its path")
        elif files.is_spreadsheet(head):
            self._skip(source, "a spreadsheet; save it as CSV")
        elif head.startswith(_ZIP_MAGIC):
            self._skip(source, "a zip archive; unpack it first")
        elif files.looks_binary(head):
            self._skip(source, "this is a binary file, not a log")
        else:
            self._read_hosts(source, *streams.peek(_as_utf8(head, stream)))

    def _read_hosts(self, source: Source, head: bytes, stream: Reader) -> None:
        """Read a text, or if it has a heading for each host, each host's as a file of its own."""
        texts = {}
        if headings.in_head(head) and not _is_bug_report(head):
            content, stream = streams.peek(stream, MAX_ATTACHMENT_BYTES + 1)
            texts = headings.split(content) if len(content) <= MAX_ATTACHMENT_BYTES else {}
        for hosts, text in texts.items():
            names = self._options.expand(hosts) if hosts else [""]
            for name in names if len(names) * len(text) <= MAX_EXPORT_BYTES else [hosts]:
                part = Source(f"{source.name}{MEMBER}{name}", source.date) if name else source
                self._read_text(part, text[:_SAMPLE_BYTES], streams.stream_of(iter([text])))
        if not texts:
            self._read_text(source, *streams.peek(stream, _SAMPLE_BYTES))

    def _read_text(self, source: Source, sample: bytes, stream: Reader) -> None:
        """Scan a text as a log, whatever else it holds: people paste several things into one."""
        head = sample[: streams.HEAD_BYTES]
        if _is_bug_report(head):
            stream = streams.stream_of(self._attaching_sections(source, stream))
        elif self._holds_state(sample):
            content, stream = streams.peek(stream, MAX_ATTACHMENT_BYTES + 1)
            self._attach(source, content)
        elif exports.is_export(head):
            try:
                stream = streams.stream_of(exports.as_lines(source.name, _whole(source, stream)))
            except InputError as error:
                self._skip(source, ": ".join(filter(None, [error.place, error.cause])))
                return
        calendar = calendar_for(head, source, self._options)
        scanner = PieceScanner(source, calendar, self._options, self._shelf)
        self._haul.pieces.append(scanner.scan(stream))

    def _holds_state(self, text: bytes) -> bool:
        return bool(self._options.holds_state and self._options.holds_state(text))

    def _attach(self, source: Source, content: bytes, *, in_a_log: bool = False) -> None:
        if len(content) > MAX_ATTACHMENT_BYTES:
            self._skip(
                source, f"device state is limited to {MAX_ATTACHMENT_BYTES >> 20} MiB a file"
            )
        elif self._attached + len(content) > MAX_ALL_ATTACHMENTS_BYTES:
            limit = f"{MAX_ALL_ATTACHMENTS_BYTES >> 20} MiB"
            self._skip(source, f"device state is limited to {limit} an archive; unpack it")
        else:
            self._attached += len(content)
            self._haul.attachments.append(
                Attachment(source.name, "", source.date, content, in_a_log)
            )

    def _attaching_sections(self, source: Source, stream: Reader) -> Iterator[bytes]:
        """Pass a bug report on, and keep each of its sections that holds a device's state."""
        section = bytearray()
        for chunk in chain(streams.chunks_of(stream), [b""]):
            searched = max(0, len(section) - len(_NEXT_SECTION))
            section += chunk or _NEXT_SECTION
            while (end := section.find(_NEXT_SECTION, searched)) >= 0:
                if self._holds_state(text := bytes(section[: end + 1])):
                    self._attach(source, text, in_a_log=True)
                del section[: end + 1]
                searched = 0
            if len(section) > MAX_ATTACHMENT_BYTES:  # only a log is that long
                del section[:-_SAMPLE_BYTES]
            yield chunk

    def _read_tar(self, source: Source, stream: Reader, depth: int) -> None:
        import tarfile

        class Strict(tarfile.TarInfo):
            """Reports a damaged header, which tarfile would take for the end of the archive."""

            @classmethod
            def fromtarfile(cls, archive: tarfile.TarFile) -> "Strict":
                try:
                    return super().fromtarfile(archive)
                except tarfile.EOFHeaderError:  # type: ignore[attr-defined]
                    raise
                except tarfile.HeaderError as error:
                    raise tarfile.ReadError(str(error)) from None

        def contents(member: tarfile.TarInfo) -> Iterator[bytes]:
            raw = cast(BufferedReader, archive.extractfile(member)).raw
            try:
                # A read that meets the cut loses its data, so it must be small.
                yield from iter(lambda: raw.read(16 << 10), b"")
            except tarfile.TarError as error:
                raise DamagedError(f"the archive is damaged ({error})") from None

        try:
            with tarfile.open(fileobj=stream, mode="r|", tarinfo=Strict) as archive:
                for member in archive:
                    name = files.display_name(member.name).removeprefix("./")
                    if member.isfile() and not re.search(r"(^|/)\._", name):  # macOS's metadata
                        date = member.mtime if 0 < member.mtime < 1 << 34 else source.date
                        inner = Source(f"{source.name}{MEMBER}{name}", date)
                        content = streams.stream_of(contents(member))
                        self.read(inner, self._salvaged(inner, content), depth)
        except (tarfile.TarError, ValueError, OverflowError) as error:
            self._skip(source, f"the archive is damaged ({error}); the rest is missing")

    def _salvaged(self, source: Source, stream: Reader) -> Reader:
        """End the stream where its damage starts, and note what is missing."""

        def chunks() -> Iterator[bytes]:
            try:
                yield from streams.chunks_of(stream)
            except DamagedError as error:
                self._skip(source, f"{error}; the rest is missing")

        return streams.stream_of(chunks())

    def _skip(self, source: Source, reason: str) -> None:
        self._haul.skipped.append(Skipped(source.name, reason))


def _whole(source: Source, stream: Reader) -> bytes:
    if len(content := stream.read(MAX_EXPORT_BYTES + 1)) > MAX_EXPORT_BYTES:
        limit = f"{MAX_EXPORT_BYTES >> 20} MiB"
        raise InputError(source.name, f"an export as one document is limited to {limit}; use lines")
    return content


def _as_utf8(head: bytes, stream: Reader) -> Reader:
    if encoding := files.wide_encoding(head):
        decoded = codecs.iterdecode(streams.chunks_of(stream), encoding, "replace")
        return streams.stream_of(text.encode(errors="replace") for text in decoded)
    if _has_bare_returns(head):
        return streams.stream_of(chunk.replace(b"\r", b"\n") for chunk in streams.chunks_of(stream))
    return stream
