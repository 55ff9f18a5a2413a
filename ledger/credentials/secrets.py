"""Learning credentials wherever they first appear, and giving back what may be stored of each place."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import msgspec

from ledger.credentials import binary, http, prompts, repeats
from ledger.credentials.finding import find
from ledger.credentials.known import ANY_PLACEHOLDER, PLACEHOLDER, PLACEHOLDER_BYTES, Known, placeholder_for
from ledger.credentials.names import identifier_name, sdk_setting, secret_name
from ledger.credentials.shapes import could_be_key, distinctive, is_uuid, known_key, random_token, unlike_prose

MAX_SEARCHED_BYTES = 1 << 20
"""A reply, or a request that is no prompt, is searched for new credentials up to this size. Larger ones are data."""
_REMEMBERED = 4096


class Secrets:
    """The credentials that one process has seen. Threads may share it.

    A value under 8 characters, or made of one or two plain words, is hidden where it serves as a credential
    and left alone in other text, which replacing it would corrupt. The exception is one of 12 characters or more
    that a request carries as its credential, unless it is a well-known dummy.
    """

    def __init__(self, environ: Mapping[str, str], *, rules: int = 2) -> None:
        """Under rules 1, a revision's requests were stored with the one placeholder, and not searched."""
        self.known = Known()
        self.own = Known()
        """Those that have served as the study's credentials, and don't merely look like one."""
        self.on_learnt: Callable[[str, str], None] | None = None
        """Is told each new credential with its placeholder, and again with the shared one if it turns out to be own."""
        self._first_rules = rules < 2
        self._names: dict[str, str] = {}
        self._headers_read: set[str] = set()
        self._carried: set[bytes] = set()
        self._urls: dict[str, str] = {}
        self._repeats = repeats.Repeats(self.known)
        for name, value in sorted(environ.items(), key=lambda variable: (not secret_name(variable[0]), variable)):
            self.variable(name, value)

    # Learning.

    def learn(self, value: str, placeholder: str = PLACEHOLDER, written: bytes = b"") -> None:
        """From now on the value is replaced wherever it occurs."""
        if PLACEHOLDER in value:
            return
        new, placeholder = value not in self.known.placeholders, PLACEHOLDER if self._first_rules else placeholder
        if new or written:
            self.known.add(value, placeholder, written)
        if newly_own := placeholder == PLACEHOLDER and value not in self.own.placeholders:
            self.own.add(value, placeholder, written)
        if (new or newly_own) and self.on_learnt is not None:
            self.on_learnt(value, placeholder)

    def search(self, data: bytes, *, thorough: bool = False, bare_tokens: bool = True) -> None:
        """Learns the credentials that are written out in a text."""
        if not self._first_rules:
            for value, written in find(data, thorough=thorough, bare_tokens=bare_tokens):
                if value not in self.known.placeholders or written != value.encode(errors="replace"):
                    self.learn(value, placeholder_for(value), written)

    def key_file(self, data: bytes) -> None:
        """Learns what a key file holds, so that it is replaced wherever the study copies it."""
        is_pem = b"-----BEGIN " in data[:4096] and b"=" not in data[: data.find(b"-----BEGIN ")]
        for line in [] if is_pem else data.decode("utf-8-sig", "replace").splitlines():
            name, equals, value = line.strip().removeprefix("export ").partition("=")
            if equals and value.strip("=") and re.fullmatch(r"[\w.]+ *", name):
                self.variable(name.strip(), value.partition(" #")[0].strip(" \"'"))
            elif could_be_key(line.strip()):
                self.learn(line.strip())
        for value, written in find(data, thorough=True):
            self.learn(value, written=written)

    # What may be stored of each place.

    def variable(self, name: str, value: str) -> str:
        """Learns the variable's secret, if it has one, and returns what may be stored of its value."""
        bare = value.strip()
        if not bare:
            return value
        if secret_name(name):
            self._names[bare] = name
        elif distinctive(bare):
            self._names.setdefault(bare, name)
        if secret_name(name) or known_key(bare):
            for part in (bare, *re.split(r"""[\s,;"']+""", bare)):  # a list of keys, or one behind "Bearer"
                if unlike_prose(part) and (part == bare or random_token(part) or part.startswith("sk-")):
                    self.learn(part)
            return self.known.placeholders.get(bare, PLACEHOLDER)
        if random_token(bare) and not (identifier_name(name) or is_uuid(bare)):
            self.learn(bare, placeholder_for(bare))
        elif "://" in value:
            if "WEBHOOK" in name.upper() and random_token(last := bare.rpartition("/")[2]):
                self.learn(last)
            value = http.clean_url(value, self._from_url, configured=sdk_setting(name))
        return self.scrub_text(value)

    def command(self, argv: Sequence[str]) -> list[str]:
        """Learns the credentials on a command line, and returns the line as it may be stored."""
        stored = []
        for previous, argument in zip(["", *argv], argv, strict=False):
            name, equals, value = argument.partition("=")
            if re.fullmatch(r"--?[\w.-]+", previous) and (hidden := self._flag_value(previous, argument)):
                stored.append(hidden)
            elif equals and re.fullmatch(r"[\w.+-]+", name) and (hidden := self._flag_value(name, value)):
                stored.append(f"{name}={hidden}")
            else:
                if known_key(argument):
                    self.learn(argument)
                elif previous in ("-u", "--user") and distinctive(password := argument.partition(":")[2]):
                    self.learn(password)
                elif " " in argument or "=" in argument:  # a header, a shell's command or some JSON
                    self.search(argument.encode(errors="replace"), thorough=True)
                stored.append(http.clean_url(argument, self._from_url) if "://" in argument else argument)
        return [self.scrub_text(argument) for argument in stored]

    def _flag_value(self, flag: str, value: str) -> str | None:
        """The placeholder for a flag's value, if that is a credential."""
        if not value or value.startswith("--"):
            return None
        if secret_name(flag) or known_key(value):
            if unlike_prose(value):
                self.learn(value)
            return PLACEHOLDER
        if (flag in ("-k", "-K") or flag.lower().endswith("key")) and could_be_key(value):
            self.learn(value, placeholder_for(value))
            return self.known.placeholders[value]
        return None

    def request(self, url: str, headers: Iterable[tuple[str, str]]) -> tuple[str, dict[str, str], dict[str, str]]:
        """Learns a request's credentials. Returns the URL and headers to store, and the credential headers.

        Names come back in lower case. A proxy's credential isn't the origin's, so it is learnt but not returned.
        """
        stored, credentials = {}, {}
        for name, value in headers:
            role = http.request_header_role(name)
            if role is None:
                continue
            lower = name.lower()
            if role == "stored":
                stored[lower] = value
                continue
            if value not in self._headers_read:
                for part, sure in http.header_credentials(lower, value):
                    self.learn(part, PLACEHOLDER if sure else placeholder_for(part))
                    self._carried.add(part.encode(errors="replace"))
                if len(self._headers_read) >= _REMEMBERED:
                    self._headers_read.clear()
                self._headers_read.add(value)
            if role == "credential":
                credentials[lower] = value
        if "?" in url or "@" in url:
            if (clean := self._urls.get(url)) is None:
                if len(self._urls) >= _REMEMBERED:
                    self._urls.clear()
                clean = self._urls[url] = http.clean_url(url, self._from_url)
            url = clean
        return self._replace_in(url), stored, credentials

    def _from_url(self, value: str, odds: http.Odds) -> str:
        short_key = value not in self.known.placeholders and secret_name(self._names.get(value, ""))
        if odds == "sure" or short_key or self._first_rules:
            if distinctive(value):
                self.learn(value)
            return PLACEHOLDER
        if odds == "likely":
            self.learn(value, placeholder_for(value))
        return self.known.placeholders.get(value, value)

    def request_body(self, content_type: str, body: bytes) -> bytes:
        """Learns the credentials in the fields of a request that is no prompt. It has yet to go through `scrub`."""
        if self._first_rules or not 0 < len(body) <= MAX_SEARCHED_BYTES:
            return body
        if content_type.startswith("application/x-www-form-urlencoded") and body[:1] not in b"{[":
            body = http.clean_url(f"?{body.decode('latin-1')}", self._from_url)[1:].encode("latin-1")
        self.search(body, thorough=True)
        return body

    def in_prompt(self, body: bytes) -> list[bytes]:
        """The credentials in a request's prompt that share the one placeholder, as they are written there.

        One that a request has carried in a header is left out. It is a key, and may be rotated.
        """
        if self._first_rules or not self.known.find(body):
            return []
        prompt = prompts.prompt_of(body)
        found = dict.fromkeys(prompt[start:end] for start, end in self.known.find(prompt))
        return [each for each in found if self.known.replace(each) == PLACEHOLDER_BYTES and each not in self._carried]

    def response_headers(self, headers: Iterable[tuple[str, str]]) -> list[tuple[str, str]]:
        """The headers that may be stored, in their order and case."""
        return [
            (name, self._replace_in(self._clean_links(value) if "?" in value or "@" in value else value))
            for name, value in headers
            if http.response_header_kept(name)
        ]

    def _clean_links(self, value: str) -> str:
        """A Location, or each <URL> in a Link."""
        return re.sub(r"[^<>]+", lambda part: http.clean_url(part[0], self._from_url), value)

    def reply(self, content: bytes, *, by_model: bool) -> bytes:
        """A reply's decoded body as it may be stored; the same object if it holds no credential.

        A model can't know a credential that its prompt lacks, so a key that it makes up is left alone.
        """
        if by_model:
            if content.find(b"sig=") >= 0 or content.find(b"ignature=") >= 0:  # the link to an image that it made
                for link in re.findall(rb'"https?:[^"\s]+"', content):
                    self.search(link)
        elif len(content) <= MAX_SEARCHED_BYTES and content[:64].lstrip()[:9].lower() not in (b"<!doctype", b"<html>"):
            self.search(content, bare_tokens=False)
        return self._replace(content)

    def scrub(self, data: bytes) -> bytes:
        """The data without known credentials and those that it shows; the same object if it holds none."""
        may_repeat, spellings = len(data) in repeats.SIZES, self.known.spellings
        if may_repeat and self._repeats.is_clean(data):
            return data
        self.search(data)
        if binary.BYTES_VALUE in data:
            return self.known.replace(binary.edit_bytes_values(data, self._replace_in_parts))
        scrubbed = self._replace(data)
        if may_repeat and scrubbed is data and not data.startswith(binary.COMPRESSED):
            self._repeats.remember(data, spellings)
        return scrubbed

    def _replace(self, data: bytes) -> bytes:
        return self._replace_in_parts(data) if data.startswith(binary.COMPRESSED) else self.known.replace(data)

    def _replace_in_parts(self, data: bytes) -> bytes:
        """For bytes that may be compressed, or a pickle."""
        if len(data) <= MAX_SEARCHED_BYTES and data.startswith((*binary.COMPRESSED, b"\x80")):
            from ledger.credentials.repacking import repacked

            data = repacked(data, self.known.replace)
        return self.known.replace(data)

    def scrub_text(self, text: str) -> str:
        data = text.encode(errors="surrogatepass")
        return text if (scrubbed := self.scrub(data)) is data else scrubbed.decode(errors="surrogatepass")

    def _replace_in(self, text: str) -> str:
        data = text.encode(errors="surrogatepass")
        return text if (scrubbed := self.known.replace(data)) is data else scrubbed.decode(errors="surrogatepass")

    def scrub_tree(self, tree: Any) -> Any:
        """A JSON tree with its strings and keys scrubbed; the same object if it holds no credential."""
        try:
            data = msgspec.json.encode(tree)
        except (TypeError, UnicodeEncodeError):
            return self._scrub_strings(tree)
        return tree if self.scrub(data) is data else self._scrub_strings(tree)

    def _scrub_strings(self, tree: Any) -> Any:
        if isinstance(tree, str):
            return self.scrub_text(tree)
        if isinstance(tree, dict):
            return dict(zip(map(self._scrub_strings, tree), map(self._scrub_strings, tree.values()), strict=True))
        if isinstance(tree, list | tuple):
            return list(map(self._scrub_strings, tree))
        return tree

    def scrub_file(self, data: bytes) -> bytes:
        """A text file's content as it may be stored. Every byte that is no part of a credential is kept."""
        self.search(data, thorough=True)
        return self.known.replace(data)

    def any_in(self, data: bytes) -> bool:
        """Whether a file that may be a key file holds a credential, even one that is too weak to be replaced."""
        alone = Secrets({})
        alone.key_file(data)
        named = [*self._names.items(), *alone._names.items()]
        weak = (value for value, name in named if len(value) >= 4 and secret_name(name))
        if alone.known.placeholders or any(value.encode(errors="replace") in data for value in weak):
            return True
        return self.scrub_file(data) != data

    def scrub_like(self, data: bytes, stored: bytes) -> bytes:
        """`scrub_file`, for comparing with a copy that a run stored, which knew other credentials than we do.

        Where the two differ only in the placeholder that a credential was given, the stored one is taken.
        """
        if PLACEHOLDER_BYTES not in stored:
            return data
        theirs = re.findall(ANY_PLACEHOLDER, stored)
        wanted = set(theirs)
        for run in set(re.findall(rb"[\w+/.~-]{12,}=*", data)) if wanted != {PLACEHOLDER_BYTES} else ():
            if (placeholder := placeholder_for(run.decode())).encode() in wanted:
                self.learn(run.decode(), placeholder)
        in_turn = iter(theirs)

        def agreed(ours: re.Match[bytes]) -> bytes:
            other: bytes = next(in_turn, ours[0])
            return other if PLACEHOLDER_BYTES in (other, ours[0]) else ours[0]

        return re.sub(ANY_PLACEHOLDER, agreed, self.scrub_file(data))

    def name_of(self, credential_headers: Mapping[str, str]) -> str | None:
        """The environment variable whose value these headers carry, whole or after a scheme like Bearer."""
        for value in credential_headers.values():
            for candidate in (value, value.strip().partition(" ")[2]):
                if name := self._names.get(candidate.strip()):
                    return name
        return None
