"""gevent: each greenlet gets a lane."""

from contextvars import Context
from typing import Any

from ledger.tap import position as positions
from ledger.tap.frames import site
from ledger.tap.recorder import Recorder

_LIMITS = (
    "The study imports gevent. Calls from greenlets replay, but gevent's own sleeps and timeouts aren't fed back,"
    " so a result that depends on one may differ in a replay."
)


def patch(recorder: Recorder, gevent: Any) -> None:
    def give_lane(greenlet: Any) -> None:
        context = greenlet.gr_context = greenlet.gr_context or Context()
        context.run(positions.variable.set, positions.here().child("a", site(), recorder.link.last_seen))

    gevent.Greenlet.add_spawn_callback(give_lane)
    if not recorder.config.replay:
        recorder.remark("warning", _LIMITS)
