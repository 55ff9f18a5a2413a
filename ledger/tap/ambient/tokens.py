"""Random tokens, as from `secrets.token_hex`.

Entropy may protect something, so a draw is only held in memory. It is recorded once it shows whole, in a common
spelling, in something that is stored anyway: a message to the runner, or a file in the project.
Only those are fed back. A draw for a ULID or the like protects nothing, and is recorded as a uuid is.
"""

import os
import random
import re
import sys
from binascii import b2a_base64
from collections.abc import Callable, Iterator
from contextlib import suppress
from stat import S_ISREG
from types import FrameType
from typing import Any

from ledger.credentials import secret_file
from ledger.tap import causes
from ledger.tap.ambient import readers, tape
from ledger.tap.frames import STUDY
from ledger.tap.hooks import when_audited
from ledger.tap.position import MUTED, ROOT, Position, at, here
from ledger.tap.recorder import Recorder
from ledger.tap.wrappers import replace, wraps

MAX_HELD = 100_000
"""Spellings in one process. Later draws aren't recorded."""
MAX_FILE_BYTES = 16 << 20
"""A larger file isn't stored, so what it holds doesn't count as shown."""
SIZES = range(2, 257)
_FEW = 48
"""Up to this many spellings are each searched for. Beyond it, one pass over the data finds them all."""
_PREFIX = 3
MIN_CHOICES = 6
"""A shorter text of chosen characters shows by chance."""
_URL_SAFE = bytes.maketrans(b"+/", b"-_")


def _spellings(drawn: bytes, made_by: str) -> set[bytes]:
    hexadecimal, base64 = drawn.hex().encode(), b2a_base64(drawn).rstrip(b"=\n")
    if made_by == "token_hex":
        return {hexadecimal}
    if made_by == "token_urlsafe":
        return {base64.translate(_URL_SAFE)}
    if len(drawn) < 4:  # so short a text shows by chance
        return set()
    return {hexadecimal, hexadecimal.upper(), base64, base64.translate(_URL_SAFE), *_as_uuid(drawn)}


def _as_uuid(drawn: bytes) -> Iterator[bytes]:
    """How the bytes look in `uuid.UUID(bytes=drawn)`, with and without `version=4`."""
    if len(drawn) == 16:
        version_4 = bytes([*drawn[:6], drawn[6] & 15 | 64, drawn[7], drawn[8] & 63 | 128, *drawn[9:]])
        yield version_4.hex().encode()
        for text in (drawn.hex(), version_4.hex()):
            yield "-".join((text[:8], text[8:12], text[12:16], text[16:20], text[20:])).encode()


def _made_by(frame: FrameType | None) -> str:
    """The outermost function of `secrets` or `random` that the draw went through."""
    name = ""
    while frame is not None and frame.f_globals.get("__name__") in ("secrets", "random"):
        name, frame = frame.f_code.co_name, frame.f_back
    return name


def _is_alphabet(among: Any) -> bool:
    if type(among) in (list, tuple) and len(among) < SIZES.stop:
        return all(type(each) is str and len(each) == 1 for each in among)
    return type(among) is str


def _next_name(position: Position, reader: readers.Reader) -> str:
    return f"{position.task.id} {position.lane} {reader.site} {position.count(f'token {reader.site}')}"


