"""A disk that is full, read-only, or fails at one system call."""

import os
import re
import resource
import shutil
import subprocess
from collections import Counter
from contextlib import suppress
from functools import partial

import pytest

from tests.faults import studies
from tests.faults.history import RUN, History, kill
from tests.support.project import BIN
from tests.support.sizes import sized

CALLS = 2
CHANGES = "write,pwrite64,fsync,fdatasync,ftruncate,truncate,/^(link|rename|unlink|mkdir)(at2?)?$"
FAULTS = {"once": "error=EIO:when={}", "for good": "error=ENOSPC:when={}+", "kill": "signal=KILL:when={}"}


@pytest.fixture(scope="module")
def strace():
    if not shutil.which("strace") or subprocess.run(["strace", "true"], capture_output=True).returncode:
        pytest.skip("strace is missing, or may not trace here")

    def traced(history, *options):
        log = history.project.folder.with_suffix(".trace")
        code, said = run(history, "strace", "-qq", "-y", "-o", log, *options)
        return code, said, log.read_text(errors="replace").splitlines()

    return traced


@pytest.fixture
def small_disk(tmp_path):
    disk = tmp_path / "disk"
    disk.mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=2m", "tmpfs", disk], capture_output=True).returncode:
        pytest.skip("a tmpfs can't be mounted here")
    yield disk
    subprocess.run(["umount", disk], check=True)


def run(history, *prefix, command=RUN, **options):
    done = subprocess.run(
        [*prefix, BIN / command[0], *command[1:]],
        cwd=history.project.folder,
        env=history.project.env,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=90,
        **options,
    )
    history.check(command, done.returncode, done.stdout)
    return done.returncode, done.stdout


def assert_one_clear_error(history, code, said):
    errors = re.findall(r"^Error: .*", said, re.MULTILINE)
    assert code == 2 and len(errors) == 1, history.said
    assert re.search("space|disk|--ledger", errors[0]) and "damaged" not in errors[0], history.said
    assert not history.completed or "r1 is completed" in errors[0], history.said


def fill(disk, leaving=0):
    with suppress(OSError), open(disk / "filler", "wb", buffering=0) as file:
        while True:
            file.write(bytes(1 << 16))
    os.truncate(disk / "filler", (disk / "filler").stat().st_size - leaving)


def test_the_disk_fills_in_the_middle_of_a_run(small_disk, provider, launcher, unbroken):
    expected, history = unbroken("sequential", 3), History(small_disk / "study", provider, launcher, "sequential", 3)
    provider.handler = lambda request, reply: studies.serve(
        request, reply, lambda: request.number == 2 and fill(small_disk)
    )
    code, said = history.command(RUN)
    assert_one_clear_error(history, code, said)
    assert "run the same command again" in said and history.arrived.total() == 2
    assert launcher.run(history.project, ("ledger", "verify"))[0] == 3
    assert history.command(RUN)[0] in (2, 3) and history.arrived.total() == 2
    (small_disk / "filler").unlink()
    history.finish(expected)
    assert list(history.arrived.values()) == [1, 2, 1]


@pytest.mark.heavy
@pytest.mark.parametrize("pages", range(0, 48, sized(6, 1)))
def test_a_disk_with_any_room_left(small_disk, provider, launcher, unbroken, pages):
    expected, history = unbroken("sequential", 3), History(small_disk / "study", provider, launcher, "sequential", 3)
    fill(small_disk, leaving=pages * 4096)
    code, said = history.command(RUN)
    if code:
        assert_one_clear_error(history, code, said)
    (small_disk / "filler").unlink()
    history.finish(expected)


def test_a_limit_on_the_size_of_files(begin, unbroken):
    history = begin("sequential", 12)
    code, said = run(
        history,
        command=("ledger", "run", "--new", "study.py"),
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000)),
    )
    assert_one_clear_error(history, code, said)
    assert "Leave --new out" in said
    assert 0 < history.arrived.total() < 12
    history.finish(unbroken("sequential", 12))


def test_a_read_only_disk_is_read_and_not_run_on(small_disk, provider, launcher, unbroken):
    expected, history = unbroken("sequential", 3), History(small_disk / "study", provider, launcher, "sequential", 3)

    def remount(mode):
        subprocess.run(["mount", "-o", f"remount,{mode}", small_disk], check=True)

    history.run(kill("after commit .*return", 2))
    remount("ro")
    assert_one_clear_error(history, *history.command(RUN))
    assert history.arrived.total() == 2
    assert launcher.run(history.project, ("ledger", "verify"))[0] == 3
    remount("rw")
    history.run()
    remount("ro")
    history.finish(expected)


def share_of(places, fault):
    """Every place in the long form. Otherwise one in nine of each system call's, other ones for each fault."""
    step, by_name = sized(9, 1), {}
    for place in places:
        by_name.setdefault(place[0], []).append(place)
    start = 3 * list(FAULTS).index(fault)
    return [place for each in by_name.values() for place in each[start % min(step, len(each)) :: step]]


