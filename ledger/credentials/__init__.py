"""Keeps credentials off the disk: learns them where they appear, and replaces them in whatever is stored."""

from __future__ import annotations

import binascii
import functools
import json
import os
import re
import threading
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple
from urllib.parse import quote, quote_plus, unquote

import msgspec

from ledger.credentials.shapes import (
    PLACEHOLDER,
    distinctive,
    hide_keys,
    identifier_name,
    known_key,
    random_token,
    sdk_setting,
    secret_file,
    secret_name,
    unlike_prose,
)

__all__ = ["PLACEHOLDER", "Secrets", "sdk_setting", "secret_file", "secret_name"]

_REQUEST_HEADERS = frozenset(
    {"content-type", "content-encoding", "anthropic-version", "anthropic-beta", "openai-beta", "x-amz-target"}
)
_RESPONSE_HEADERS = (
    r"content-(?!security).*|transfer-encoding|location|link|date|etag|last-modified|accept-ranges|cache-control"
    r"|expires|age|vary|allow|www-authenticate|retry-after.*|x-should-retry|.*rate-?limit.*|.*(?:request|generation)-?id"
    r"|.*processing-(?:ms|time)|server-timing|x-amzn-(?:errortype|bedrock-.*)|openai-(?:model|version)"
    r"|x-litellm-response-cost|x-repo-commit|x-linked-(?:etag|size)|x-error-(?:code|message)|x-total-count"
    r"|x-goog-upload-(?:url|status)"
)
_KEY_PARAMETERS = frozenset({"key", "auth", "pwd", "appid", "awsaccesskeyid"})
_SIGNATURES = frozenset({"sig", "signature", "x-amz-signature", "x-goog-signature"})
_USERINFO = r"(?<=://)([^/?#\s:]*)(?::([^/?#\s]*))?@"
_PARAMETER = r"""(?<=[?&])([^=&#?\s]+)=([^&#\s"]+)"""
_PLACEHOLDER_BYTES = PLACEHOLDER.encode()

_FLEETING_KEPT = 32  # cookies and a URL's tokens can be new on every request, and each slows every scrub
_REMEMBERED = 4096


class _Needles(NamedTuple):
    """Every spelling of every learned value, longest first, so that one inside another leaves no remnant."""

    text: tuple[str, ...] = ()
    data: tuple[bytes, ...] = ()
    in_json: tuple[bytes, ...] = ()


