"""Admission under a budget does the same work for each request, however many wait."""

import json
from collections import deque

from ledger.engine import effects, inputs
from ledger.engine.machine import Engine, Live
from ledger.state import records as r
from ledger.state.metering import Meter
from ledger.state.protocol import Budget, Price, Protocol
from ledger.state.revision import Revision
from ledger.wire import messages as m
from ledger.wire import replies
from tests.simulation.history import History, User
from tests.simulation.study import URL

REQUESTS = 2_000
REPLY = {"choices": [{"message": {}, "finish_reason": "stop"}], "usage": {"prompt_tokens": 10, "completion_tokens": 5}}


def test_two_thousand_requests_queue_for_the_budget_and_are_each_tried_a_few_times(monkeypatch):
    user = User(History(0), Revision("r1"))
    user.register(Protocol(budget=Budget(cost_usd=4), prices={"m": Price(input=10, output=100)}))
    user.record(r.Start())
    tries, reserve = [], Meter.reserve
    monkeypatch.setattr(Meter, "reserve", lambda *arguments: tries.append(1) or reserve(*arguments))
    engine, flying, most = Engine(user.revision, Live(Meter(user.revision, lambda seq: b""))), deque(), 0

    def hear(message):
        for given in (inputs.Heard(1, message), inputs.Drained()):
            sent = (effect.reply for effect in engine.receive(given, 0) if isinstance(effect, effects.Send))
            flying.extend(reply.call for reply in sent if isinstance(reply, replies.Go))

    for n in range(1, REQUESTS + 1):
        body = json.dumps({"model": "m", "max_tokens": 1000, "messages": [n]}).encode()
        hear(m.Intent(id=n, line=r.encode(r.Intent(lane=f"a.{n}", method="POST", url=URL)), payload=body))
    while flying:
        most, line = max(most, len(flying)), r.encode(r.Return(status=200))
        hear(m.Ending(call=flying.popleft(), kind="return", line=line, payload=json.dumps(REPLY).encode()))
    assert user.revision.totals.calls == REQUESTS and most < 50
    assert len(tries) < 5 * REQUESTS
