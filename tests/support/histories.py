"""Ledgers made from SPEC.md, with none of sealtrail's code: by hand, or as seeded random legal histories.

A history is a list of `Draft`s. `write` chains and seals any such list, legal or not.
"""

import base64
import hashlib
import random
import sqlite3
from contextlib import closing
from dataclasses import dataclass, field

from blake3 import blake3
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from tests.spec.notation import block, canonical, compact, shaped
from tests.spec.orders import Event, Revision

TIME = 1_700_000_000_000_000
URL = "https://models.test/v1/chat/completions"
SCRIPT = b"pass\n"
RESERVED = {"input_tokens": 20, "output_tokens": 10, "seconds": 0.5, "cost_usd": 0.001}
ASK = {"method": "POST", "url": URL, "format": "chat", "model": "m", "asks_model": True, "reserved": RESERVED}
_COPIED = ("usage", "model", "charge")
WHOLE = {"status": 200, "whole": True, "id": "g", "usage": {"input_tokens": 7, "output_tokens": 3}}
ATTEST = {"attest": [{"via": "openrouter", "poll": [0, 1, 2], "models": {"m": "m-1"}}]}
FOUND = {"found": True, "model": "m-1", "id": "g", "provider": "p", "cost_usd": 0.0002}


class Key:
    def __init__(self, name):
        self._private = Ed25519PrivateKey.from_private_bytes(hashlib.sha256(name.encode()).digest())
        self.fingerprint = "ed25519:" + self._private.public_key().public_bytes_raw().hex()

    def install(self, home):
        """Makes it the user's own key, under SEALS_HOME=home."""
        home.mkdir(parents=True, exist_ok=True)
        pem = self._private.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
        (home / "signing-key.pem").write_bytes(pem)

    def envelope(self, payload):
        kind = "application/vnd.in-toto+json"
        signature = self._private.sign(f"DSSEv1 {len(kind)} {kind} {len(payload)} ".encode() + payload)
        signatures = [{"keyid": self.fingerprint, "sig": base64.b64encode(signature).decode()}]
        return compact({"payloadType": kind, "payload": base64.b64encode(payload).decode(), "signatures": signatures})


AUTHOR, STRANGER = Key("author"), Key("stranger")
TRUST = frozenset({AUTHOR.fingerprint})


def digests(data):
    return {"sha256": hashlib.sha256(data).hexdigest(), "blake3": blake3(data).hexdigest()}


def file(path, data, stored=None):
    return {"path": path, **digests(data), "size": len(data), "stored": stored}


def statement(predicate, files, kind="ledger"):
    subjects = [
        {"name": name, "digest": digests(data)} for name, data in (files or {"sealtrail://no-files": b""}).items()
    ]
    return compact(
        {
            "_type": "https://in-toto.io/Statement/v1",
            "subject": subjects,
            "predicateType": f"urn:sealtrail:{kind}:v1",
            "predicate": predicate,
        }
    )


@dataclass
class Draft:
    """`record` may be the JSON line itself. A seal's is its `purpose`, its `files`, and overrides of its predicate."""

    revision: str | None
    kind: str
    record: object = field(default_factory=dict)
    task: int | None = None
    ref: int | None = None
    payload: bytes = b""
    stored: bytes | None = None

    @property
    def body(self):
        line = self.record if isinstance(self.record, bytes) else compact(self.record)
        return line + b"\n" + self.payload if self.payload else line


