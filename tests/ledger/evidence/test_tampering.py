"""Changes to a sealed ledger, and whose signature counts."""

import base64
import json
import math
import shutil
import sqlite3
from contextlib import closing

import pytest

import ledger
from ledger.chain.store import Store
from seals.errors import Unusable
from tests.spec.verdicts import HOLDS, agreed, ours
from tests.support.histories import AUTHOR, STRANGER, Draft, History, RandomHistory, sql, withhold, write
from tests.support.project import codes


def others(value):
    """Near values, and the same value in other types. An infinity is written as null in JSON."""
    if value is None:
        return [1, b"", math.inf]
    if isinstance(value, int):
        return [value + 1, None, value + 0.5]
    if isinstance(value, str):
        return [value + "x", None, value.encode(), base64.b64decode(value + "===") if len(value) % 4 == 0 else ""]
    return [value[:-1] + bytes([value[-1] ^ 1]), None, value + b"\0", value.decode("latin-1")]


def change_each_cell(path, scratch, kinds):
    """Changes every column of one row of each new kind and stored form. Returns how many changes were caught."""
    shutil.copytree(path.parent, scratch)
    target, image, caught = scratch / path.name, path.read_bytes(), 0
    assert ours(target) == HOLDS
    for (table,) in sql(path, "SELECT name FROM sqlite_master WHERE type = 'table'"):
        columns = [name for (name,) in sql(path, "SELECT name FROM pragma_table_info(?)", table)]
        for row in sql(path, f"SELECT * FROM {table}"):
            if (sort := (row[2], row[9] and row[9][:1] == b"\0")) in kinds:
                continue
            kinds.add(sort)
            for column, value in zip(columns, row, strict=True):
                for other in [-1, 10**6] if column == "seq" else others(value):
                    with closing(sqlite3.connect(":memory:", isolation_level=None)) as database:
                        database.deserialize(image)
                        database.execute(f"UPDATE {table} SET {column} = ? WHERE seq = ?", (other, row[0]))
                        target.write_bytes(database.serialize())
                    assert ours(target)[:2] == ("broken", 1 if other == -1 else row[0]), (row[:6], column, other)
                    caught += 1
    return caught


def test_every_column_of_every_kind_of_row_is_covered(original, tmp_path):
    from ledger.state.records import OUTSIDE, RECORDS

    kinds = set()
    assert change_each_cell(original / "study.ledger", tmp_path / "recorded", kinds) > 500
    assert ("intent", True) in kinds
    for seed in range(100):
        drafts = RandomHistory(seed, 30).drafts
        if {(draft.kind, False) for draft in drafts} - kinds:
            change_each_cell(write(drafts, tmp_path / str(seed)), tmp_path / f"{seed}-copy", kinds)
    assert {kind for kind, _ in kinds} == {*RECORDS, *OUTSIDE, "seal", "note"}


def test_every_column_of_a_withheld_row_is_covered(tmp_path):
    path = write(History().register().start().close().drafts, tmp_path / "public")
    withhold(path)
    assert change_each_cell(path, tmp_path / "copy", set()) > 150


@pytest.mark.parametrize(
    "query",
    [
        "ALTER TABLE events ADD COLUMN remark",
        "CREATE VIEW results AS SELECT 1",
        "CREATE INDEX by_kind ON events (kind)",
        "CREATE TRIGGER quiet AFTER INSERT ON events BEGIN SELECT 1; END",
        "DROP TABLE events",
    ],
)
def test_a_changed_schema_is_a_finding(recorded, query):
    sql(recorded / "study.ledger", query)
    assert agreed(recorded / "study.ledger") == ("broken", None, "broken_chain")


def variants(value):
    """Copies of a JSON value with one field changed, removed or added."""
    if isinstance(value, dict):
        yield {**value, "more": 1}
        for key in value:
            yield {name: each for name, each in value.items() if name != key}
            yield from ({**value, key: each} for each in variants(value[key]))
    elif isinstance(value, list):
        yield [*value, *(value[:1] or ["x"])]
        for at, item in enumerate(value):
            yield from ([*value[:at], each, *value[at + 1 :]] for each in variants(item))
    elif isinstance(value, str):
        middle = len(value) // 2
        yield value[:middle] + "ab"[value[middle] == "a"] + value[middle + 1 :]
    else:
        yield 1 if value is None else value + 1


def test_every_field_of_a_seal_is_covered_even_if_it_is_signed_again(recorded):
    for path in (recorded / "study.seals").glob("*.json"):
        text = path.read_bytes()
        envelope = json.loads(text)
        payload = base64.b64decode(envelope["payload"])
        payloads = [json.dumps(each, separators=(",", ":")).encode() for each in variants(json.loads(payload))]
        edited = [*variants(envelope), *({**envelope, "payload": base64.b64encode(each).decode()} for each in payloads)]
        twice = envelope["signatures"] * 2  # which DSSE allows
        texts = [json.dumps(each).encode() for each in edited if each.get("signatures") != twice]
        texts += [*map(AUTHOR.envelope, payloads), STRANGER.envelope(payload), text[:-9], b""]
        assert len(texts) > 80
        for changed in texts:
            path.write_bytes(changed)
            assert ours(recorded / "study.ledger")[0] == "broken", changed
        path.write_bytes(b"\xef\xbb\xbf" + text.replace(b"\n", b"\r\n"))
        assert agreed(recorded / "study.ledger") == HOLDS


