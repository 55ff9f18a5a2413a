"""Sending a lane its next recorded replies ahead, so that a replay needs no round trip for each call.

This is done only where the record has one lane making call after call, with nothing but its own sleeps between. Each of
those replies would be released as soon as it was asked for. The tap takes one only for a request with the same match
key, or for the same timer. It still sends its message, which is matched like any other.
"""

from collections.abc import Iterator
from itertools import islice

from ledger.engine.cursors import Cursors
from ledger.engine.effects import Effect, Send, SendRecorded
from ledger.engine.outbox import Outbox
from ledger.engine.playback import RecordedStep, required, shares_work
from ledger.engine.questions import Step
from ledger.state.entities import Call
from ledger.wire.messages import BLOCKS_LOOP
from ledger.wire.replies import Prefetched, timer_key

MAX_PREFETCHED = 128


class Prefetcher:
    """Each batch is twice as long as what was taken of the last one, so little is read in vain."""

    def __init__(self, out: Outbox, cursors: Cursors) -> None:
        self._out, self._cursors = out, cursors
        self._taken = 0
        self._asked: Step | None = None

    def matched(self, step: Step, found: RecordedStep | None) -> bool:
        """Hears of each intent. False if the tap has answered it with the reply of another call than was `found`."""
        if step.took:
            self._taken += 1
            return isinstance(found, Call) and found.released == step.took
        in_order = step.waiting != BLOCKS_LOOP and not shares_work(step.record.lane)
        self._asked = step if in_order and isinstance(found, Call) else None
        return True

    def send(self, due: list[Effect]) -> None:
        """To the lane that asked last, if its reply is the only one `due`. Another's turn could come between."""
        step, self._asked, out = self._asked, None, self._out
        if step is None or out.stopping is not None or len(due) != 1:
            return
        if not isinstance(own := due[0], SendRecorded) or (own.peer, own.reply.id) != (step.peer, step.id):
            return
        most, self._taken = min(MAX_PREFETCHED, 2 * self._taken or 1), 0
        for replies in islice(self._next_replies(step), most):
            out.after_commit += replies

    def _next_replies(self, step: Step) -> Iterator[list[Effect]]:
        """Each call's reply, after the timers before it."""
        out, cursor, lane = self._out, self._cursors.of(step.task), (step.task.id, step.record.lane)
        repeats: dict[bytes, int] = {}
        timers: list[Effect] = []
        for point, held_from in cursor.order.unbroken_run(lane):
            if point.sort == "timer":
                if point.seq >= held_from:
                    return
                _, tick = cursor.playback.ticks[point.seq]
                fall = Prefetched(step.id, out.turn(point.seq, point.time), tick.kind, key=timer_key(tick))
                timers.append(Send(step.peer, fall))
                continue
            call = out.revision.calls[point.seq]
            if call.state != "returned" or call.unseen or call.doubtful or call.released is None:
                return
            before = repeats.get(call.key, 0)
            if call.released >= held_from or not cursor.playback.would_take(lane, call, before):
                return
            repeats[call.key] = before + 1
            turn = out.turn(call.released, call.released_time)
            reply = Prefetched(step.id, turn, "return", key=call.key, required=required(call))
            yield [*timers, SendRecorded(step.peer, reply, call.end or 0)]
            timers.clear()
