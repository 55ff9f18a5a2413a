"""Environment variables that the study's own code reads, and those that steer an SDK.

A variable that came from outside the study is recorded once for the revision, and the runner starts a resume or a
replay with it set. One that the study set, for a child or from a `.env` file, is the process's own. It is recorded
on that process's tape, and used only if the study doesn't set it again, as when the `.env` file is missing.
"""

import os
import sys
from contextlib import suppress
from functools import lru_cache
from types import CodeType, FrameType
from typing import Any

from ledger.credentials import PLACEHOLDER, sdk_setting, secret_name
from ledger.credentials.shapes import distinctive
from ledger.state.records import Variable
from ledger.tap import recorder as recorders
from ledger.tap.ambient import tape
from ledger.tap.frames import STDLIB, STUDY, owner
from ledger.tap.position import MUTED, Position, at, here
from ledger.tap.recorder import Recorder
from ledger.text import storable
from ledger.wire.config import describes_machine, fingerprint

TAPE = "variable"
"""On a process's lane, one `[name, value]` for each of its own variables that it read."""
_LOOKUPS = frozenset({"get", "getenv", "__contains__", "setdefault", "pop"})
_is_setting, _is_secret = lru_cache(4096)(sdk_setting), lru_cache(4096)(secret_name)

_process = MUTED
_fed: dict[str, str | None] = {}
"""Recorded values that the study's own code gets, whatever the real environment holds."""
_noted: set[str] = set()
_unset_for_libraries: set[str] = set()
"""Noted while unset, for a library only. python-dotenv looks before it sets, so these may be noted again."""
_held: dict[str, str] = {}
"""Values that may yet turn out to be credentials. Each is sent once a request shows that it isn't, or at exit."""


def _reader(frame: FrameType | None) -> int:
    """Whose code asks for a variable. STDLIB if it is only passed over, as when the whole environment is copied."""
    while frame is not None and owner(frame) == STDLIB and frame.f_code.co_name in _LOOKUPS:
        frame = frame.f_back
    return STDLIB if frame is None else owner(frame)


def _from_outside(recorder: Recorder, name: str, value: str | None) -> bool:
    return fingerprint(value) == recorder.config.inherited.get(name)


def _send(recorder: Recorder, name: str, value: str | None) -> None:
    stored = None if value is None else storable(recorder.secrets.variable(name, value))
    if PLACEHOLDER in (stored or "") or _from_outside(recorder, name, value):
        recorder.note(Variable(name=storable(name), value=stored))
    elif stored is not None and not _process.quiet:
        tape.keep(recorder, _process, TAPE, [storable(name), stored])


def _note(recorder: Recorder, name: str, value: str | None) -> None:
    _noted.add(name)
    if recorder.config.replay:
        return
    if value and distinctive(value) and not _is_setting(name) and recorder.secrets.variable(name, value) == value:
        _held[name] = value
    else:
        _send(recorder, name, value)


def before_request(url: str, body: bytes, credential: str | None) -> None:
    """`credential` names the variable whose value the request carries as its key."""
    if (recorder := recorders.active) is None:
        return
    if credential is not None and credential not in _noted:
        _note(recorder, credential, PLACEHOLDER)
    for name, value in list(_held.items()) if _held else ():
        public = value in url or storable(value).encode() in body
        if (public or recorder.secrets.scrub_text(value) != value) and _held.pop(name, ""):
            _send(recorder, name, value)


def begin_process(position: Position) -> None:
    """Gives this process its recorded values, except for the variables that its parent set."""
    global _process
    _process, recorder = position, recorders.active
    if recorder is None or not recorder.config.history:
        return
    config = recorder.config
    with at(MUTED):
        for name, value in config.environment.items():
            if _from_outside(recorder, name, os.environ.get(name)):
                _noted.add(name)
                if describes_machine(name) and (config.replay or PLACEHOLDER not in (value or "")):
                    _fed[name] = value
                elif value is None:
                    _unset_for_libraries.add(name)
        if position.quiet or not config.own_variables:
            return
        for name, value in iter(lambda: tape.recorded(recorder, position, TAPE), tape.NOTHING):
            if _from_outside(recorder, name, os.environ.get(name)):
                _fed[name] = value
                if not describes_machine(name):
                    with suppress(ValueError):
                        os.environ[name] = value
                _noted.add(name)
                _unset_for_libraries.discard(name)


def forked(position: Position) -> None:
    """A forked child keeps what its parent has read, and records the rest on its own tape."""
    global _process
    _process = position
    _held.clear()


def install(recorder: Recorder) -> None:
    replay = recorder.config.replay
    base: Any = type(os.environ)

    copies: set[tuple[CodeType, int]] = set()
    """The instructions that copy the whole environment, as `{**os.environ}` does: it asks for the keys first."""

    class Environ(base):  # type: ignore[misc]
        def keys(self) -> Any:
            frame = sys._getframe(1)
            copies.add((frame.f_code, frame.f_lasti))
            return base.keys(self)

        def __getitem__(self, name: str) -> Any:
            if name in _noted and name not in _fed and name not in _unset_for_libraries:
                return base.__getitem__(self, name)
            frame = sys._getframe(1)
            reader = _reader(frame)
            if reader == STUDY and (
                str(name).startswith("SEALTRAIL_")
                or ((frame.f_code, frame.f_lasti) in copies and describes_machine(name))
            ):
                reader = STDLIB  # a child that is given this copy needs today's PATH
            value: str | None
            if reader == STUDY:
                _unset_for_libraries.discard(name)
            if reader == STUDY and name in _fed and (replay or not here().quiet):
                value = _fed[name]
            else:
                try:
                    value = base.__getitem__(self, name)
                except KeyError:
                    value = None
                if name not in _noted and not (position := here()).muted:
                    asked = reader != STDLIB
                    for_sdk = (_is_setting(name) and (asked or value)) or (asked and value and _is_secret(name))
                    if for_sdk or (reader == STUDY and not position.quiet):
                        _note(recorder, name, value)
                        if value is None and reader != STUDY:
                            _unset_for_libraries.add(name)
            if value is None:
                raise KeyError(name)
            return value

        def __setitem__(self, name: str, value: str) -> None:
            base.__setitem__(self, name, value)
            recorder.secrets.variable(name, value)
            if name in _unset_for_libraries:
                _unset_for_libraries.discard(name)
                _noted.discard(name)
            if _reader(sys._getframe(1)) == STUDY:
                _fed.pop(name, None)

        def __delitem__(self, name: str) -> None:
            _fed.pop(name, None)
            base.__delitem__(self, name)

    def send_held() -> None:
        while _held:
            _send(recorder, *_held.popitem())

    Environ.__name__ = Environ.__qualname__ = base.__name__
    os.environ.__class__ = Environ
    recorder.buffers.append(send_held)
