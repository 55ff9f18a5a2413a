"""Recognising a credential that is written in a text: by its own shape, or by the name that it is given.

The text may be code, settings, JSON, XML or a URL, also when quoted inside JSON as in a notebook. So nothing is
parsed. Each long run of a token's characters is judged by itself and by what stands before it.
"""

import re
from collections.abc import Iterator

from ledger.credentials.known import PLACEHOLDER_BYTES
from ledger.credentials.names import any_key_name, idempotency_name, key_name, secret_name, service_name, words_of
from ledger.credentials.shapes import KEY_PREFIXES, could_be_key, is_an_id, is_uuid, known_key, real_credential

Found = tuple[str, bytes]
"""A credential, and the bytes with which the text spells it."""

_DIGITS = b"0123456789"
_NAME = _DIGITS + b"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_-"
_IN_TOKEN = bytes(ord("t" if byte in _NAME + b"+/.~%" else " ") for byte in range(256))
_LONG_RUN = b"t" * 20
_MAX_TOKEN_BYTES = 8192
"""A longer run is an image or the like."""
_PREFIXES = tuple(prefix.encode() for prefix in KEY_PREFIXES)
_BETWEEN = b"\"'`\\ \t=:,<>|()[]-"
_FILLERS = (b"str", b"or", b"default", b"type", b"SecretStr")
_SIGNATURES = ("sig", "signature", "x-amz-signature", "x-goog-signature")

_has_cue = re.compile(rb"key|token|secret|pa[st]|pw|auth|bearer|sig|cred|cookie").search

_PRIVATE_KEY = (
    rb"-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----(?:[A-Za-z0-9+/=\s]|\\+[nr/]){60,20000}+"
    rb"-----END [A-Z ]{0,20}PRIVATE KEY-----"
)
_AFTER_A_NAME = (
    rb"""(?:key|token|secret|passw(?:or)?d|bearer)(?:["'`\\ \t=:,<>|()\[\]-]|str|or |default|type|bearer ){1,32}+"""
    rb"([\w+/.~!@#*-]{12,200}+)"
)
_IN_A_URL = rb"://(?:[\w.%-]{0,64}:([\w+.!~*%-]{8,200})|([\w.%-]{12,200})(?::[\w-]{0,20})?)@"


def find(data: bytes, *, thorough: bool = False, bare_tokens: bool = True) -> Iterator[Found]:
    """Finds credentials of 20 characters or more, quickly enough for every request.

    A `thorough` search also finds shorter ones. Without `bare_tokens`, a value called "token" or "changeToken" is
    taken for an id, as it often is in a reply.
    """
    classes = data.translate(_IN_TOKEN)
    start = classes.find(_LONG_RUN)
    if start >= 0 and data.find(b"PRIVATE KEY-----") >= 0:
        for block in re.findall(_PRIVATE_KEY, data):
            yield re.sub(r"\\+n", "\n", block.decode()), block
    found_until = -1
    while start >= 0:
        end = classes.find(b" ", start)
        end = len(data) if end < 0 else end
        if end - start <= _MAX_TOKEN_BYTES:
            found = _long_run(data, start, end, bare_tokens)
            if found is None and 0 < start - found_until < 40 and found_until >= 0:
                found = _next_in_a_list(data[found_until:start], data[start:end], data[end : end + 3])
            if found is not None:
                found_until = end
                yield found
        start = classes.find(_LONG_RUN, end)
    if thorough:
        yield from _short_values(data, bare_tokens)


def _long_run(data: bytes, start: int, end: int, bare_tokens: bool) -> Found | None:
    if data[start - 1 : start] == b"\\":  # the letter of an escape such as \n
        start += 1
    run = data[start:end].rstrip(b".")
    if run.startswith(_PREFIXES) and known_key(run.decode()):
        return run.decode(), run
    if (run.islower() or run.isupper()) and len(run.translate(None, _DIGITS)) == len(run):
        return None  # an identifier or a path, which is the usual case
    if _has_cue(data[max(0, start - 64) : start].lower()) is None:
        return None
    return _named(data, start, start + len(run), bare_tokens)


def _next_in_a_list(between: bytes, run: bytes, after: bytes) -> Found | None:
    """A value that follows a credential with no name of its own, as in API_KEYS = ["…", "…"]."""
    listed = re.fullmatch(rb"""["']?,\s*["']?|["']?\s+- ["']?""", between) and b":" not in after
    return (run.decode(), run) if listed and between != b"," and could_be_key(run.decode()) else None


