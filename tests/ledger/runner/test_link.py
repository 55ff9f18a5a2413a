"""A study process's connection to its runner."""

import random
import subprocess
import sys

from ledger.wire.frames import Frames, frame, reply_decoder
from ledger.wire.replies import Chunk

RACE = """
import os, socket, threading
from ledger.wire import messages as wire
from ledger.tap.link import Link

class Racing(Link):
    def _connection(self):
        if threading.get_ident() != threading.main_thread().ident and not posted:
            posted.append(True)
            self.post(wire.Note(kind="meanwhile", line=b""))
        return super()._connection()

posted = []
runner = socket.create_server("socket", family=socket.AF_UNIX)
Racing("socket", list).ask_on(None, wire.Admit(), print)
stream, received = runner.accept()[0], b""
stream.settimeout(10)
while b"meanwhile" not in received:
    received += stream.recv(1000)
os._exit(0)
"""


def test_a_message_posted_while_the_reading_thread_starts_is_sent(tmp_path):
    assert subprocess.run([sys.executable, "-c", RACE], cwd=tmp_path, check=False).returncode == 0


def test_frames_come_back_whole_wherever_the_stream_is_cut():
    for seed in range(300):
        draw = random.Random(seed)
        sent = [Chunk(n, draw.randbytes(draw.choice([0, 3, 40, 900]))) for n in range(8)]
        stream, frames, received = b"".join(map(frame, sent)), Frames(), []
        while stream:
            cut = draw.choice([1, 2, 5, 60, 2000])
            received += map(reply_decoder(), frames.feed(stream[:cut]))
            stream = stream[cut:]
        assert received == sent, seed