def write(drafts, folder, key=AUTHOR, salt=0):
    """Makes `study.ledger` and its seal files. The same drafts and `salt` give the same bytes."""
    seals = folder / "study.seals"
    seals.mkdir(parents=True)
    rows, head, previous, number = [], bytes(32), None, 0
    for seq, draft in enumerate(drafts, 1):
        if draft.kind == "seal":
            number += 1
            stated = dict(draft.record)
            files = stated.pop("files", {})
            predicate = {"ledger": (rows[0][8] if rows else head).hex(), "size": seq - 1, "head": head.hex()}
            predicate |= {"previous": previous, "number": number, "revision": draft.revision, "time": TIME + seq}
            payload = statement(predicate | stated, files)
            previous, body = hashlib.sha256(payload).hexdigest(), b"{}\n" + key.envelope(payload)
            name = "-".join(filter(None, [f"{number:04}", draft.revision, stated["purpose"]]))
            (seals / f"{name.replace('/', '_')}.json").write_bytes(body[3:])
        else:
            body = draft.body
        header = seq, draft.revision, draft.kind, draft.task, draft.ref, TIME + seq
        salted = blake3(compact([salt, seq])).digest(16)
        digest = blake3(salted + body).digest()
        head = blake3(head + digest + compact(header)).digest()
        rows.append((*header, salted, digest, head, draft.stored or body))
    with closing(sqlite3.connect(":memory:")) as database:
        database.executescript(f"PRAGMA application_id=0x534C5452; PRAGMA user_version=2; {block('sql')}")
        with database:
            database.executemany("INSERT INTO events VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", rows)
        (folder / "study.ledger").write_bytes(database.serialize())
    return folder / "study.ledger"


def sql(path, query, *values):
    with closing(sqlite3.connect(path)) as database, database:
        database.execute("PRAGMA synchronous=OFF")
        return database.execute(query, values).fetchall()


def withhold(path, kinds=None, key=AUTHOR, files=None, **stated):
    """Turns a ledger whose bodies aren't packed into a public copy."""
    if kinds is None:
        kinds = {kind for (kind,) in sql(path, "SELECT kind FROM events")} - set(block("public").split())
    sql(path, f"UPDATE events SET salt = NULL, body = NULL WHERE kind IN ({','.join('?' * len(kinds))})", *kinds)
    hashes = [each.hex() for (each,) in sql(path, "SELECT hash FROM events ORDER BY seq")]
    predicate = {"ledger": hashes[0], "size": len(hashes), "head": hashes[-1], "withheld": sorted(kinds)}
    path.with_name("manifest.json").write_bytes(key.envelope(statement(predicate | stated, files, "export")))


