"""A second verifier, which follows SPEC.md and imports nothing of sealtrail's.

It takes its record shapes and tables from SPEC.md itself. It favours clarity over speed, holds every body
in memory, and doesn't look for files added under a manifest's scopes.

    python -m tests.spec.verifier study.ledger FINGERPRINT...
"""

import base64
import hashlib
import json
import re
import sqlite3
import sys
import zlib
from contextlib import closing
from pathlib import Path

import zstandard
from blake3 import blake3
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

from tests.spec.notation import Bad, block, compact, need, parse, plain_path, shaped
from tests.spec.orders import Event, PublicRevision, Revision

PAYLOAD_TYPE = "application/vnd.in-toto+json"
PURPOSES = {"registered": ["registration"], "stopping": ["stop", "decision"], "closing": ["evidence"]}
NO_FILES = {"sealtrail://no-files": (hashlib.sha256().hexdigest(), blake3().hexdigest())}
FAULTS = (Bad, ValueError, TypeError, LookupError, AttributeError, ArithmeticError, RecursionError)


def unpack(stored, earlier):
    """The body and its depth. `earlier` has that pair for each event before it."""
    if stored[:1] != b"\0":
        return stored, 0
    need(zlib.crc32(stored[5:]).to_bytes(4, "big") == stored[1:5])
    plan, _, frame = stored[5:].partition(b"\n")
    distances, copies = json.loads(plan)
    need(len(distances) <= 2 and len(copies) <= 1024 and all(1 <= each <= len(earlier) for each in distances))
    bases = [earlier[-distance][0] for distance in distances]
    depth = max((earlier[-distance][1] + 1 for distance in distances), default=0)
    tails = b"".join(base[-4096:] for base in bases)
    dictionary = zstandard.ZstdCompressionDict(tails, dict_type=zstandard.DICT_TYPE_RAWCONTENT) if tails else None
    try:
        stated = zstandard.frame_content_size(frame)
        size = stated + sum(length for _, _, length in copies)
        need(stated >= 0 and size <= 256 << 20 and size // 4096 <= len(stored) and depth <= 1024)
        literal = zstandard.ZstdDecompressor(dict_data=dictionary).decompress(frame, allow_extra_data=False)
    except zstandard.ZstdError as error:
        raise Bad from error
    body = b""
    for count, offset, length in copies:
        need(min(count, offset, length) >= 0 and count <= len(literal) and offset + length <= len(bases[0]))
        body, literal = body + literal[:count] + bases[0][offset : offset + length], literal[count:]
    body += literal
    need(len(body.partition(b"\n")[0]) // 256 <= len(stored))
    return body, depth


def strict_json(data, keys):
    def unique(pairs):
        need(len(dict(pairs)) == len(pairs))
        return dict(pairs)

    value = json.loads(data.decode("utf-8-sig"), object_pairs_hook=unique)
    need(set(value) == keys)
    return value


def unbase64(text):
    standard = text.replace("-", "+").replace("_", "/") if not {"+", "/"} & set(text) else text
    data = base64.b64decode(standard + "==")
    need(standard in (base64.b64encode(data).decode(), base64.b64encode(data).decode().rstrip("=")))
    return data


def holds(signature, signed):
    try:
        need(set(signature) == {"keyid", "sig"} and re.fullmatch("ed25519:[0-9a-f]{64}", signature["keyid"]))
        key = Ed25519PublicKey.from_public_bytes(bytes.fromhex(signature["keyid"][8:]))
        key.verify(unbase64(signature["sig"]), signed)
    except (*FAULTS, InvalidSignature):
        return False
    return True


def open_seal(text, type_uri="urn:sealtrail:ledger:v1", shape="Predicate"):
    """Its predicate, its files, its digest and its signers."""
    envelope = strict_json(text, {"payloadType", "payload", "signatures"})
    need(envelope["payloadType"] == PAYLOAD_TYPE and len(envelope["signatures"]) <= 16)
    payload = unbase64(envelope["payload"])
    signed = f"DSSEv1 {len(PAYLOAD_TYPE)} {PAYLOAD_TYPE} {len(payload)} ".encode() + payload
    signers = [each["keyid"] for each in envelope["signatures"] if holds(each, signed)]
    need(signers)
    statement = strict_json(payload, {"_type", "subject", "predicateType", "predicate"})
    need((statement["_type"], statement["predicateType"]) == ("https://in-toto.io/Statement/v1", type_uri))
    files = {each["name"]: (each["digest"]["sha256"], each["digest"]["blake3"]) for each in statement["subject"]}
    need(0 < len(files) == len(statement["subject"]))
    files = {} if files == NO_FILES else files
    predicate = shaped(statement["predicate"], shape)
    way_up = r"^(\.\./)*" if any(glob.startswith("../") for glob in predicate.scopes) else "^"
    need(all(plain_path(re.sub(way_up, "", name)) and len(name) <= 4096 for name in files))
    return predicate, files, hashlib.sha256(payload).hexdigest(), signers


def file_name(predicate):
    return "-".join(filter(None, [f"{predicate.number:04}", predicate.revision, predicate.purpose])) + ".json"


class Check:
    def __init__(self, path, trust):
        self.path, self.trust = path, set(trust)
        self.events, self.hashes, self.bodies = [], [], []
        self.revisions, self.seals, self.signers = {}, {}, set()
        self.revision = None

    def chain(self, row):
        seq, revision, kind, task, ref, time, salt, digest, stored_hash, stored = row
        need(seq == len(self.events) + 1 and type(kind) is str and type(time) is int and len(digest) == 32)
        need(type(revision) in (str, type(None)) and {type(task), type(ref)} <= {int, type(None)})
        previous = self.hashes[-1] if self.hashes else bytes(32)
        need(blake3(previous + digest + compact(row[:6])).digest() == stored_hash)
        body, depth = (None, 0) if stored is None else unpack(stored, self.bodies)
        need(salt is None if body is None else len(salt) == 16 and blake3(salt + body).digest() == digest)
        self.events.append(Event(seq, revision, kind, task, ref, time, body))
        self.hashes.append(stored_hash)
        self.bodies.append((body, depth))

    def order(self, event):
        if event.kind == "seal":
            self.seal(event)
        elif event.revision is None:
            self.outside(event)
        else:
            if self.revision is None or event.revision != self.revision.name:
                need(self.revision is None or self.revision.phase == "closed")
                need(event.revision == f"r{len(self.revisions) + 1}")
                sort = PublicRevision if event.body is None else Revision
                self.revision = sort(event.revision, dict(self.revisions), self.events)
                self.revisions[event.revision] = self.revision
            self.revision.apply(event)

    def outside(self, event):
        need(event.kind not in ("registration", "close"))
        if event.kind == "lookup":
            need(0 < event.ref < event.seq)
            need(self.events[event.ref - 1].kind == "intent" and self.events[event.ref - 1].revision is not None)
        if event.kind in ("lookup", "unblind", "_retirement") and event.body is not None:
            record = parse(event)
            need(event.kind == "lookup" or record.revision in self.revisions)
            need(event.kind != "_retirement" or self.revisions[record.revision].phase == "closed")

    def seal(self, event):
        need(event.body.startswith(b"{}\n") and event.seq > 1)
        stated, files, digest, (signer, *_) = open_seal(event.payload)
        need((stated.ledger, stated.size, stated.head) == (self.hashes[0].hex(), event.seq - 1, self.hashes[-2].hex()))
        need((stated.number, stated.previous) == (len(self.seals) + 1, next(reversed(self.seals), None)))
        need((stated.revision, stated.time, None, None) == (event.revision, event.time, event.task, event.ref))
        need({*(stated.current or ()), *stated.outputs} <= self.revisions.keys())
        need(re.fullmatch("[a-z]{1,32}", stated.purpose))
        if event.revision is None:
            need(not files and not any(stated.purpose in each for each in PURPOSES.values()))
        else:
            need(event.revision == self.revision.name and stated.purpose in PURPOSES[self.revision.phase])
            self.revision.seal(event, files)
        self.seals[digest] = file_name(stated), signer
        self.signers.add(signer)

    def withheld(self, rows):
        """The faults of the bodies that are missing so far: each one's seq, or None."""
        whole = [event.revision for event in self.events if event.kind == "registration" and event.body is not None]
        missing, first = [event for event in self.events if event.body is None], {}
        for event in missing:
            if event.kind != "file" or event.revision not in whole:
                first.setdefault(event.kind, event.seq)
        path, earliest = self.path.with_name("manifest.json"), [event.seq for event in missing[:1]]
        if not missing or not path.is_file():
            return earliest
        try:
            manifest, files, _, signers = open_seal(path.read_bytes(), "urn:sealtrail:export:v1", "Manifest")
        except FAULTS:
            return [None]
        if (manifest.ledger, manifest.size, manifest.head) != (rows[0][8].hex(), len(rows), rows[-1][8].hex()):
            return earliest
        if (self.trust | self.signers).isdisjoint(signers):
            self.signers.add(signers[0])
        present = {row[2] for row in rows if row[9] is not None and row[1] not in whole} - {"file" if whole else None}
        allowed = set(manifest.withheld) - set(block("public").split()) - present
        faults = [seq for kind, seq in first.items() if kind not in allowed]
        faults = faults or (earliest if manifest.whole != whole else [])
        for name, (_, digest) in files.items():
            file = path.parent / name
            if not file.is_file() or blake3(file.read_bytes()).hexdigest() != digest:
                faults.append(None)
        return faults

    def seal_files(self):
        """Their faults, and the names of the seals that lack a file."""
        unreadable, foreign, missing = [], [], {name for name, _ in self.seals.values()}
        for path in sorted(self.path.with_suffix(".seals").glob("[0-9]*.json")):
            try:
                stated, _, digest, signers = open_seal(path.read_bytes())
                need(digest not in self.seals or self.seals[digest][1] in signers)
            except (*FAULTS, OSError):
                unreadable.append(None)
                continue
            if digest in self.seals:
                missing -= {path.name} & {self.seals[digest][0]}
            elif self.hashes and stated.ledger != self.hashes[0].hex():
                foreign.append(None)
            else:
                foreign.append(min(stated.size, len(self.events)) + 1)
        return unreadable + foreign, missing

    def run(self, rows):
        faults = []
        for seq, row in enumerate(rows, 1):
            try:
                self.chain(row)
            except FAULTS:
                return "broken", seq
            try:
                self.order(self.events[-1])
            except FAULTS:
                faults = [seq]
                break
        in_files, missing = self.seal_files()
        if faults := self.withheld(rows) + faults + in_files:
            return "broken", faults[0]
        sealed = self.events and self.events[-1].kind == "seal"
        return "holds" if sealed and not missing and self.signers <= self.trust else "unproven", None


def verify(path, trust):
    """The verdict, and the first bad event's seq or None."""
    start = path.read_bytes()[:100] if path.is_file() else b""
    if (start[:16], start[68:72]) != (b"SQLite format 3\0", b"SLTR") or int.from_bytes(start[60:64]) not in (1, 2):
        return "unusable", None
    try:
        with closing(sqlite3.connect(f"{path.resolve().as_uri()}?mode=ro", uri=True)) as database:
            need(database.execute("SELECT sql FROM sqlite_master").fetchall() == [(block("sql").strip(),)])
            need(database.execute("PRAGMA quick_check").fetchall() == [("ok",)])
            rows = database.execute("SELECT * FROM events ORDER BY seq").fetchall()
    except (sqlite3.Error, Bad):
        return "broken", None
    return Check(path, trust).run(rows)


if __name__ == "__main__":
    print(*verify(Path(sys.argv[1]), sys.argv[2:]))
