"""The simulator is worth what it can find. Each case breaks the engine in one way, and names what has to fail."""

import pytest

from ledger.engine import calls, differences, machine, matching, order, outbox
from ledger.state import admission, attestation, budget, resumption
from tests.simulation.history import History

SEEDS = 1_500


def reply_before_the_commit(patch):
    flush = outbox.Outbox.flush

    def replies_first(out):
        out.effects += out.after_commit
        out.after_commit.clear()
        return flush(out)

    patch(outbox.Outbox, "flush", replies_first)


def never_commit_a_return(patch):
    end = calls.LiveCalls.end

    def end_unsynced(self, *arguments):
        end(self, *arguments)
        self._out.must_commit = False

    patch(calls.LiveCalls, "end", end_unsynced)


def resend_an_ambiguous_call(patch):
    patch(admission, "may_resend", lambda call, protocol: call.decision != "abandon")


def resume_with_no_decision(patch):
    patch(resumption, "_resendable", lambda call, revision: call.decision != "abandon")
    resend_an_ambiguous_call(patch)


def pay_again_in_a_resume(patch):
    match = matching.Matching.match
    patch(matching.Matching, "match", lambda self, step: (
        matching.Next(step) if self._live and getattr(step.record, "url", "") else match(self, step)
    ))  # fmt: skip


def forget_the_reservations(patch):
    over_ceiling = budget.over_ceiling

    def spent_only(ceilings, totals, reserved):
        return over_ceiling(ceilings, type(totals)(calls=totals.calls, output_tokens=totals.output_tokens), reserved)

    patch(budget, "over_ceiling", spent_only)


def accept_any_model(patch):
    patch(attestation, "verdict", observation := lambda call, route: ("observation", None) if call.lookups else None)
    patch("ledger.engine.attestation.verdict", observation)


def release_in_any_order(patch):
    patch(order.Order, "is_used_up", lambda self: True)


def take_a_slow_study_for_a_stuck_one(patch):
    patch(machine.Silence, "has_stalled", lambda self, patience_s, _: self._out.now - self._since > patience_s * 1e6)


def overlook_a_difference(patch):
    patch(differences.Differences, "find", lambda self, difference: None)


def forget_the_queue(patch):
    patch(calls.LiveCalls, "advance", lambda self: None)


SABOTAGE = {
    reply_before_the_commit: "before its intent is durable",
    never_commit_a_return: "seen too early",
    resend_an_ambiguous_call: "sent twice with no decision",
    resume_with_no_decision: "sent twice with no decision",
    pay_again_in_a_resume: "sent twice with no decision",
    forget_the_reservations: "ceiling",
    accept_any_model: "isn't attested",
    release_in_any_order: "replay of an unchanged study finds",
    take_a_slow_study_for_a_stuck_one: "replay of an unchanged study finds",
    overlook_a_difference: "a changed study replays",
    forget_the_queue: "stalls",
}


@pytest.mark.parametrize("sabotage", SABOTAGE, ids=lambda sabotage: sabotage.__name__)
def test_the_simulator_finds_it(monkeypatch, sabotage):
    sabotage(monkeypatch.setattr)
    found = set()
    for seed in range(SEEDS):
        try:
            History(seed).play()
        except AssertionError as error:
            if SABOTAGE[sabotage] in str(error):
                return
            found.add(str(error)[:60])
    pytest.fail(f"it found only {found}")