class History:
    """Works out what an event has to state (refs, statuses, totals) with the second verifier's rules."""

    def __init__(self):
        self.drafts, self._events, self._revisions = [], [], {}
        self.state = None

    def add(self, kind, record=(), task=None, ref=None, payload=b"", *, outside=False):
        """Adds a legal event, and returns its seq."""
        draft = Draft(None if outside else self.state.name, kind, dict(record), task, ref, payload)
        self.drafts.append(draft)
        body = None if kind == "seal" else draft.body
        self._events.append(event := Event(len(self.drafts), draft.revision, kind, task, ref, 0, body))
        if not outside:
            self.state.seal(event, {}) if kind == "seal" else self.state.apply(event)
        return event.seq

    def seal(self, purpose, **stated):
        return self.add("seal", {"purpose": purpose, **stated})

    def registration(self, protocol=(), **more):
        source = file("study.py", SCRIPT, len(self.drafts) + 3)
        record = {"format": 2, "rules": 2, "sealtrail": "0", "command": ["study.py"], "protocol": dict(protocol)}
        record |= {"sources": [source], "python": "3", "platform": "any", "packages": {}, "project": "/study"}
        return record | {"seed": 1, "hash_seed": "1", **more}

    def register(self, protocol=(), **more):
        name = f"r{len(self._revisions) + 1}"
        self.state = self._revisions[name] = Revision(name, dict(self._revisions), self._events)
        self.add("registration", self.registration(protocol, **more), payload=b"study.py\0")
        self.add("protocol", {"rules": 2, "protocol": dict(protocol)})
        self.add("file", payload=SCRIPT)
        self.seal("registration", files={"study.py": SCRIPT})
        return self

    def start(self):
        self.add("start", self.state.next_start())
        return self

    def task(self, labels, parent=None, **step):
        number = len(self.state.tasks)
        self.add("task", {"labels": labels, **step}, number, self.state.tasks[parent].seq)
        return number

    def schedule(self, cells, task=None, **step):
        digest = blake3(b"\n".join(map(canonical, cells))).hexdigest(16)
        opening = self.add("schedule", {"size": len(cells), "digest": digest, "concurrency": 2, **step}, task)
        for labels in cells:
            self.add("task", {"labels": labels}, len(self.state.tasks), opening)

    def ask(self, payload=b"{}", task=None, record=ASK, **more):
        """Adds an intent if the rules admit it, and returns its seq or None."""
        intent = shaped(record | more, "intent")
        retries = self.state.retried(self.state.tasks[task], intent, payload)
        if self.state.admits(intent, retries):
            return self.add("intent", record | more, task, retries and retries.seq, payload)
        return None

    def answer(self, seq, kind="return", record=WHOLE, payload=b"{}", **more):
        call, record = self.state.calls[seq], record | more
        if kind == "return":
            record["late"] = self.state.is_late(call, record.get("microseconds", 0))
        return self.add(kind, record, call.task.number, seq, payload)

    def on(self, seq, kind, **record):
        return self.answer(seq, kind, record, b"")

    def terminal(self, number):
        task = self.state.tasks[number]
        return {"status": task.status(), "totals": self.state.totals(task.calls)}

    def end(self, number):
        self.add("terminal", self.terminal(number), number, self.state.tasks[number].seq)

    def lose_pending(self):
        for call in self.state.in_state("pending"):
            self.on(call.seq, "failure", lost=True)

    def stop(self):
        self.lose_pending()
        self.add("stop", {"reason": "failed", "totals": self.state.totals()})
        self.seal("stop")

    def closing(self, status="completed"):
        return {"status": status, "exit_code": 0, "unanswered": self.state.unanswered(), "totals": self.state.totals()}

    def close(self):
        state = self.state
        self.lose_pending()
        for call in state.in_state("held"):
            self.on(call.seq, "terminal", status=call.verdict() or "quarantined")
        for task in reversed(state.tasks.values()):
            if task.parent and task.state != "ended":
                self.end(task.number)
        self.add("close", self.closing("completed" if state.phase == "running" and not state.halted else "frozen"))
        self.seal("evidence", files={"study.py": SCRIPT})
        return self


LABELS = [1, "é\n", 0.1, 1e16, 1.5e-6, 1e-5, -0.0, None, {"$dict": [[2, 1], [1, 2]]}, {"b": [1.0], "a": True}]
REPLIES = [
    *[WHOLE] * 5,
    WHOLE | {"usage": {"input_tokens": 9, "output_tokens": 2, "cached_tokens": 4, "load_seconds": 0.001}},
    WHOLE | {"usage": {"input_tokens": 25, "output_tokens": 12, "cost_usd": 0.003}},
    WHOLE | {"usage": {"output_tokens": 1}},
    {"status": 200, "closed": True},
    {"status": 200, "id": "g"},
    *({"status": status} for status in (302, 400, 429, 500)),
]
SURROUNDINGS = [
    ("ambient", {"name": "time.time", "values": [1.5]}),
    ("tick", {"site": "study.py:1"}),
    ("overtaken", {"turn": 1, "microseconds": 50_000}),
    ("environment", {"name": "MODE", "value": None}),
    ("print", {"text": "hello\n"}),
    ("source", {"path": "study.py"}),
    ("input", {"path": "data/in.csv", "file": file("data/in.csv", b"1")}),
    ("write", {"path": "out.csv"}),
    ("output", {"path": "out.csv", "file": file("out.csv", b"2")}),
    ("cache", {"path": ".cache/tool"}),
    ("snapshot", {}),
    ("program", {"command": "ls", "key": "00", "role": "rerun"}),
    ("uncaptured", {"address": "db.test:5432"}),
    ("signin", {"method": "POST", "url": "https://login.test/token", "status": 200, "reply": "{}"}),
    ("exposure", {"places": [{"seq": 3, "spans": [[2, 14]]}]}),
    ("worker", {"name": "w", "python": "3", "platform": "any", "packages": {}}),
]
STEPS = [
    ("fact", {"name": "k", "value": {"$tuple": [1, 2]}}),
    ("score", {"name": "right", "value": 1}),
    ("score", {"name": "loss", "value": {"$float": "nan"}}),
    ("recall", {"action": "act", "labels": {}}),
    ("rejection", {"action": "act", "message": "no"}),
    ("abstention", {}),
    ("restart", {}),
]


