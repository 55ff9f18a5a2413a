"""Reading all the text in a file, with what is compressed inside it, in pieces of a bounded size."""

import bz2
import gzip
import io
import lzma
import re
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from importlib import import_module
from tempfile import SpooledTemporaryFile
from typing import IO, Any, NamedTuple

import zstandard

from ledger.credentials.binary import BZIP2, GZIP, XZ, ZIP, ZLIB, ZSTD

CHUNK_BYTES, _OVERLAP_BYTES = 8 << 20, 32 << 10
MAX_NESTING = 4
MAX_EXPANDED_BYTES = 256 << 20
_PARQUET, _FEATHER = b"PAR1\x15", b"ARROW1\0"
_WRAPPED = ("dictionary", "values", "storage")
"""Where pyarrow has the content of a column of categories, of lists, and of an extension type."""
_BLOCK_BYTES, _HEAD_BYTES = 8192, 512
UNREADABLE = (
    *(OSError, EOFError, ValueError, RuntimeError, OverflowError),
    *(zlib.error, lzma.LZMAError, zstandard.ZstdError, zipfile.BadZipFile, tarfile.TarError),
)
"""What the readers raise for a file that is cut short, encrypted, or only begins like an archive."""

Blocks = Iterator[bytes]


class Unsearchable(Exception):
    """A file holds text that others may be able to read, and that can't be read here. The message says why."""


class Codec(NamedTuple):
    magic: bytes | tuple[bytes, ...]
    expand: Callable[[IO[bytes]], Blocks]
    compress: Callable[[bytes], bytes]


class Room:
    """How much more may be expanded into memory. Past that, each method raises OverflowError."""

    def __init__(self) -> None:
        self._left = MAX_EXPANDED_BYTES

    def take(self, size: int) -> None:
        self._left -= size
        if self._left < 0:
            raise OverflowError("It expands to too much.")

    def expand(self, data: bytes, codec: Codec) -> bytes:
        content = io.BytesIO()
        for block in codec.expand(io.BytesIO(data)):
            self.take(content.write(block))
        return content.getvalue()


def _read_with(opener: Callable[[Any], Any], source: Any) -> Blocks:
    """One small read at a time, so that an error loses nothing that came before it."""
    with opener(source) as reader:
        yield from iter(partial(reader.read1, _BLOCK_BYTES), b"")


def _inflate(stream: IO[bytes]) -> Blocks:
    decoder = zlib.decompressobj()
    while not decoder.unused_data and (block := stream.read(_BLOCK_BYTES)):
        yield decoder.decompress(block)
    if decoder.unused_data or not decoder.eof:
        raise EOFError("The file is not one whole zlib stream.")


def _open_zstd(stream: IO[bytes]) -> Any:
    return zstandard.ZstdDecompressor().stream_reader(stream, read_across_frames=True, closefd=False)


_CODECS = (
    Codec(GZIP, partial(_read_with, gzip.open), partial(gzip.compress, mtime=0)),
    Codec(BZIP2, partial(_read_with, bz2.open), bz2.compress),
    Codec(XZ, partial(_read_with, lzma.open), lzma.compress),
    Codec(ZSTD, partial(_read_with, _open_zstd), zstandard.compress),
    Codec(ZLIB, _inflate, zlib.compress),  # as joblib writes it
)


def codec_of(head: bytes) -> Codec | None:
    return next((codec for codec in _CODECS if head.startswith(codec.magic)), None)


def is_tar(head: bytes) -> bool:
    return head[257:262] == b"ustar" and b"\0" in head[:257]


def _has_members(head: bytes) -> bool:
    return head.startswith((ZIP, _PARQUET, _FEATHER)) or is_tar(head) or codec_of(head) is not None


def pieces(blocks: Iterable[bytes]) -> Iterator[bytes]:
    """They overlap, so that a credential on a border is whole in one of them."""
    held, size = [b""], 0
    for block in blocks:
        held.append(block)
        if (size := size + len(block)) >= CHUNK_BYTES:
            yield (piece := b"".join(held))
            held, size = [piece[-_OVERLAP_BYTES:]], 0
    if size:
        yield b"".join(held)


