"""Environment variables that the study's own code reads, and those that steer an SDK."""

import os
import sys
from functools import lru_cache
from types import FrameType
from typing import Any

from ledger.credentials import PLACEHOLDER, sdk_setting, secret_name
from ledger.credentials.shapes import distinctive
from ledger.state.records import Variable
from ledger.tap import recorder as recorders
from ledger.tap.frames import STDLIB, STUDY, owner
from ledger.tap.position import here
from ledger.tap.recorder import Recorder
from ledger.text import storable

_LOOKUPS = frozenset({"get", "getenv", "__contains__", "setdefault", "pop"})
_is_setting, _is_secret = lru_cache(4096)(sdk_setting), lru_cache(4096)(secret_name)

_noted: set[str] = set()
_held: dict[str, str] = {}
"""Values that may yet turn out to be credentials. Each is sent once a request shows that it isn't, or at exit."""


def _reader(frame: FrameType | None) -> int:
    """STDLIB if the variable is only passed over, as when the whole environment is copied."""
    while frame is not None and owner(frame) == STDLIB and frame.f_code.co_name in _LOOKUPS:
        frame = frame.f_back
    return STDLIB if frame is None else owner(frame)


def _send(recorder: Recorder, name: str, value: str | None) -> None:
    stored = None if value is None else storable(recorder.secrets.variable(name, value))
    recorder.link.post(recorder.message(Variable(name=storable(name), value=stored), None))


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


def install(recorder: Recorder) -> None:
    replay = recorder.config.replay
    fed = {k: v for k, v in recorder.config.environment.items() if replay or PLACEHOLDER not in (v or "")}
    _noted.update(recorder.config.environment)
    base: Any = type(os.environ)

    class Environ(base):  # type: ignore[misc]
        def __getitem__(self, name: str) -> Any:
            if name in _noted and name not in fed:
                return base.__getitem__(self, name)
            reader = _reader(sys._getframe(1))
            value: str | None
            if reader == STUDY and name in fed and (replay or not here().quiet):
                value = fed[name]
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
            if value is None:
                raise KeyError(name)
            return value

        def __setitem__(self, name: str, value: str) -> None:
            base.__setitem__(self, name, value)
            recorder.secrets.variable(name, value)
            if _reader(sys._getframe(1)) == STUDY:
                fed.pop(name, None)

        def __delitem__(self, name: str) -> None:
            fed.pop(name, None)
            base.__delitem__(self, name)

    def send_held() -> None:
        while _held:
            _send(recorder, *_held.popitem())

    Environ.__name__ = Environ.__qualname__ = base.__name__
    os.environ.__class__ = Environ
    recorder.buffers.append(send_held)
