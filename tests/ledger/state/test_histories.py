"""Random histories, built and judged without the product's state, under a valid chain and valid seals."""

import copy
import random

import pytest

from ledger.state import records
from tests.spec.notation import FIELDS, shaped
from tests.spec.verdicts import HOLDS, agreed, ours
from tests.support.histories import RandomHistory, withhold, write

SWEEPS = [range(60), pytest.param(range(60, 700), marks=pytest.mark.heavy)]


@pytest.mark.parametrize("seeds", SWEEPS, ids=["quick", "long"])
def test_legal_histories_and_their_public_copies_are_accepted(tmp_path, seeds):
    kinds, calls, statuses = set(), set(), set()
    for seed in seeds:
        history = RandomHistory(seed)
        path = write(history.drafts, tmp_path / str(seed))
        assert ours(path) == HOLDS, (seed, agreed(path))
        withhold(path)
        assert agreed(path) == HOLDS, seed
        kinds |= {draft.kind for draft in history.drafts}
        calls |= {call.state for call in history.state.calls.values()}
        statuses |= {draft.record["status"] for draft in history.drafts if draft.kind in ("terminal", "close")}
    assert kinds >= {*records.RECORDS, *records.OUTSIDE}
    assert calls == {"returned", "unsent", "ambiguous", "late", "quarantined"}
    assert len(statuses) == 8


def mutate(drafts, rng):
    """One slip of a faulty recorder. Returns the first seq that it touches."""
    at = rng.randrange(len(drafts) - 1)
    draft, how = drafts[at], rng.choice(["drop", "repeat", "swap", "move", "ref", "task", *["field"] * 4])
    if how == "drop":
        del drafts[at]
    elif how == "repeat":
        drafts.insert(rng.randrange(at, len(drafts)), draft)
    elif how in ("swap", "move"):
        drafts.insert(at + 1 if how == "swap" else rng.randrange(at, len(drafts) - 1), drafts.pop(at))
    elif how == "field" and FIELDS.get(draft.kind):
        name = rng.choice(FIELDS[draft.kind])[1]
        old = vars(shaped(draft.record, draft.kind))[name]
        others = [each.record[name] for each in drafts if each.kind == draft.kind and name in each.record]
        near = [not old] if type(old) is bool else [old + 1, old - 1] if type(old) is int else [None, "t1"]
        draft.record = draft.record | {name: rng.choice(near + others[:2] + others[-2:])}
    else:
        name = "task" if how == "task" else "ref"
        setattr(draft, name, getattr(rng.choice(drafts), name))
    return at + 1


@pytest.mark.parametrize("seeds", SWEEPS, ids=["quick", "long"])
def test_a_mutated_history_fails_at_the_event_that_the_spec_gives(tmp_path, seeds):
    broken = 0
    for seed in seeds:
        drafts, rng = RandomHistory(seed).drafts, random.Random(seed)
        for attempt in range(4):
            changed = list(map(copy.copy, drafts))
            first = mutate(changed, rng)
            path = write(changed, tmp_path / f"{seed}-{attempt}")
            if attempt == 3:
                withhold(path)
            verdict, seq, code = agreed(path)
            if verdict == "broken":
                broken += 1
                assert seq >= first and code in ("illegal_event", "bad_seal")
    assert broken > len(seeds)
