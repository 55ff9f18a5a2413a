"""The credentials that a process knows, and what replaces each of them.

The study's own credentials all become the one PLACEHOLDER, since a rotated key must still match its record. A value
that merely looks like a credential may be data. It gets a placeholder of its own, so that replacing it never makes
two different requests equal.
"""

import json
import re
from collections.abc import Callable, Iterable

from blake3 import blake3

from ledger.credentials.search import Search, Span

PLACEHOLDER = "sealtrail-placeholder"
PLACEHOLDER_BYTES = PLACEHOLDER.encode()
ANY_PLACEHOLDER = PLACEHOLDER_BYTES + rb"(?:-[0-9a-f]{12,})?"
_MIN_DIGITS = 12


def placeholder_for(value: str) -> str:
    """A placeholder that ends in a digest of the value. It is as long as the value, if that is long enough."""
    digits = max(_MIN_DIGITS, len(value) - len(PLACEHOLDER) - 1)
    return f"{PLACEHOLDER}-{blake3(value.encode(errors='replace')).hexdigest(digits)[:digits]}"


def spellings(value: str) -> set[bytes]:
    """The value as it is, and as it is written inside JSON, inside JSON within JSON, and in a URL."""
    value = value.encode(errors="replace").decode()
    if value.isascii() and value.replace("-", "").replace("_", "").replace(".", "").isalnum():
        return {value.encode()}
    from urllib.parse import quote, quote_plus

    escaped = json.dumps(value)[1:-1]
    texts = {value, escaped, escaped.replace("/", "\\/"), json.dumps(value, ensure_ascii=False)[1:-1]}
    texts |= {json.dumps(text, ensure_ascii=False)[1:-1] for text in texts}
    texts.add(re.sub("[<>&]", lambda char: f"\\u{ord(char[0]):04x}", escaped))  # as Go writes JSON
    for encoded in (quote(value), quote(value, safe=""), quote_plus(value)):
        texts |= {encoded, re.sub("%..", lambda code: code[0].lower(), encoded)}
    return {text.encode() for text in texts}


def replace_spans(data: bytes, spans: Iterable[Span], replacement: Callable[[bytes], bytes]) -> bytes:
    """`spans` are in order. One that overlaps an earlier one is swallowed by it, so that it leaves no remnant."""
    pieces, done = [], 0
    for start, end in spans:
        if start >= done:
            pieces += [data[done:start], replacement(data[start:end])]
        done = max(done, end)
    return b"".join([*pieces, data[done:]]) if pieces else data


class Known:
    """A value keeps the placeholder that it was first given."""

    def __init__(self) -> None:
        self.placeholders: dict[str, str] = {}
        self._by_spelling: dict[bytes, bytes] = {}
        self._values: dict[bytes, bytes] = {}
        self._search, self._own_placeholders = Search(), Search()
        self._searched: list[bytes] = []
        self._longest = 0, 0

    @property
    def spellings(self) -> int:
        """How many spellings `find` looks for. It only grows."""
        return len(self._searched)

    @property
    def longest(self) -> int:
        """The length of the longest spelling."""
        counted, longest = self._longest
        if new := self._searched[counted:]:
            longest = max(longest, *map(len, new))
            self._longest = counted + len(new), longest
        return longest

    def add(self, value: str, placeholder: str, written: bytes = b"") -> None:
        """`written` is one more spelling of the value: the one in which it was found."""
        placeholder = self.placeholders.get(value, placeholder)
        replacement = placeholder.encode()
        for spelling in spellings(value) | ({written} if written else set()):
            if spelling not in self._by_spelling:
                self._by_spelling[spelling] = replacement
            elif value in self.placeholders:
                continue
            self._search.add(spelling)
            self._searched.append(spelling)
        if placeholder != PLACEHOLDER and replacement not in self._values and value.isprintable():
            self._values[replacement] = written or value.encode(errors="replace")
            self._own_placeholders.add(replacement)
        self.placeholders[value] = placeholder  # last, so that a thread that finds it known also finds it replaced

    def find(self, data: bytes) -> list[Span]:
        return self._search.find(data)

    def replace(self, data: bytes) -> bytes:
        """The same object, if it holds no known value."""
        spans = self._search.find(data)
        return replace_spans(data, spans, self._by_spelling.__getitem__) if spans else data

    @property
    def can_restore(self) -> bool:
        return bool(self._values)

    def restore(self, data: bytes) -> bytes:
        """Puts back each known value that has a placeholder of its own. The same object, if there is none."""
        return replace_spans(data, self._own_placeholders.find(data), self._values.__getitem__)
