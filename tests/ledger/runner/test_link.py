"""A study process's connection to its runner."""

import subprocess
import sys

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
