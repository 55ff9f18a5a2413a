"""Both verifiers agree on random histories that hold jobs, charges and requests in unknown formats."""

from tests.spec.verdicts import HOLDS, agreed
from tests.support.histories import ASK, RESERVED, URL, WHOLE, RandomHistory, write

REQUESTS = [
    ASK | {"format": "batch", "reserved": RESERVED | {"calls": 3}},
    ASK | {"format": "batch", "reserved": {"calls": None, "open_input": True}},
    ASK | {"reserved": RESERVED | {"open_input": True}},
    ASK | {"asks_model": False, "opaque": True, "format": None},
    ASK | {"asks_model": False, "format": "upload", "reserved": {"calls": 0, "output_tokens": 0, "cost_usd": 0}},
    *[{"method": "GET", "url": URL, "format": "job-results"}] * 4,
]
REPLIES = [
    WHOLE | {"charge": {"usd": 0.0004}},
    WHOLE | {"charge": {"usd": 0.0004, "partial": True}},
    {"status": 400, "provider_fault": True},
    {"status": 400, "billed": True},
    {"status": 200, "closed": True, "provider_fault": True},
    {"status": 200, "whole": True},
    WHOLE,
]


class WithJobs(RandomHistory):
    def _ask(self):
        if self._chance(0.2):
            return super()._ask()
        self.ask(b"%d" % self.random.randrange(9), self._open_task(), self.random.choice(REQUESTS) | self._place())

    def _answer(self):
        pick = self.random.choice
        if self._chance(0.2) or not (calls := [call for call in self.state.in_state("pending") if not call.is_action]):
            return super()._answer()
        call, reply = pick(calls), pick(REPLIES)
        if reply.get("whole") and self._chance(0.8):
            state = pick(["running", *["settled" if call.safe else "running"] * 3, "finished", "settled"])
            items = [{"whole": True}] * pick([0, 2, 3])
            reply = reply | {"job": {"id": pick("aaab"), "state": state, "file": pick([None, "f"]), "items": items}}
        self.answer(call.seq, record=reply)


def test_legal_histories_with_jobs_are_accepted(tmp_path):
    released = fetched = 0
    for seed in range(60):
        history = WithJobs(seed)
        assert agreed(write(history.drafts, tmp_path / str(seed))) == HOLDS, seed
        released += sum(call.started and not call.job_is_open for call in history.state.calls.values())
        fetched += sum(call.results for call in history.state.calls.values())
    assert released and fetched
