"""Content codings, and spotting the end of a stream. Study processes import this, so it stays tiny."""

import re
from typing import Any

MAX_DECODED_BYTES = 256 * 2**20

# JSON escapes line ends and quotes inside a string, so a model's text can't match either pattern.
_FINAL_EVENT = re.compile(
    rb"(?:\A|[\r\n])(?:data: ?\[DONE\]|event: ?(?:%b|error))[\r\n]|[\r\n]data: ?\[DONE\]\Z"
    rb'|data: ?\{\s*"type": ?"(?:%b)"' % ((rb"message_stop|response\.(?:completed|incomplete|failed)",) * 2)
)
_FINAL_KEY = re.compile(
    rb'"(?:done": ?true|total_duration":|error": ?["{]'
    rb'|type": ?"response\.(?:completed|incomplete|failed)"|(finishReason)": ?")'
)
_CUES = (b"[DONE]", b"_stop", b"response.", b"error", b"true", b"total_duration", b"finishReason")
_STRING = re.compile(rb'"(?:[^"\\]|\\.)*+"?')
_REST_OF_LINE = re.compile(rb"[^\r\n]*")


def ends_stream(tail: bytes) -> bool:
    """Whether the last chunk, or last few kilobytes, of a decoded stream hold any format's final event."""
    if not any(cue in tail for cue in _CUES):  # much faster than the patterns, and the usual case
        return False
    if _FINAL_EVENT.search(tail):
        return True
    # A tool call's arguments can hold the same keys, but deeper. The depth is counted from the
    # line's end, because the tail may have lost the line's start.
    for key in list(_FINAL_KEY.finditer(tail))[-16:]:
        rest = _STRING.sub(b"", _REST_OF_LINE.findall(tail, key.start())[0]).rstrip()
        depth = rest.count(b"}") - rest.count(b"{")
        if rest.endswith(b"}") and depth == (2 if key[1] else 1):
            return True
    return False


def promises_usage(url: str, request: bytes) -> bool:
    """Whether a chat stream will state its usage in a last chunk, after the finish reason."""
    return b'"include_usage"' in request or "//openrouter.ai/" in url


def finishes_choice(tail: bytes) -> bool:
    return b'"finish_reason":"' in tail or b'"finish_reason": "' in tail


def decode_content(body: bytes, content_encoding: str) -> bytes:
    """Undoes a Content-Encoding, as far as the body decodes and up to MAX_DECODED_BYTES.

    A coding that is unknown, or whose library isn't installed, leaves the body as it is.
    """
    for coding in reversed(content_encoding.lower().split(",")):
        if coding.strip() in ("gzip", "x-gzip", "deflate", "zstd", "br"):
            body = _expand(body, coding.strip())
    return body


def _expand(body: bytes, coding: str) -> bytes:
    try:
        decoder = _decoder(coding, body)
    except ImportError:
        return body
    # Small steps bound what one step can expand to, and keep what came before a damaged byte.
    step = 32 if coding == "br" else 512
    decoded = bytearray()
    at = 0
    try:
        while at < len(body) and len(decoded) < MAX_DECODED_BYTES:
            piece = body[at : at + step]
            decoded += decoder.process(piece) if coding == "br" else decoder.decompress(piece)
            at += len(piece)
            if getattr(decoder, "eof", False):  # another gzip member or zstd frame may follow
                at -= len(decoder.unused_data)
                decoder = _decoder(coding, body)
    except Exception:  # each library has its own error for damaged input
        pass
    del decoded[MAX_DECODED_BYTES:]
    return bytes(decoded)


def _decoder(coding: str, body: bytes) -> Any:
    if coding == "br":
        from importlib import import_module, util

        return import_module("brotli" if util.find_spec("brotli") else "brotlicffi").Decompressor()
    if coding == "zstd":
        import zstandard

        return zstandard.ZstdDecompressor().decompressobj()
    import zlib

    if coding != "deflate":
        return zlib.decompressobj(zlib.MAX_WBITS | 16)
    has_zlib_header = len(body) > 1 and body[0] & 15 == 8 and int.from_bytes(body[:2]) % 31 == 0
    return zlib.decompressobj(zlib.MAX_WBITS if has_zlib_header else -zlib.MAX_WBITS)