def blocks_of(stream: IO[bytes]) -> Blocks:
    stream.seek(0)
    return iter(partial(stream.read, CHUNK_BYTES), b"")


def hidden_texts(stream: IO[bytes]) -> Iterator[bytes]:
    """The text that a search of the file's own bytes would miss. It may raise Unsearchable.

    That is what it holds compressed, and text in UTF-16 or UTF-32, as NumPy stores it.
    """
    yield from _narrowed(pieces(blocks_of(stream)))
    yield from _inside(stream, 0)


def _narrowed(texts: Iterable[bytes]) -> Iterator[bytes]:
    return (text.translate(None, b"\0") for text in texts if b"\0" in text)


def _inside(stream: IO[bytes], depth: int) -> Iterator[bytes]:
    for member in _members(stream):
        if depth == MAX_NESTING:
            raise Unsearchable("its archives are nested too deep")
        with SpooledTemporaryFile(8 * CHUNK_BYTES) as copy:
            for piece in pieces(_copied_if_packed(_while_readable(member), copy)):
                yield piece
                yield from _narrowed([piece])
            yield from _inside(copy, depth + 1)


def _while_readable(blocks: Blocks) -> Blocks:
    with suppress(*UNREADABLE):
        yield from blocks


def _copied_if_packed(blocks: Blocks, copy: IO[bytes]) -> Blocks:
    """An archive inside another has to be read again, and out of order."""
    head = b""
    while len(head) < _HEAD_BYTES and (block := next(blocks, None)) is not None:
        head += block
    packed = _has_members(head)
    for part in ([head], blocks):
        for block in part:
            if packed:
                copy.write(block)
            yield block


def _members(stream: IO[bytes]) -> Iterator[Blocks]:
    stream.seek(0)
    head = stream.read(_HEAD_BYTES)
    stream.seek(0)
    if head.startswith((_PARQUET, _FEATHER)):
        yield _table_text(stream, parquet=head.startswith(_PARQUET))
    elif head.startswith(ZIP):
        try:
            archive = zipfile.ZipFile(stream)
        except UNREADABLE:
            raise Unsearchable("it is a zip file that is damaged or unfinished") from None
        yield from (_read_with(archive.open, entry) for entry in archive.infolist())
    elif is_tar(head):
        with suppress(*UNREADABLE), tarfile.TarFile(fileobj=stream) as tar:
            yield from (_read_with(tar.extractfile, entry) for entry in tar if entry.isfile())
    elif codec := codec_of(head):
        yield codec.expand(stream)


def _table_text(stream: IO[bytes], *, parquet: bool) -> Blocks:
    """The strings in a Parquet or Feather file, one to a line. pyarrow is too large to be a dependency."""
    try:
        reader = import_module("pyarrow.parquet" if parquet else "pyarrow.ipc")
    except ImportError:
        raise Unsearchable("reading it needs `pip install pyarrow`") from None
    try:
        if parquet:
            table = reader.ParquetFile(stream)
            names = [
                field.name for field in table.schema_arrow if re.search("string|binary|extension", str(field.type))
            ]
            batches = table.iter_batches(4096, columns=names, use_threads=False)
        else:
            table = reader.open_file(stream)
            batches = map(table.get_batch, range(table.num_record_batches))
        for batch in batches:
            for column in batch.columns:
                yield from _strings(column)
    except Exception:  # pyarrow has many errors of its own
        raise Unsearchable("it is a table that is damaged or unfinished") from None


def _strings(column: Any) -> Blocks:
    if (inner := next((getattr(column, name) for name in _WRAPPED if hasattr(column, name)), None)) is not None:
        yield from _strings(inner)
    elif column.type.num_fields:
        for index in range(column.type.num_fields):
            yield from _strings(column.field(index))
    elif re.search("string|binary", str(column.type)):
        values = filter(None, column.to_pylist())
        yield b"".join(b"%b\n" % (value.encode() if isinstance(value, str) else value) for value in values)
