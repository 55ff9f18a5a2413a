"""Which adapter patches which library. Each is loaded only once the study imports its library."""

from functools import partial
from importlib import import_module
from typing import Any

from ledger.tap.hooks import when_imported
from ledger.tap.recorder import Recorder

ADAPTERS = {
    "httpx": "httpx",
    "httpx2": "httpx",
    "aiohttp": "aiohttp",
    "urllib3.connectionpool": "urllib3",
    "http.client": "urllib",
    "socket": "watched",
    "ssl": "watched_tls",
    "asyncio.selector_events": "bare_asyncio",
}


def install(recorder: Recorder) -> None:
    for name, adapter in ADAPTERS.items():
        when_imported(name, partial(_adapt, recorder, adapter))
    if recorder.config.attested:
        when_imported("ssl", import_module("ledger.tap.http.trust").patch)


def _adapt(recorder: Recorder, adapter: str, module: Any) -> None:
    import_module(f"ledger.tap.http.{adapter}").patch(recorder, module)
