"""Splits a body into its JSON documents: one, an array, one a line, server-sent events or Amazon's events."""

import re
from codecs import BOM_UTF8
from collections.abc import Iterator, Sequence
from typing import Any, TypeVar

import msgspec

from ledger.providers import eventstream
from ledger.providers.encoding import decode_content

T = TypeVar("T")

_EVENT_STREAM = re.compile(rb"\s*(?:data|event|id|retry)?:")
_LINES = re.compile(rb"\s*\{[^\n]*\}\s*\n\{")
_ARRAY = re.compile(rb"\s*\[")


def parse(document: bytes, shape: type[T]) -> T | None:
    """Decodes only the fields that `shape` names. None if it isn't JSON of that shape."""
    try:
        return msgspec.json.decode(document, type=shape)
    except (msgspec.ValidationError, RecursionError):
        return None
    except (msgspec.DecodeError, ValueError):
        return _parse_leniently(document, shape)


def _parse_leniently(document: bytes, shape: type[T]) -> T | None:
    """Slower, but like the SDKs it accepts lone surrogates, NaN and a byte order mark."""
    import json

    try:
        value = json.loads(document.decode("utf-8-sig", "replace"), parse_constant=lambda _: None)
        try:
            return msgspec.convert(value, shape)
        except msgspec.ValidationError:  # a Raw field can only be filled from bytes
            strict = json.dumps(value, ensure_ascii=False).encode(errors="replace")
            return msgspec.json.decode(strict, type=shape)
    except (msgspec.DecodeError, ValueError, RecursionError):
        return None


def header(headers: Sequence[tuple[str, str]], wanted: str) -> str:
    return ",".join(value for key, value in headers if key == wanted)


class Frames:
    """A reply's documents. The bytes decide the framing, since servers mislabel their streams."""

    def __init__(self, headers: Sequence[tuple[str, str]], body: bytes) -> None:
        body = decode_content(body, header(headers, "content-encoding")).removeprefix(BOM_UTF8)
        self.headers, self.streamed = headers, True
        self.done = False  # `data: [DONE]` came
        self.damaged = False  # a document that was read is cut short, or isn't of the format
        if _EVENT_STREAM.match(body):
            self._documents = self._events(body)
        elif eventstream.begins(body):
            self._documents, self.damaged = eventstream.documents(body)
        elif _LINES.match(body):
            self._documents = [line for line in body.split(b"\n") if line.strip()]
        elif _ARRAY.match(body):
            self._documents = [bytes(item) for item in parse(body, list[msgspec.Raw]) or ()]
        else:
            self._documents = [body]
            self.streamed = False

    def _events(self, body: bytes) -> list[bytes]:
        documents: list[bytes] = []
        data: list[bytes] = []
        for line in (*body.splitlines(), b""):
            if line.startswith(b"data:"):
                data.append(line[5:])
            elif not line and data:
                document = b"\n".join(data).strip()
                data.clear()
                if document == b"[DONE]":
                    self.done = True
                elif document:
                    documents.append(document)
        return documents

    def each(self, shape: type[T]) -> Iterator[T]:
        for document in self._documents:
            parsed = parse(document, shape)
            if parsed is None:
                self.damaged = True
            else:
                yield parsed

    def objects(self) -> list[dict[str, Any]]:
        """Every document, decoded whole."""
        return list(self.each(dict[str, Any]))