def refused(project, provider, words):
    before = project.snapshot()
    assert words in project.run(code=1).stderr
    assert project.snapshot() == before
    assert not provider.requests


def test_a_cut_tail_gives_both_counts_and_with_no_seal_is_unproven(recorded, provider):
    size = len(recorded.events())
    sql(recorded / "study.ledger", "DELETE FROM events WHERE seq > ?", size - 2)
    (finding,) = recorded.verify(code=1)["findings"]
    assert (finding["code"], finding["seq"]) == ("truncated", size - 1)
    assert f"expects {size} events, and {size - 2} were found" in finding["message"]
    refused(recorded, provider, "cut short or rolled back")
    shutil.rmtree(recorded / "study.seals")
    assert "its end is unproven" in recorded.ledger("verify", code=3).stdout


def test_a_close_whose_seal_was_cut_off_completes_nothing(recorded, provider):
    sql(recorded / "study.ledger", "DELETE FROM events WHERE seq > ?", recorded.events("close")[0].seq)
    for path in (recorded / "study.seals").glob("000[23]*"):
        path.unlink()
    assert recorded.verify(code=3)["revisions"] == {"r1": "open"}
    refused(recorded, provider, "cut short")


def add_note(project, text):
    with ledger.Ledger(project / "study.ledger", create=True) as book:
        book.append("note", text)


def test_a_rollback_and_then_a_fork_are_caught(recorded, provider, tmp_path):
    path, old = recorded / "study.ledger", (recorded / "study.ledger").read_bytes()
    add_note(recorded, "an unwelcome result")
    path.write_bytes(old)
    assert agreed(path)[2] == "truncated"
    newest = next((recorded / "study.seals").glob("0004*"))
    shutil.move(newest, tmp_path / "in git")
    add_note(recorded, "a better one")
    shutil.move(tmp_path / "in git", newest)
    assert agreed(path)[2] == "forked"
    refused(recorded, provider, "forked")


def test_a_swapped_or_missing_ledger_is_caught(recorded, provider, tmp_path):
    shutil.copy(write(History().register().start().close().drafts, tmp_path / "other"), recorded / "study.ledger")
    assert codes(recorded.verify(code=1)) == ["swapped"]
    refused(recorded, provider, "another ledger")
    (recorded / "study.ledger").unlink()
    refused(recorded, provider, "is missing")


def test_a_broken_ledger_is_neither_extended_nor_shown(recorded, provider):
    sql(recorded / "study.ledger", "UPDATE events SET body = ? WHERE kind = 'score'", b'{"name":"length","value":9}')
    refused(recorded, provider, f"Event {recorded.events('score')[0].seq} is broken")
    with ledger.Ledger(recorded / "study.ledger") as book, pytest.raises(Unusable, match="doesn't verify"):
        book.events()


def test_a_ledger_chained_again_fails_at_the_next_seal(recorded):
    from ledger.chain.event import GENESIS, Hasher

    path, head, target = recorded / "study.ledger", GENESIS, recorded.events("score")[0].seq
    with Store(path) as store:
        bodies = {event.seq: event.data for event in store.select()}
    bodies[target] = b'{"name":"length","value":9}'
    for *header, salt in sql(path, "SELECT seq, revision, kind, task, ref, time, salt FROM events ORDER BY seq"):
        digest = Hasher().body_digest(salt, bodies[header[0]])
        head = Hasher().link(head, digest, tuple(header))
        sql(
            path,
            "UPDATE events SET digest = ?, hash = ?, body = ? WHERE seq = ?",
            digest,
            head,
            bodies[header[0]],
            header[0],
        )
    assert agreed(path) == ("broken", recorded.events("seal")[1].seq, "bad_seal")


def test_only_a_key_from_outside_gives_trust(recorded, tmp_path):
    """To a reviewer with another key, this is a ledger made again by whoever put their key beside it."""
    STRANGER.install(tmp_path / "reviewer")
    env = {**recorded.bare_env, "SEALS_HOME": str(tmp_path / "reviewer")}
    (pem,) = (recorded / "study.seals").glob("*.pem")
    shutil.copy(pem, recorded / "trusted.pem")
    result = json.loads(recorded.ledger("verify", "--json", env=env, code=3).stdout)
    assert not result["ok"] and codes(result) == ["untrusted_key"]
    assert AUTHOR.fingerprint in result["findings"][0]["message"]
    recorded.ledger("verify", env={**env, "SEALS_TRUST": STRANGER.fingerprint}, code=3)
    recorded.ledger("verify", env={**env, "SEALS_TRUST": f"{STRANGER.fingerprint},{AUTHOR.fingerprint}"})
    recorded.ledger("verify", "--key", pem, env=env)


def test_sealing_a_strangers_ledger_does_not_vouch_for_it(project, author):
    path = write([Draft(None, "note"), Draft(None, "seal", {"purpose": "note"})], project.folder, STRANGER)
    add_note(project, "mine")
    assert agreed(path) == ("unproven", None, "untrusted_key")
