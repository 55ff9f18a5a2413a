"""uvloop's timers and connections are in compiled code, so the study gets asyncio's loop, which it stands in for."""

import asyncio
from typing import Any

from ledger.tap.recorder import Recorder


def patch(recorder: Recorder, uvloop: Any) -> None:
    uvloop.Loop = uvloop.loop.Loop = type("Loop", (asyncio.SelectorEventLoop,), {"__module__": "uvloop"})
