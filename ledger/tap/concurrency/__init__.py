"""Other ways to be concurrent than threads, multiprocessing and asyncio. Each adapter is loaded with its library."""

from functools import partial
from importlib import import_module
from typing import Any

from ledger.tap.hooks import when_imported
from ledger.tap.recorder import Recorder

ADAPTERS = {
    "trio": "for_trio",
    "uvloop": "for_uvloop",
    "gevent": "for_gevent",
    "joblib.parallel": "for_joblib",
}
UNSUPPORTED = {
    "eventlet": "green threads",
    "curio": "tasks",
    "ray": "workers",
    "billiard": "workers",
    "mpire": "workers",
}


def install(recorder: Recorder) -> None:
    if recorder.config.rules < 2:  # such a revision named its lanes without these
        return
    for name, adapter in ADAPTERS.items():
        when_imported(name, partial(_adapt, recorder, adapter))
    for name in () if recorder.config.replay else UNSUPPORTED:
        when_imported(name, partial(_warn, recorder))


def _adapt(recorder: Recorder, adapter: str, module: Any) -> None:
    import_module(f"{__name__}.{adapter}").patch(recorder, module)


def _warn(recorder: Recorder, module: Any) -> None:
    name = module.__name__
    text = f"The study imports {name}. If it makes calls from {name}'s {UNSUPPORTED[name]}, they may not replay."
    recorder.remark("warning", f"{text} Use threads, multiprocessing, joblib, asyncio, trio, gevent or `ledger.map`.")
