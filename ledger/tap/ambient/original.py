"""In a reuse, the order in which the original revision was handed its futures. `engine/following.py` has the rest."""

import time
from collections.abc import Callable
from typing import Any

from ledger.activity import Patience
from ledger.tap.position import MUTED, Position, at
from ledger.tap.recorder import Recorder
from ledger.wire.messages import AskOriginal

PATIENCE_S = 2.0
"""How long this process may be idle while one result waits for another, which came before it in the original."""
_FIRST_GLANCE_S, _GLANCE_S = 0.0005, 0.05

_has_left = False


def tape(recorder: Recorder, position: Position, name: str) -> list[Any]:
    """The values of the original's tape. There are none once the study has left the original."""
    global _has_left
    if _has_left or not recorder.config.reuses:
        return []
    values = recorder.ask(AskOriginal(lane=position.lane, name=name), Position(position.task)).values
    _has_left |= values is None
    return values or []


def is_followed(recorder: Recorder, position: Position) -> bool:
    tape(recorder, position, "")
    return not _has_left


def comes(recorder: Recorder, position: Position, has_come: Callable[[], bool]) -> bool:
    """Waits for what came next in the original. False if the study has gone another way."""
    global _has_left
    glance_s, patience = _FIRST_GLANCE_S, None
    while not _has_left and not has_come():
        with at(MUTED):
            time.sleep(glance_s := min(2 * glance_s, _GLANCE_S))
        if glance_s == _GLANCE_S:
            tape(recorder, position, "")
            with at(MUTED):
                patience = patience or Patience(PATIENCE_S)
                _has_left |= patience.is_up()
    return not _has_left