class _Tokens:
    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder
        self._tape = Position(ROOT)  # a token may show only after the task that drew it has ended
        self._recorded: dict[str, str] | None = None
        self._held: dict[bytes, tuple[str, str]] = {}
        self._lengths: dict[bytes, set[int]] = {}
        """The lengths of the held spellings, by their first characters."""
        self._written: dict[str, int] = {}
        """The files that this process wrote, and when each had last changed as it was searched."""

    def draw(self, original: Callable[[int], bytes], size: int, /) -> bytes:
        drawn, frame = original(size), sys._getframe(1)
        if (position := here()).quiet or (reader := readers.find(frame)) is None or reader.signs:
            return drawn
        if reader.makes_ids and size in SIZES:
            recorded = bytes.fromhex(tape.read("id", drawn.hex, reader.site))
            return recorded if len(recorded) == size else drawn
        name, config = _next_name(position, reader), self._recorder.config
        if config.history and len(shown := self._recorded_draws().get(name, "")) == 2 * size:
            return bytes.fromhex(shown)
        if config.replay:
            if reader.owner == STUDY:
                causes.suspect(self._recorder, causes.ENTROPY)
            else:
                causes.suspect_library(self._recorder, causes.ENTROPY_IN_LIBRARY, frame)
        elif size in SIZES:
            for spelling in _spellings(drawn, _made_by(frame)):
                self._hold(spelling, name, drawn)
        return drawn

    def choose(self, choice: Callable[[], Any], among: Any, frame: FrameType) -> Any:
        """The characters that one comprehension or function call picks with `secrets.choice` are one token."""
        position, reader = here(), readers.find(frame)
        if not _is_alphabet(among) or position.quiet or reader is None or reader.signs:
            return choice()
        asker, name, text = position.tapes.get("choices") or (None, "", "")
        if asker is not frame:
            name, text = _next_name(position, reader), ""
        recorded = bytes.fromhex(self._recorded_draws().get(name, "")).decode() if self._recorder.config.history else ""
        if len(text) < len(recorded) and recorded[len(text)] in among:
            chosen = recorded[len(text)]
        else:
            with at(MUTED):  # how many bytes a choice draws varies, and must shift no other draw's name
                chosen = choice()
            self._held.pop(text.encode(errors="replace"), None)
            if MIN_CHOICES <= len(token := text + chosen) < SIZES.stop and token.isascii():
                self._hold(token.encode(), name, token.encode())
        position.tapes["choices"] = frame, name, (text + chosen)[: SIZES.stop]
        return chosen

    def _hold(self, spelling: bytes, name: str, drawn: bytes) -> None:
        if len(self._held) < MAX_HELD:
            self._lengths.setdefault(spelling[:_PREFIX], set()).add(len(spelling))
            self._held[spelling] = name, drawn.hex()
            self._recorder.on_stored = self.look_in

    def _recorded_draws(self) -> dict[str, str]:
        if self._recorded is None:
            self._recorded = dict(tape.history(self._recorder, ROOT)[0].get("", {}).get("tokens", ()))
        return self._recorded

    def look_in(self, data: bytes) -> None:
        """`data` is about to be stored, and has had its credentials removed."""
        if len(self._held) <= _FEW:
            shown = [spelling for spelling in list(self._held) if spelling in data]
        else:
            shown = list(self._search(data))
        for spelling in shown:
            if (draw := self._held.pop(spelling, None)) is not None:
                self._recorder.link.batch((self._tape, "tokens", draw))

    def _search(self, data: bytes) -> Iterator[bytes]:
        for word in set(re.findall(rb"[\w+/-]{%d,}" % _PREFIX, data)):
            for start in range(len(word) - _PREFIX + 1):
                for length in tuple(self._lengths.get(word[start : start + _PREFIX], ())):
                    if word[start : start + length] in self._held:
                        yield word[start : start + length]

    def note_file(self, path: Any) -> None:
        if not isinstance(path, int) and not here().quiet:
            with suppress(OSError, TypeError):
                self._written[os.path.abspath(os.fsdecode(path))] = 0

    def note_open(self, path: Any, mode: Any, flags: int) -> None:
        if flags & (os.O_WRONLY | os.O_RDWR):
            self.note_file(path)

    def look_in_files(self) -> None:
        for path, searched_ns in list(self._written.items()) if self._held else ():
            with at(MUTED), suppress(OSError):
                if (name := self._stored_name(path)) and (status := os.stat(path)).st_mtime_ns != searched_ns:
                    self._written[path] = status.st_mtime_ns
                    self.look_in(os.fsencode(name))
                    if S_ISREG(status.st_mode) and status.st_size <= MAX_FILE_BYTES:
                        with open(path, "rb") as file:
                            self.look_in(self._recorder.secrets.scrub_file(file.read()))

    def _stored_name(self, path: str) -> str | None:
        """The file's name in the project, if the ledger stores such a file."""
        from seals.paths import secret, skipped

        root = self._recorder.config.root.rstrip("/")
        name = path.removeprefix(f"{root}/")
        if name == path or secret(name) or secret_file(name):
            return None
        parts = name.split("/")
        return None if any(skipped("/".join([root, *parts[:n]]), parts[n]) for n in range(len(parts))) else name


def install(recorder: Recorder) -> None:
    tokens = _Tokens(recorder)
    random._urandom = replace(os, "urandom", tokens.draw)  # type: ignore[attr-defined]

    @wraps(choice := random.SystemRandom.choice)
    def choose(self: Any, seq: Any) -> Any:
        return tokens.choose(lambda: choice(self, seq), seq, sys._getframe(1))

    random.SystemRandom.choice = choose  # type: ignore[method-assign]
    if not recorder.config.replay:
        when_audited("open", tokens.note_open)
        when_audited("sqlite3.connect", tokens.note_file)
        when_audited("os.rename", lambda source, target, *_: tokens.note_file(target))
        recorder.buffers.append(tokens.look_in_files)
