"""Python's part of the guard, which each Python process of a replay installs first. The launch has done the rest."""

import errno
import os
import sys
from collections.abc import Callable
from typing import Any

from ledger.tap.hooks import when_imported
from ledger.tap.recorder import Recorder
from ledger.tap.wrappers import replace
from ledger.wire.config import FOLDER_VARIABLE
from replay.guard import effects, writers
from replay.guard.sockets import pass_the_filter, refuse_sockets
from replay.world import paths

SOCKET = "socket "
"""In front of a denied path, if it is a Unix socket's."""


def start(recorder: Recorder) -> None:
    config, shared = recorder.config, os.path.dirname(os.environ[FOLDER_VARIABLE])
    began_ns = os.stat(os.environ[FOLDER_VARIABLE] + "/config").st_mtime_ns

    def is_own(socket: str) -> bool:
        if socket.startswith("@"):  # with mounts comes a network namespace, which has its own abstract sockets
            return config.mirror is None
        if paths.under(socket, shared) or not os.path.exists(socket):
            return True
        if config.mirror is None:
            return os.stat(socket).st_ctime_ns >= began_ns
        return paths.under(paths.resolved(os.path.abspath(socket)), config.mirror)

    refuse_sockets(is_own, lambda socket: recorder.remark("denied", SOCKET + socket))
    if config.mirror is None:
        for name in ("rename", "replace"):
            replace(os, name, _move_across_mounts)
    else:
        from replay.guard.redirect import redirect
        from replay.guard.refuse import refuse_writes
        from replay.world.mirror import Mirror

        sys.dont_write_bytecode = True
        when_imported("socket", pass_the_filter)
        redirect(Mirror(config.mirror), shared, config.root)
        refuse_writes(Mirror(config.mirror), shared, lambda path: recorder.remark("denied", path))
    recorder.on_action = lambda end: effects.apply(shared, end)
    writers.install(recorder, shared)
    for name in [name for name in sys.modules if name.partition(".")[0] == "replay"]:
        del sys.modules[name]  # the study may have a `replay.py` of its own


def _move_across_mounts(rename: Callable[..., None], /, src: Any, dst: Any, **options: Any) -> None:
    """What was one disk in the run is several overlays here, and an overlay can't rename an existing folder."""
    try:
        rename(src, dst, **options)
    except OSError as error:
        if error.errno != errno.EXDEV or options:
            raise
        import shutil

        if paths.is_folder(src):
            if os.path.lexists(dst):
                os.rmdir(dst)
            shutil.copytree(src, dst, symlinks=True)
            shutil.rmtree(src)
        else:
            if os.path.lexists(dst):
                os.unlink(dst)
            shutil.copy2(src, dst, follow_symlinks=False)
            os.unlink(src)
