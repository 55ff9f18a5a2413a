"""SIGKILL for the runner, the study or both. `History.check` holds what must be true after each."""

import os
import random
import shutil
from collections import Counter

import pytest

from tests.faults.history import RUN, kill
from tests.faults.studies import STUDIES
from tests.support.sizes import sized

VICTIMS = ("runner", "study", "both")
CALLS = 12

# For the runner's death at each step of a call's life: how often its request arrives, and the decisions needed.
LIFE = {
    "before commit .*intent": (1, 0),
    "after commit .*intent": (1, 1),
    "server": (2, 1),
    "before commit .*return": (2, 1),
    "after commit .*return": (1, 0),
}


@pytest.mark.parametrize("victim", ["runner", *(pytest.param(each, marks=pytest.mark.heavy) for each in VICTIMS[1:])])
@pytest.mark.parametrize("point", LIFE)
def test_a_kill_at_each_step_of_a_calls_life(begin, unbroken, point, victim):
    history = begin("sequential", 3)
    history.run(kill(point, 2, victim))
    assert len(history.kills) == 1 and not history.completed
    history.finish(unbroken("sequential", 3))
    if victim != "study":
        arrivals, decisions = LIFE[point]
        assert list(history.arrived.values()) == [1, arrivals, 1]
        assert len(history.project.events("decision")) == decisions


@pytest.mark.parametrize("point", ["after commit .*close", "sealing os.link .*evidence"])
def test_a_kill_before_the_last_seal_file_does_not_make_the_next_run_pay_again(begin, unbroken, point):
    history = begin("sequential", 3)
    history.run(kill(point))
    assert len(history.kills) == 1
    code, said = history.command(RUN)
    assert code == 0 and "r1 completed" in said
    history.finish(unbroken("sequential", 3))
    assert history.arrived.total() == 3


def test_rows_left_in_the_log_of_a_studys_database_are_moved_aside_too(begin, unbroken):
    history = begin("files", 4)
    history.run(kill("after commit .*return", 3, "both"))
    assert (history.project / "rows.db-wal").stat().st_size
    history.finish(unbroken("files", 4))


def test_what_a_resume_wrote_before_its_first_new_call_is_not_taken_for_an_edit(begin, unbroken):
    history = begin("sequential", 3)
    history.run(kill("after commit .*write", 1, "study"))
    assert (history.project / "results.txt").read_text() == "before\n"
    history.run(kill("before commit .*intent", 1, "both"))
    assert (history.project / "results.txt").read_text() != "before\n"
    history.finish(unbroken("sequential", 3))
    assert history.arrived.total() == 3


def plan(chance, study):
    """The kills of one history, in order."""
    early = [("creating", 3), ("(before|after) commit .*registration", 2), ("sealing", 7), ("append", 4)]
    middle = [*((point, 2) for point in LIFE), ("server", 3), ("append", 8), ("after reply", 12), ("timer", 1)]
    if study == "attested":
        middle += [("append metadata", 2), ("(before|after) commit .*metadata", 3)] * 2
    late = [("append (output|close)", 2), ("(before|after) commit .*close", 2), ("sealing os.link .*evidence", 1)]

    def one(points):
        point, most = chance.choice(points)
        delay_s = chance.uniform(0.001, 0.2) if point == "timer" else 0
        return kill(point, chance.randint(1, most), chance.choice(VICTIMS), delay_s)

    kills = [one(early) for _ in range(chance.randint(0, 1))]
    for number in range(chance.randint(4, 8)):
        kills.append(one(middle))
        if number > 1 and study != "asyncio" and chance.random() < 0.4:
            kills.append(one([("rewinding", 20 if study == "files" else 4)]))
    return [*kills, one(late)]


def survive(seed, begin, unbroken):
    """The kills that the history of this seed came through."""
    chance = random.Random(seed)
    study = list(STUDIES)[seed % len(STUDIES)]
    expected, history = unbroken(study, CALLS), begin(study, CALLS)
    try:
        for each in plan(chance, study):
            in_resolve = kill("commit|sealing", chance.randint(1, 5)) if chance.random() < 0.15 else None
            moves_aside = bool(history.project.events("write")) if each["point"] == "rewinding" else True
            if not history.completed and moves_aside:
                history.run(each, in_resolve)
        history.finish(expected)
    except Exception as error:
        error.add_note(f"Seed {seed} ({study}). Run it alone with SWEEP_SEEDS={seed}:{seed + 1}.")
        raise
    shutil.rmtree(history.project.folder)
    return history.kills


@pytest.mark.parametrize("seed", [4, *(pytest.param(each, marks=pytest.mark.heavy) for each in (1, 5))])
def test_several_kills_in_one_history(begin, unbroken, seed):
    assert len(survive(seed, begin, unbroken)) > 1


@pytest.mark.heavy
def test_the_sweep(begin, unbroken):
    seeds, kills, failures = os.environ.get("SWEEP_SEEDS"), [], []
    for seed in range(*map(int, (seeds or sized("0:16", "0:160")).split(":"))):
        try:
            kills += survive(seed, begin, unbroken)
        except Exception as error:
            failures.append(error)
            print(f"seed {seed} failed: {error}")
        print(f"seed {seed}: {len(kills)} kills survived so far", flush=True)
    print(Counter(victim for victim, _ in kills), Counter(point.split()[0] for _, point in kills))
    if failures:
        raise ExceptionGroup("Some histories failed.", failures)
    assert seeds or len(kills) >= sized(100, 1000)
