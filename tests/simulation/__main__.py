"""`python -m tests.simulation SEED` plays one history, and prints its study and its events."""

import sys

from tests.simulation.history import History

history = History(int(sys.argv[1]))
try:
    history.play()
finally:
    print(history.plan)
    for event in history.disk.events:
        print(event.seq, event.kind, f"task={event.task}", f"ref={event.ref}", event.data[:400].decode())
