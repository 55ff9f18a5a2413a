"""The other end of `replay.apart`: reads a job on standard input, and writes its receipt or an error."""

import sys
from pathlib import Path

import msgspec

from replay.apart import Job
from replay.receipt import Receipt
from replay.run import replay
from seals.errors import Unusable

if __name__ == "__main__":
    job = msgspec.json.decode(sys.stdin.buffer.read(), type=Job, dec_hook=lambda _, text: Path(text))
    answer: Receipt | str
    try:
        (answer,) = replay(job.ledger, job.name, job.trust, job.options)
    except Unusable as error:
        answer = str(error)
    sys.stdout.buffer.write(msgspec.json.encode(answer))
