"""Running the study's Python files as they were registered, even if someone edits them during the run."""

import io
import os
from importlib.machinery import SourceFileLoader
from typing import Any

from ledger.tap.frames import installed
from ledger.tap.hooks import when_audited
from ledger.tap.position import MUTED, at, here
from ledger.tap.recorder import Recorder
from ledger.tap.wrappers import wraps
from ledger.text import storable
from ledger.wire.messages import Touch
from ledger.wire.replies import Source


def _source(recorder: Recorder, given: str) -> bytes | None:
    """The bytes to run for a file of the project, or None for any other."""
    config = recorder.config
    root, project = config.root.rstrip("/") + "/", config.project.rstrip("/") + "/"
    if installed(given):
        return None
    path = os.path.abspath(given)
    if config.replay and path.startswith(project):
        path = root + path[len(project) :]  # an editable install points at the real project
    if not path.startswith(root):
        path = os.path.join(os.path.realpath(os.path.dirname(path)), os.path.basename(path))
    if not path.startswith(root) or storable(path) != path:
        return None
    if not config.replay and isinstance(
        sealed := recorder.ask(Touch(path=path[len(root) :], use="load", action=here().within or 0), here()), Source
    ):
        return sealed.content
    with at(MUTED), open(path, "rb") as file:
        return file.read()


def install(recorder: Recorder, *, first_process: bool) -> None:
    def check_script(path: Any) -> None:
        if (sealed := _source(recorder, os.fsdecode(path))) is not None:
            with at(MUTED), open(path, "rb") as file:
                same = file.read() == sealed
            if not same:
                text = f"{path} changed after it was registered. Put it back, and run the command again."
                recorder.give_up("error", text, here())

    if not first_process:  # the runner read the first one's script as it started it
        when_audited("cpython.run_file", check_script)

    get_code, open_code = SourceFileLoader.get_code, io.open_code

    @wraps(get_code)
    def get_sealed_code(loader: Any, name: str) -> Any:
        path = loader.get_filename(name)
        source = _source(recorder, path)
        return get_code(loader, name) if source is None else loader.source_to_code(source, path)

    def open_sealed_code(path: str) -> Any:
        source = _source(recorder, path) if path.endswith(".py") else None
        return open_code(path) if source is None else io.BytesIO(source)

    SourceFileLoader.get_code = get_sealed_code  # type: ignore[method-assign]
    io.open_code = open_sealed_code