class RandomHistory(History):
    """One or two revisions, each a random walk over everything that the rules allow."""

    def __init__(self, seed, length=45):
        super().__init__()
        self.random = random.Random(seed)
        self._reusable = []
        for index in range(self.random.choice([1, 1, 2])):
            self.register(self._protocol(), **({"reuse": "r1"} if index else {})).start()
            if index:
                self.add("origin", {"path": "data/in.csv", "revision": "r1"})
                self.add("_retirement", {"revision": "r1"}, outside=True)
            for _ in range(self.random.randrange(length // 3, length)):
                moves = [self._ask, self._answer, self._attest, self._step, self._task, self._end, self._rare]
                self.random.choices(moves, [9, 9, 5, 3, 2, 3, 3])[0]()
            if self._chance(0.3):
                self.stop()
            self.close()
            calls = self.state.calls.values()
            self._reusable = [call for call in calls if call.state == "returned" and call.reply.whole]

    def _chance(self, probability):
        return self.random.random() < probability

    def _protocol(self):
        pick = self.random.choice
        budgets = [{"calls": 8}, {"input_tokens": 120}, {"cost_usd": 0.007}, {"seconds_per_call": 1, "seconds": 9}]
        stop = {"on_ambiguous": pick(["stop", "stop", "resend", "resend", "freeze"])}
        stop |= {"max_retries": pick([None, None, 0, 1]), "max_missing_cells": pick([None, None, 1])}
        routes = [{"via": "response", "host": "Models.test.:443", "models": {"m": "m-1"}}, {"via": "ollama"}]
        return {
            "budget": pick([{}, {}, {}, {"output_tokens_per_call": 11}, *budgets]),
            "stop": stop,
            "prices": pick([{}, {"m": {"input": 0.15, "output": 0.6, "cached_input": 0.075}}]),
            **pick([{}, {}, ATTEST, {"attest": routes}]),
        }

    def _open_task(self):
        return self.random.choice([task.number for task in self.state.tasks.values() if task.state == "open"])

    def _place(self):
        actions = [call.seq for call in self.state.in_state("pending") if call.is_action]
        within = self.random.choice(actions) if actions and self._chance(0.3) else None
        born = self.random.choice([0, 0, 0, len(self.drafts)])
        return {"lane": self.random.choice(["", "", "t1"]), "born": born, "within": within}

    def _ask(self):
        pick, task = self.random.choice, self._open_task()
        if self._reusable and self._chance(0.5):
            first = self._reusable.pop()
            record = self.drafts[first.seq - 1].record | {"reserved": None, "within": None, "reused": first.seq}
            if seq := self.ask(self.drafts[first.seq - 1].payload, task, record):
                original = next(each for each in self.drafts if each.kind == "return" and each.ref == first.seq).record
                stated = {name: original.get(name, {} if name == "usage" else None) for name in _COPIED}
                self.answer(seq, payload=first.payload, **stated)
            return
        boundary = pick(["aa", "bb"])
        upload = ASK | {"asks_model": False, "headers": {"content-type": f"multipart/form-data; boundary={boundary}"}}
        unbounded = ASK | {"reserved": {"input_tokens": 20}}
        actions = [{"action": "act"}, {"action": "act", "key": pick("ab")}]
        record = pick([ASK, ASK, ASK, ASK, upload, unbounded, {"method": "GET", "url": URL}, *actions])
        payload = f"--{boundary}".encode() if record is upload else pick([b"[1]", b"[2]"])
        if not self.ask(payload, task, record | self._place()):
            refusal = {"request": "00" * 16, "reason": pick(["budget", "ambiguous", "retries"]), "message": "No."}
            self.add("refusal", refusal | {"ends": pick(["call", "cell", "cell", "run", "run", "revision"])}, task)

    def _answer(self):
        pick, state = self.random.choice, self.state
        if not (calls := state.in_state("pending") + (state.in_state("ambiguous") if self._chance(0.15) else [])):
            return
        call, took = pick(calls), pick([10, 2000, 2000, 700_000, 1_200_000])
        if call.state == "pending" and self._chance(0.25):
            self.on(call.seq, "failure", microseconds=took, **{pick(["unsent", "cancelled", "lost", "withheld"]): True})
        elif call.is_action:
            self.answer(call.seq, record=pick([{}, {}, {"error": {"type": "builtins:KeyError"}}]), payload=b"1")
        else:
            self.answer(call.seq, record=pick(REPLIES), payload=compact([call.seq]), microseconds=took)

    def _attest(self):
        for call in self.state.in_state("held")[:1]:
            if verdict := call.verdict():
                self.on(call.seq, "terminal", status=verdict)
            else:
                slot = self.random.randrange(call.metadata.slot + 1 if call.metadata else 0, len(call.route.poll))
                found = self.random.choice([*[FOUND] * 9, {}, {}, FOUND | {"model": "m-2"}, FOUND | {"id": "h"}])
                self.on(call.seq, "metadata", slot=slot, **found)

    def _step(self):
        if self._chance(0.4):
            self.add(*self.random.choice(SURROUNDINGS))
        else:
            kind, record = self.random.choice(STEPS)
            self.add(kind, record | self._place(), self._open_task())

    def _task(self):
        cells = [{"x": self.random.choice(LABELS), "n": n} for n in range(self.random.randrange(4))]
        if self._chance(0.5):
            self.schedule(cells, self._open_task(), **self._place())
        else:
            self.task({"n": len(self.state.tasks)}, self._open_task(), **self._place())

    def _end(self):
        if tasks := [task for task in self.state.tasks.values() if task.parent and task.state != "ended"]:
            task = self.random.choice(tasks)
            if task.state == "open" and self._chance(0.85):
                raised = {"error": {"type": "builtins:ValueError", "text": "no"}}
                self.add("result", self.random.choice([{"value": 1}, raised]), task.number)
            if self._chance(0.8):
                self.end(task.number)

    def _rare(self):
        state, roll = self.state, self.random.random()
        ended = [call for call in state.calls.values() if call.state != "pending"]
        keyed = [call for call in ended if call.intent.key and call.state == "returned" and not call.superseded]
        if roll < 0.55:
            self._resume()
        elif roll < 0.65 and ended:
            self.on(self.random.choice(ended).seq, "unseen")
        elif roll < 0.9 and keyed:
            self.add("resubmission", {"action": "act", "key": keyed[0].intent.key}, self._open_task(), keyed[0].seq)
        else:
            notes = [("note", {"text": "seen"}, None, None), ("unblind", {"revision": "r1"}, None, None)]
            self.add(
                *self.random.choice(notes + [("lookup", FOUND, None, call.seq) for call in ended[:1]]), outside=True
            )
            self.add("seal", {"purpose": "events"}, outside=True)

    def _resume(self):
        """After an orderly stop, or after a crash that leaves calls pending."""
        if self._chance(0.5):
            self.stop()
        while waiting := self.state.undecided():
            for call in waiting:
                self.on(call.seq, "decision", choice=self.random.choice(["resend", "resend", "abandon"]))
            self.seal("decision")
        self.start()
