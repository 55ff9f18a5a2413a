"""A study process's connection to its runner."""

import random
import subprocess
import sys

import pytest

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


HANDLER = """
import asyncio, signal, socket, sys, threading, time
from ledger.tap.link import Link
from ledger.tap.loops import await_callback
from ledger.wire import frames, messages, replies

def answer_both_at_once():
    stream = runner.accept()[0]
    stream.recv(1000)
    time.sleep(0.2)
    signal.pthread_kill(threading.main_thread().ident, signal.SIGUSR1)
    stream.recv(1000)
    stream.sendall(frames.frame(replies.Ok(1)) + frames.frame(replies.Ok(2)))
    threading.Event().wait()

async def awaited():
    loop = asyncio.get_running_loop()
    return await await_callback(loop, lambda then: link.ask_on(loop, messages.Admit(), then))

runner, link = socket.create_server("socket", family=socket.AF_UNIX), Link("socket", list)
ask = {"blocking": lambda: link.ask(messages.Admit()), "awaited": lambda: asyncio.run(awaited())}[sys.argv[1]]
signal.signal(signal.SIGUSR1, lambda *_: print(ask().id))
threading.Thread(target=answer_both_at_once, daemon=True).start()
print(link.ask(messages.Admit()).id)
"""


@pytest.mark.parametrize("way", ["blocking", "awaited"])
def test_a_signal_handler_may_read_the_reply_that_its_thread_waits_for(tmp_path, way):
    assert subprocess.check_output([sys.executable, "-c", HANDLER, way], cwd=tmp_path, timeout=30) == b"2\n1\n"


LOOPS = """
import asyncio, multiprocessing, threading, ledger

@ledger.action
async def awaited(name):
    return name

@ledger.action
def blocking(name):
    return name

async def some(name):
    return await asyncio.gather(*(awaited(f"{name} {n}") for n in range(20)))
"""


def test_event_loops_and_threads_read_for_each_other(project):
    project.study(
        """
        loops = [threading.Thread(target=asyncio.run, args=[some(name)]) for name in "ab"]
        plain = threading.Thread(target=lambda: [blocking(n) for n in range(20)])
        [each.start() for each in (*loops, plain)]
        [each.join() for each in (*loops, plain)]
        """,
        LOOPS,
    )
    project.run()
    assert project.replay()["accepted_replays_inert"] == 60


def test_a_forked_child_may_use_its_parents_loop(project):
    project.study(
        """
        loop = asyncio.new_event_loop()
        loop.run_until_complete(some("before"))
        child = multiprocessing.get_context("fork").Process(target=lambda: loop.run_until_complete(some("child")))
        child.start()
        child.join()
        loop.run_until_complete(some("after"))
        """,
        LOOPS,
    )
    project.run()
    assert project.replay()["accepted_replays_inert"] == 60


SIGNALLED = """
import signal, sys, ledger

@ledger.action
def paid(text):
    sys.setprofile(signal_at_next_send)
    return text

@ledger.action
def in_handler():
    return "done"

def signal_at_next_send(frame, event, function):
    if event == "c_call" and function.__name__ == "sendall":
        sys.setprofile(None)
        signal.raise_signal(number)
"""


@pytest.mark.parametrize("name", ["SIGUSR1", "SIGINT"])
def test_a_signal_handler_that_interrupts_a_send_may_wait_for_a_reply(project, name):
    project.study(
        f"""
        number, handler = signal.{name}, lambda *_: print(in_handler())
        signal.signal(number, handler)
        print(paid("reply"))
        assert signal.getsignal(number) is signal.signal(number, signal.SIG_IGN) is handler
        """,
        SIGNALLED,
    )
    assert project.run().stdout == "done\nreply\n"


def test_what_a_signal_handler_raises_in_a_send_loses_no_result(project):
    project.study(
        """
        def give_up(*_):
            raise TimeoutError

        signal.signal(number := signal.SIGALRM, give_up)
        try:
            paid("reply")
        except TimeoutError:
            print([each.result for each in ledger.recall(paid)])
        """,
        SIGNALLED,
    )
    assert project.run().stdout == "['reply']\n"


def test_what_a_signal_handler_raises_drops_no_reply_of_another_thread(project):
    project.study(
        """
        import faulthandler, random

        def give_up(*_):
            if armed:
                raise TimeoutError

        def work(name):
            while not done:
                blocking(name)

        faulthandler.dump_traceback_later(120, exit=True)
        signal.signal(signal.SIGALRM, give_up)
        armed, done, draw, timeouts = False, False, random.Random(0), 0
        threads = [threading.Thread(target=work, args=[name]) for name in "abc"]
        [each.start() for each in threads]
        while timeouts < 2000:
            try:
                armed = True
                signal.setitimer(signal.ITIMER_REAL, draw.uniform(0.0001, 0.002))
                blocking("timed")
                armed = False
            except TimeoutError:
                armed, timeouts = False, timeouts + 1
        done = True
        [each.join() for each in threads]
        print("all answered")
        """,
        f"import signal{LOOPS}",
    )
    assert project.run().stdout == "all answered\n"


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