def _short_values(data: bytes, bare_tokens: bool) -> Iterator[Found]:
    lower = data.lower()
    if any(word in lower for word in (b"key", b"token", b"secret", b"passw", b"bearer")):
        for match in re.finditer(_AFTER_A_NAME, lower):
            if found := _named(data, match.start(1), match.start(1) + len(match[1].rstrip(b".")), bare_tokens):
                yield found
    if b"@" in data and b"://" in data:
        for password, user in re.findall(_IN_A_URL, data):
            value = _unquoted(password or user)
            if could_be_key(value) or (password and real_credential(value) and not _refers(value)):
                yield value, password or user


def _named(data: bytes, start: int, end: int, bare_tokens: bool) -> Found | None:
    """The value at this place, if the name before it says that it is a credential."""
    if data[start - 1 : start + 1] == b":-":  # a shell's ${NAME:-default}
        start += 1
    name, between = _name_before(data[max(0, start - 120) : start])
    lower = name.lower()
    signature = between == b"=" and lower.removeprefix("u0026") in _SIGNATURES
    some_key = between.strip()[:1] in (b"=", b":") and any_key_name(name)  # in code or YAML, where no quote follows
    if not (signature or lower == "key" or some_key or secret_name(name)) or idempotency_name(name):
        return None
    after = data[end : end + 3]
    written = data[start : end + len(after) - len(after.lstrip(b"="))]
    an_id = lower.endswith("token") and not key_name(name) and (not bare_tokens or is_uuid(written.decode()))
    if PLACEHOLDER_BYTES in written or after[:1] in (b"(", b"[") or an_id:
        return None
    if lower == "x-amz-credential":  # the key's id, then the date and the region
        written = re.split(b"%2F|/", written)[0]
    value = _unquoted(written) if between == b"=" else written.decode()
    assigned = name == "KEY" or between.startswith(b" = ")
    if lower == "key" and not assigned and not _among_a_services_settings(data, start, end):
        return None
    if some_key and not secret_name(name) and is_an_id(value):
        return None
    if could_be_key(value):
        return value, written
    # Words can be a key too, but only where they are plainly written out as one.
    quoted = between.endswith((b'"', b"'")) or (lower == "bearer" and after[:1] in (b'"', b"'", b"\\"))
    listed = b"," in between and not re.search(
        rb"(?:env|get|default|argument)\([^()]*\Z", data[max(0, start - 120) : start]
    )
    sure = key_name(name) or (lower.endswith("password") and not re.fullmatch("[A-Za-z_ -]+", value))
    a_field = b"[" in between or {*words_of(value)} <= {*words_of(name), "aws", "id"}  # as in reply["access_token"]
    if sure and quoted and not (listed or a_field) and real_credential(value) and not _refers(value):
        return value, written
    return None


def _name_before(text: bytes) -> tuple[str, bytes]:
    """The last name in the text, and the punctuation that follows it."""
    rest = text
    while True:
        head = rest.rstrip(_BETWEEN)
        if head.endswith(b"\n") and (above := head.rstrip()).endswith((b"[", b"(", b"s:")):  # a list, or a long line
            head = above.rstrip(_BETWEEN)
        rest = head.rstrip(_NAME)
        name = head[len(rest) :]
        if name not in _FILLERS:
            escaped = rest.endswith(b"\\") and name[:1] in (b"n", b"t", b"r")
            return name[escaped:].lstrip(b"-").decode(), text[len(head) :]


def _among_a_services_settings(data: bytes, start: int, end: int) -> bool:
    """A value called "key" is a credential under `azure:` or beside an `endpoint`. Elsewhere it is an id."""
    around = data[max(0, start - 200) : start] + b" " + data[end : end + 200]
    names = re.findall(rb"""(?<![\w/-])([A-Za-z_]+)(?:\\?["'])?(?: ?[:=]|\]\s|\.key)""", around.replace(b"\\n", b" "))
    return any(service_name(name.decode()) for name in names)


def _refers(value: str) -> bool:
    """Whether it names a variable or a file, which holds the credential."""
    return re.fullmatch(r"[A-Z]+(?:_[A-Z]+)+|[/.~].*|.*\.[a-z]{2,5}|.*%s.*", value) is not None


def _unquoted(written: bytes) -> str:
    if b"%" not in written:
        return written.decode()
    from urllib.parse import unquote

    return unquote(written.decode())
