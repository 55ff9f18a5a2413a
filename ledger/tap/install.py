"""Putting the tap into a process, before any of the study's code runs."""

import atexit
import fcntl
import os
import sys
from importlib import import_module
from typing import Any

import msgspec

from ledger.exceptions import Stopped
from ledger.tap import (
    bytecode,
    causes,
    children,
    concurrency,
    credentials,
    endings,
    frames,
    gateway,
    lanes,
    owners,
    sealed_code,
    shadows,
    signal_handlers,
    sockets,
)
from ledger.tap import recorder as recorders
from ledger.tap.ambient import (
    clocks,
    completion,
    console,
    folders,
    identity,
    ids,
    limits,
    queues,
    seeds,
    tokens,
    variables,
    virtual,
    waits,
)
from ledger.tap.hooks import when_imported
from ledger.tap.http import adapters, exchange
from ledger.tap.position import here
from ledger.tap.recorder import Recorder
from ledger.wire import shims
from ledger.wire.config import FOLDER_VARIABLE, Config
from seals.errors import Unusable


def install() -> None:
    folder = os.environ[FOLDER_VARIABLE]
    with open(f"{folder}/config", "rb") as file:
        fcntl.flock(file, fcntl.LOCK_SH)  # the runner holds it until the study may begin
        config = msgspec.json.decode(file.read(), type=Config)
    if not config.watched:
        bytecode.uninstall()
    first_process = not config.program and _is_first(folder)
    gateway.leave(config.gateway)
    shims.remove(folder, os.environ)
    recorder = Recorder(config, f"{folder}/socket")
    frames.set_root(config.root, config.project, resolving=config.rules >= 2)
    position = None if first_process else children.own_position(recorder, folder)
    if config.guard is not None:
        module, _, function = config.guard.partition(":")
        getattr(import_module(module), function)(recorder)
    recorders.active = recorder
    virtual.enabled = config.replay

    when_imported("random", lambda module: None)  # checks the names that its patches need
    seeds.install(config.seed)
    if position is None:
        variables.begin_process(here())
    else:
        lanes.adopt(position)
    become_shim_if_action = children.install(recorder, folder)
    lanes.install(recorder)
    clocks.install(recorder)
    ids.install(recorder)
    identity.install(recorder)
    tokens.install(recorder)
    waits.install(recorder)
    limits.install(recorder)
    concurrency.install(recorder)
    completion.install(recorder)
    queues.install(recorder)
    folders.install(recorder)
    variables.install(recorder)
    console.install(recorder)
    sockets.install(recorder)
    sealed_code.install(recorder, first_process=first_process)
    if config.watched:
        owners.install()
    elif not config.replay:
        from ledger.tap import files

        files.install(recorder)
    credentials.install(recorder)
    adapters.install(recorder)
    become_shim_if_action()
    shadows.install(recorder)
    signal_handlers.install()
    if config.replay:
        causes.install(recorder)
    else:
        endings.install(folder, first_process=first_process)
    _quiet_stops(recorder)
    os.register_at_fork(after_in_child=exchange.unfinished.clear)
    atexit.register(_at_exit, recorder)


def _is_first(folder: str) -> bool:
    try:
        os.mkdir(f"{folder}/started")
    except OSError:
        return False
    return True


def _at_exit(recorder: Recorder) -> None:
    exchange.drop_unfinished()
    recorder.drain()


def _is_stop(error: BaseException | None) -> bool:
    if isinstance(error, BaseExceptionGroup):
        return error.split(Stopped)[1] is None
    return isinstance(error, Stopped)


def _quiet_stops(recorder: Recorder) -> None:
    """Hides the traceback when the runner stops the study or the study misuses the API. The runner explains both."""
    show = sys.excepthook

    def excepthook(kind: type[BaseException], error: BaseException, traceback: Any) -> None:
        if isinstance(error, Unusable):
            recorder.misused(frames.locate(error))
        elif not _is_stop(error):
            show(kind, error, traceback)

    def quieten(threading: Any) -> None:
        show_for_thread = threading.excepthook
        threading.excepthook = lambda info: _is_stop(info.exc_value) or show_for_thread(info)

    sys.excepthook = excepthook
    when_imported("threading", quieten)