class Secrets:
    """The credentials that one process has seen. Thread-safe: scrubbing reads a snapshot and takes no lock.

    A value under 8 characters, or made of one or two plain words, is hidden where it serves as a credential
    and left alone in other text, which replacing it would corrupt. The exception is one of 12 characters or more
    that a request carries as its credential, unless it is a well-known dummy.
    """

    def __init__(self, environ: Mapping[str, str]) -> None:
        self._locks: dict[int, threading.RLock] = {}
        self._lasting: dict[str, _Needles] = {}
        self._fleeting: dict[str, _Needles] = {}
        self._needles = _Needles()
        self._names: dict[str, str] = {}
        self._headers_read: set[str] = set()
        self._urls: dict[str, str] = {}
        for name, value in sorted(environ.items()):
            self.variable(name, value)

    def variable(self, name: str, value: str) -> str:
        """Learns the variable's secret, if it has one, and returns what may be stored of its value."""
        bare = value.strip()
        if not bare:
            return value
        if secret_name(name):
            self._names[bare] = name
        elif distinctive(bare):
            self._names.setdefault(bare, name)
        if secret_name(name) or known_key(bare) or (random_token(bare) and not identifier_name(name)):
            self._learn(bare)
            for part in re.split(r"""[\s,;"']+""", bare):  # a list of keys, or one behind "Bearer"
                if part != bare and (random_token(part) or part.startswith("sk-")):
                    self._learn(part)
            return PLACEHOLDER
        if "://" in value:
            if "WEBHOOK" in name.upper() and random_token(last := bare.rpartition("/")[2]):
                self._learn(last)
            value = self._clean_url(value)
        return self.scrub_text(self._hide_keys(value))

    def request(self, url: str, headers: Iterable[tuple[str, str]]) -> tuple[str, dict[str, str], dict[str, str]]:
        """Learns a request's credentials. Returns the URL and headers to store, and the credential headers.

        Names come back lower-cased. A proxy's credential isn't the origin's: it is learned, not returned.
        """
        stored, credentials = {}, {}
        for name, value in headers:
            role = _request_role(name)
            if role is None:
                continue
            lower = name.lower()
            if role == "stored":
                stored[lower] = value
                continue
            if value not in self._headers_read:
                self._read_header(lower, value)
            if role == "credential":
                credentials[lower] = value
        if "?" in url or "@" in url:
            if (clean := self._urls.get(url)) is None:
                clean = self._clean_url(url, fleeting=True)
                if len(self._urls) >= _REMEMBERED:
                    self._urls.clear()
                self._urls[url] = clean
            url = clean
        return self.scrub_text(url), stored, credentials

    def response_headers(self, headers: Iterable[tuple[str, str]]) -> list[tuple[str, str]]:
        """The headers that may be stored, in their order and case."""
        return [
            (name, self.scrub_text(self._clean_links(value) if "?" in value or "@" in value else value))
            for name, value in headers
            if _response_header_kept(name)
        ]

    def scrub(self, data: bytes) -> bytes:
        """The data with each learned value replaced; the same object if it holds none."""
        for needle in self._needles.data:
            if data.find(needle) >= 0:
                data = data.replace(needle, _PLACEHOLDER_BYTES)
        return data

    def scrub_text(self, text: str) -> str:
        for needle in self._needles.text:
            if needle in text:
                text = text.replace(needle, PLACEHOLDER)
        return text

    def scrub_tree(self, tree: Any) -> Any:
        """A JSON tree with its strings and keys scrubbed; the same object if it holds no learned value."""
        needles = self._needles.in_json
        if not needles:
            return tree
        try:
            data = msgspec.json.encode(tree)
        except (TypeError, UnicodeEncodeError):
            return self._scrub_strings(tree)
        for needle in needles:
            if data.find(needle) >= 0:
                return self._scrub_strings(tree)
        return tree

    def scrub_file(self, data: bytes) -> bytes:
        """A source or input as it may be stored: without learned values, and without what is surely a key."""
        data = self.scrub(data)
        text = data.decode("latin-1")  # one character a byte, so every other byte stays as it is
        hidden = hide_keys(text)
        return data if hidden == text else hidden.encode("latin-1")

    def command(self, argv: Sequence[str]) -> list[str]:
        """Learns the credentials on a command line, and returns the line as it may be stored."""
        stored = []
        for previous, argument in zip(["", *argv], argv, strict=False):
            name, equals, value = argument.partition("=")
            if re.fullmatch(r"--?[\w.-]+", previous) and self._flag_value(previous, argument):
                stored.append(PLACEHOLDER)
            elif equals and re.fullmatch(r"[\w.+-]+", name) and self._flag_value(name, value):
                stored.append(f"{name}={PLACEHOLDER}")
            else:
                stored.append(self._hide_keys(self._clean_url(argument) if "://" in argument else argument))
        return [self.scrub_text(argument) for argument in stored]

    def name_of(self, credential_headers: Mapping[str, str]) -> str | None:
        """The environment variable whose value these headers carry, whole or after a scheme like Bearer."""
        for value in credential_headers.values():
            for candidate in (value, value.strip().partition(" ")[2]):
                if name := self._names.get(candidate.strip()):
                    return name
        return None

    def _flag_value(self, flag: str, value: str) -> bool:
        if not value or value.startswith("--"):
            return False
        secret = secret_name(flag) or (flag.lower().endswith("key") and random_token(value))
        if secret:
            self._learn(value)
        return secret

    def _hide_keys(self, text: str) -> str:
        if known_key(text):
            self._learn(text)
        return hide_keys(text) if len(text) >= 20 else text

    def _scrub_strings(self, tree: Any) -> Any:
        if isinstance(tree, str):
            return self.scrub_text(tree)
        if isinstance(tree, dict):
            return dict(zip(map(self._scrub_strings, tree), map(self._scrub_strings, tree.values()), strict=True))
        if isinstance(tree, list | tuple):
            return list(map(self._scrub_strings, tree))
        return tree

    def _read_header(self, name: str, value: str) -> None:
        scheme, _, rest = value.strip().partition(" ")
        if name == "cookie":
            for cookie in value.split(";"):
                content = cookie.partition("=")[2].strip(' "')
                named = re.search("(?i)sess|sid|auth|token", cookie.partition("=")[0])
                if named or len(content) >= 32 or random_token(content):
                    self._learn(content, fleeting=True)
        elif scheme.startswith("AWS4-"):
            for key_id in re.findall(r"Credential=([^/]+)", rest):
                self._learn(key_id)
            self._learn(rest.rpartition("Signature=")[2], fleeting=True)
        else:
            token = rest.strip() if rest and scheme.isalpha() else value.strip()
            self._learn(token, sent=True)
            if scheme.lower() == "basic":
                self._read_basic(token)
        if len(self._headers_read) >= _REMEMBERED:
            self._headers_read.clear()
        self._headers_read.add(value)

    def _read_basic(self, token: str) -> None:
        try:
            user, _, password = binascii.a2b_base64(token).decode(errors="replace").partition(":")
        except ValueError:
            return
        self._learn(password or user, sent=True)

    def _clean_links(self, value: str) -> str:
        """A Location, or each <URL> in a Link."""
        return re.sub(r"[^<>]+", lambda part: self._clean_url(part[0], fleeting=True), value)

    def _clean_url(self, url: str, *, fleeting: bool = False) -> str:
        url = re.sub(_USERINFO, self._clean_userinfo, url)
        return re.sub(_PARAMETER, lambda match: self._clean_parameter(match, fleeting), url)

    def _clean_userinfo(self, match: re.Match[str]) -> str:
        user, password = match.groups()
        # With no password, an HTTP user name is a token. Elsewhere it is a name, as in ssh://git@host.
        over_http = match.string.endswith(("http://", "https://"), 0, match.start())
        if user and (random_token(user) or (over_http and not password)):
            self._learn(unquote(user))
            user = PLACEHOLDER
        if not password:
            return f"{user}{'' if password is None else ':'}@"
        self._learn(unquote(password), sent=True)
        self._learn(password, sent=True)
        return f"{user}:{PLACEHOLDER}@"

    def _clean_parameter(self, match: re.Match[str], fleeting: bool) -> str:
        name, value = match.groups()
        lower = name.lower()
        signed = lower.startswith(("x-amz-", "x-goog-"))  # its date changes with its signature
        if lower in _SIGNATURES or lower in _KEY_PARAMETERS or secret_name(name):
            for spelling in {value, unquote(value)}:
                self._learn(spelling, fleeting=fleeting and not lower.endswith("key"), sent=True)
        elif not signed:
            return match[0]
        return f"{name}={PLACEHOLDER}"

    def _learn(self, value: str, *, fleeting: bool = False, sent: bool = False) -> None:
        if value in self._lasting or (fleeting and value in self._fleeting):
            return
        if not (distinctive(value) if sent else unlike_prose(value)):
            return
        # A lock for each process: a fork may have copied the parent's while another thread held it.
        with self._locks.setdefault(os.getpid(), threading.RLock()):
            spellings = _spellings(value)
            lasting, passing = self._lasting, self._fleeting
            if not fleeting:
                lasting = {**lasting, value: spellings}
            else:
                passing = {**passing, value: spellings}
            forgot = len(passing) > _FLEETING_KEPT
            if forgot:
                del passing[next(iter(passing))]
            known = [*lasting.values(), *passing.values()]
            columns: Any = (
                tuple(sorted({needle for needles in column for needle in needles}, key=_longest_first))
                for column in zip(*known, strict=True)
            )
            # The needles go first: a thread that finds a value known must also find it scrubbed.
            self._needles = _Needles(*columns)
            self._lasting, self._fleeting = lasting, passing
            if forgot:  # so that one still in use is learned again
                self._headers_read.clear()
                self._urls.clear()


