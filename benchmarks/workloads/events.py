"""COUNT small events, written with sealtrail or with eventsourcing's bare SQLite recorder, or read with the latter."""

import json
import sys
from collections.abc import Iterator
from typing import Any


def bodies(count: int) -> Iterator[dict[str, Any]]:
    for n in range(count):
        yield {"n": n, "sensor": f"probe-{n % 97}", "value": n * 0.37, "ok": n % 3 > 0, "note": "within range"}


mode, count = sys.argv[1], int(sys.argv[2])
if mode == "ledger":
    from ledger import Ledger

    with Ledger("study.ledger", create=True) as ledger:
        ledger.extend(("reading", body) for body in bodies(count))
else:
    from uuid import UUID

    from eventsourcing.persistence import StoredEvent
    from eventsourcing.sqlite import SQLiteAggregateRecorder, SQLiteDatastore

    recorder, origin = SQLiteAggregateRecorder(SQLiteDatastore("events.sqlite")), UUID(int=1)
    if mode == "write":
        recorder.create_table()
        recorder.insert_events(
            [StoredEvent(origin, n, "reading", json.dumps(body).encode()) for n, body in enumerate(bodies(count))]
        )
    else:
        print(sum(len(json.loads(event.state)) for event in recorder.select_events(origin)))
