"""Learning the credentials in a study's code and settings as it reads them, before it can print or send them."""

import os
from typing import Any

from ledger.credentials import secret_file
from ledger.credentials.secrets import MAX_SEARCHED_BYTES
from ledger.tap.frames import installed
from ledger.tap.hooks import when_audited
from ledger.tap.position import MUTED, at, here
from ledger.tap.recorder import Recorder
from ledger.text import storable
from ledger.watch import UNWATCHED_FLAG
from ledger.wire.config import fingerprint
from ledger.wire.messages import Learnt

_SETTINGS = (".json", ".yaml", ".yml", ".toml", ".ini", ".cfg", ".conf", ".properties", ".txt", ".ipynb")
_NOT_OURS = ("/proc/", "/sys/", "/dev/", "/usr/", "/etc/ssl/")


def share(recorder: Recorder) -> None:
    """Tells the runner of each credential that this process comes upon, since it stores files and printed text."""
    config = recorder.config
    if config.replay or config.worker is not None:
        return

    def tell(value: str, placeholder: str) -> None:
        recorder.link.post(Learnt(value=storable(value), placeholder=placeholder))

    inherited = set(config.inherited.values())
    for value, placeholder in recorder.secrets.known.placeholders.items():
        if fingerprint(value) not in inherited:
            tell(value, placeholder)
    recorder.secrets.on_learnt = tell


def install(recorder: Recorder) -> None:
    share(recorder)
    secrets, root = recorder.secrets, recorder.config.root
    seen: set[str] = set()
    # The watch hears of the study's own open, which follows ours.
    reading = os.O_RDONLY | (UNWATCHED_FLAG if recorder.config.watched else 0)

    def read(path: str, *, holds_keys: bool) -> None:
        seen.add(path)
        try:
            if not os.path.isfile(path) or os.path.getsize(path) > MAX_SEARCHED_BYTES:
                return
            with at(MUTED), open(os.open(path, reading), "rb", buffering=0) as file:
                data = file.read()
        except OSError:
            return
        if holds_keys:
            secrets.key_file(data)
        else:
            secrets.search(data, thorough=True)

    def opened(path: Any, mode: Any, flags: int) -> None:
        if isinstance(path, int) or flags & os.O_ACCMODE == os.O_WRONLY or flags & os.O_TRUNC:
            return
        path = os.fsdecode(path)
        if path.endswith((".pyc", ".py")) or path in seen or installed(path) or path.startswith(_NOT_OURS):
            return
        holds_keys = secret_file(path)
        if (holds_keys or path.endswith(_SETTINGS)) and not here().muted:
            read(path, holds_keys=holds_keys)

    def compiled(source: Any, name: Any) -> None:
        if isinstance(name, str) and name.startswith(root) and not installed(name):
            if isinstance(source, bytes):
                secrets.search(source, thorough=True)
            elif source is None:  # the main script, which the interpreter reads by itself
                read(name, holds_keys=False)

    when_audited("open", opened)
    when_audited("compile", compiled)