def _longest_first(needle: Any) -> tuple[int, Any]:
    return -len(needle), needle


def _spellings(value: str) -> _Needles:
    value = value.encode(errors="replace").decode()
    escaped = json.dumps(value)[1:-1]
    texts = {value, escaped, escaped.replace("/", "\\/"), json.dumps(value, ensure_ascii=False)[1:-1]}
    texts.add(re.sub("[<>&]", lambda char: f"\\u{ord(char[0]):04x}", escaped))  # as Go writes JSON
    for encoded in (quote(value), quote(value, safe=""), quote_plus(value)):
        texts |= {encoded, re.sub("%..", lambda code: code[0].lower(), encoded)}
    return _Needles(
        tuple(texts),
        tuple(text.encode() for text in texts),
        tuple(msgspec.json.encode(text)[1:-1] for text in texts),
    )


@functools.lru_cache(maxsize=1024)
def _request_role(name: str) -> str | None:
    lower = name.lower()
    if lower in _REQUEST_HEADERS:
        return "stored"
    if lower == "proxy-authorization":
        return "proxy"
    return "credential" if secret_name(lower) else None


@functools.lru_cache(maxsize=1024)
def _response_header_kept(name: str) -> bool:
    return re.fullmatch(_RESPONSE_HEADERS, name.lower()) is not None
