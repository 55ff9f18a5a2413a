"""Fresh ids and temporary names."""

import os
import posix
import re
import sys
from contextlib import suppress
from functools import partial
from types import FrameType
from typing import Any

from ledger.tap.ambient import readers, sources, tape
from ledger.tap.hooks import when_audited, when_imported
from ledger.tap.position import MUTED, at
from ledger.tap.recorder import Recorder
from ledger.tap.wrappers import wraps
from ledger.wire.config import FOLDER_VARIABLE

_UUID_MODULES = ("uuid", "uuid_utils", "uuid_utils.compat", "fastuuid")
_FRESH_UUIDS = ("uuid1", "uuid4", "uuid6", "uuid7")


def _read_uuid(make: Any, frame: FrameType, own: bool, /, *args: Any, **kwargs: Any) -> Any:
    with at(MUTED):  # making it first also checks the arguments
        made = make(*args, **kwargs)
    site = ""
    if not own:
        if (reader := readers.find(frame)) is None or reader.signs:
            return made
        site = reader.site
    text = tape.read(make.__name__, lambda: made.hex, site)
    return made if text == made.hex else type(made)(text)


def _patch_uuids(module: Any) -> None:
    makers = {name: vars(module)[name] for name in _FRESH_UUIDS if name in vars(module)}
    sources.serve(module, {name: partial(_read_uuid, make) for name, make in makers.items()})


def _patch_tempfile(recorder: Recorder, tempfile: Any) -> None:
    draw = tempfile._RandomNameSequence.__next__

    @wraps(draw)
    def next_name(self: Any) -> Any:
        with at(MUTED):
            name = draw(self)
        frame = sys._getframe(1)
        if frame.f_code.co_name == "_get_default_tempdir" or (reader := readers.find(frame)) is None:
            return name
        recorded = tape.read("temporary", lambda: name, reader.site)
        return recorded if re.fullmatch(r"\w+", recorded) else name

    tempfile._RandomNameSequence.__next__ = next_name
    if recorder.config.history:
        began_ns = posix.stat(f"{os.environ[FOLDER_VARIABLE]}/config").st_mtime_ns
        for event in ("tempfile.mkstemp", "tempfile.mkdtemp"):
            when_audited(event, partial(_make_room, began_ns))


def _make_room(began_ns: int, path: Any) -> None:
    """An earlier attempt may have left its file under the recorded name. That one is renamed, and kept."""
    with at(MUTED), suppress(OSError):
        left = os.lstat(path)
        if left.st_uid == os.getuid() and left.st_mtime_ns < began_ns:
            os.rename(path, f"{os.fsdecode(path)}.{posix.urandom(4).hex()}")


def install(recorder: Recorder) -> None:
    for name in _UUID_MODULES:
        when_imported(name, _patch_uuids)
    when_imported("tempfile", partial(_patch_tempfile, recorder))