def fail_in_turn(strace, start, expected, fault, choose):
    """Makes each call fail that changes the project, each in a history of its own. Returns how many did."""
    run(start())  # makes the signing key, so that the later runs count their calls alike
    model, numbers, places = start(), Counter(), []
    for line in strace(model, "-e", f"trace={CHANGES}")[2]:
        name = line.partition("(")[0]
        numbers[name] += 1
        if re.search(rf'{model.project.folder}|^\w+\((AT_FDCWD\S*, )?"[^/]', line):
            places.append((name, numbers[name]))
    struck, failures = 0, []
    for name, number in choose(places):
        history = start()
        # Failing every later `write` would also silence the message.
        rule = FAULTS["once" if (name, fault) == ("write", "for good") else fault].format(number)
        try:
            code, said, trace = strace(history, "-e", f"trace={name}", "-e", f"inject={name}:{rule}")
            struck += any("(INJECTED)" in line or "killed by SIGKILL" in line for line in trace)
            if code and fault != "kill":
                assert_one_clear_error(history, code, said)
            history.finish(expected)
        except Exception as error:
            failures.append(f"{name} number {number}: {error}")
    assert not failures, "\n\n".join(failures)
    return struck


def test_the_last_sync_and_link_of_each_kind_fail(strace, begin, unbroken):
    def last(places):
        return [place for place in dict(places).items() if re.match("link|f.*sync", place[0])]

    assert fail_in_turn(strace, lambda: begin("sequential", CALLS), unbroken("sequential", CALLS), "once", last) >= 2


def test_a_kill_while_sqlite_switches_its_journal_mode(strace, begin, unbroken):
    history = begin("sequential", CALLS)
    journal = history.project / "study.ledger-journal"
    strace(history, "-P", journal, "-e", "inject=/^unlink:signal=KILL:when=2")
    assert journal.exists() and history.completed
    history.finish(unbroken("sequential", CALLS))


def test_a_kill_before_the_first_frame_of_sqlites_log(strace, begin, unbroken):
    history = begin("sequential", CALLS)
    log = history.project / "study.ledger-wal"
    strace(history, "-P", log, "-e", "inject=pwrite64:signal=KILL:when=2")
    assert log.stat().st_size == 32
    history.finish(unbroken("sequential", CALLS))


def test_a_full_disk_as_a_resume_opens_the_ledger_is_not_called_damage(strace, begin, unbroken):
    history = begin("sequential", CALLS)
    history.run(kill("after commit .*return"))
    code, said, _ = strace(history, "-e", "inject=pwrite64:error=ENOSPC")
    assert_one_clear_error(history, code, said)
    history.finish(unbroken("sequential", CALLS))


@pytest.mark.heavy
@pytest.mark.parametrize("fault", FAULTS)
def test_each_write_sync_and_link_of_a_run_fails_in_turn(strace, begin, unbroken, fault):
    start, expected = partial(begin, "sequential", CALLS), unbroken("sequential", CALLS)
    struck = fail_in_turn(strace, start, expected, fault, partial(share_of, fault=fault))
    print(f"run, {fault}: {struck} faults")
    assert struck > sized(10, 50)


@pytest.mark.heavy
@pytest.mark.parametrize("fault", ["for good", "kill"])
def test_each_write_sync_and_rename_of_a_resume_fails_in_turn(strace, begin, unbroken, fault):
    def crashed():
        history = begin("files", 3)
        history.run(kill("after commit .*return", 2))
        return history

    def all_but_most_pages(places):
        return share_of([(name, number) for name, number in places if name != "pwrite64" or number % 4 == 0], fault)

    struck = fail_in_turn(strace, crashed, unbroken("files", 3), fault, all_but_most_pages)
    print(f"resume, {fault}: {struck} faults")
    assert struck > sized(5, 20)


@pytest.mark.parametrize("study", ["sequential", "streamed"])
def test_an_intent_is_synced_before_the_send_and_a_return_before_the_study_has_it(strace, begin, study):
    history = begin(study, 3)
    calls = "trace=pwrite64,fsync,fdatasync,write,sendto"
    code, _, trace = strace(history, "-f", "-s", "5000", "-e", calls)
    assert code == 0
    written, synced, syncing, checked = "", "", set(), Counter()
    for line in trace:
        process, _, call = line.partition(" ")
        if "pwrite64(" in call and "ledger-wal>" in call:
            written += call
        elif re.search(r"sync\(\d+<[^>]*ledger-wal>", call):
            syncing.add(process)
        if process in syncing and call.endswith("= 0"):
            syncing.remove(process)
            synced = written
        # A row's kind is stored as it is, after its revision, and before the packed body.
        for sign, kind in (('"POST /v1', "r1intent"), (r'"\nsaw q', "r1return")):
            if sign in call and "pwrite64(" not in call:
                checked[kind] += 1
                rows = set(re.findall(rf"{kind}.{{60}}", synced))
                assert len(rows) >= checked[kind], f"{kind} number {checked[kind]} wasn't synced before {call[:200]}"
    assert checked == {"r1intent": 3, "r1return": 3}
