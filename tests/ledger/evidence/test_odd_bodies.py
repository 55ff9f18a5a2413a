"""Someone else's ledger, well chained and sealed, whose bodies hold what no recorder would write.

Every command ends with a verdict or one clear refusal, and touches nothing outside its folder.
"""

import copy
import json
import random
import shutil
import sys
import traceback

import pytest
from click.testing import CliRunner

from ledger.cli import cli
from ledger.values import from_tree
from seals.errors import Unusable
from tests.spec.notation import FIELDS, compact
from tests.spec.verdicts import HOLDS, ours
from tests.support.histories import Draft, RandomHistory, write
from tests.support.sizes import sized


def nested(depth, wrap=lambda inner: [inner]):
    tree = 1
    for _ in range(depth):
        tree = wrap(tree)
    return tree


TREES = [
    {"$nothing": 1},
    {"$int": "0x" + "f" * 5000},
    10**400,
    {"$float": "inf"},
    1e308,
    {"$str": [0xD800]},
    {"$decimal": "sNaN"},
    {"$fraction": ["1e999999999", None]},
    {"$range": [0, 2**62, 1]},
    {"$array": ["<U99999999", [200], ["a"] * 200]},
    {"$array": ["<f8", [2**40, 0], []]},
    {"$dict": [[[1], 2]]},
    {"$dataclass": {"type": "planted:Thing", "fields": {}}},
    nested(90),
    nested(400),
    nested(400, lambda inner: {"k": inner}),
    nested(200, lambda inner: {"$tuple": [inner]}),
]
ODD = {
    "tree": [*TREES, *({"n": tree} for tree in TREES)],
    "[tree]": [[], *([tree] for tree in TREES)],
    "text": ["", "\0", "\x1b[2J[/b]{0}%s", "http://[", "a:b:c", "../outside/kept.txt", "x" * 5000],
    "[text]": [[], [""], ["\0"], ["-m"], ["../outside"], ["[", "!", "\\"]],
    "{text}": [{"": "\0"}, {"content-type": "multipart/x; boundary=\0"}],
    "int": [-1, 0, 10**6, 10**30, 10**400],
    "count": [0, 2**63 - 1],
    "[count]": [[2**63 - 1], [0, 0]],
    "[(text,text)]": [[["content-encoding", "gzip, zstd"], ["content-length", "-1"], ["\0", "é\n"]]],
    "bool": [True, False],
    "Raised": [{"type": "planted:Thing"}, *({"type": "builtins:ValueError", "state": tree} for tree in TREES[:3])],
    "Timing": [{"rest": 2**63 - 1}],
}
PAYLOADS = [b"", b"\xff\0", b"[" * 5000, b"../outside/kept.txt\0/\0", *map(compact, TREES)]
PAYLOADS += [b'{"messages":[%b]}' % each for each in (b"1", b'{"role":[],"content":"\\ud800"}', compact(nested(400)))]


def drafts_of(project):
    """The recorded events. Seals list no file, so that they stay true whatever else changes."""
    events = project.events()
    purposes = iter(["registration", "evidence", "note"])
    return [
        Draft(event.revision, "seal", {"purpose": next(purposes)})
        if event.kind == "seal"
        else Draft(
            event.revision, event.kind, json.loads(event.data.partition(b"\n")[0]), event.task, event.ref, event.payload
        )
        for event in events
    ]


def oddities(drafts):
    """Each field and payload of one event of each kind, with each odd value of its type."""
    for at in {draft.kind: at for at, draft in enumerate(drafts) if draft.kind != "seal"}.values():
        draft = drafts[at]
        for _, name, sort, _ in FIELDS.get(draft.kind, [(0, "text", "tree", 0), (0, "after", "tree", 0)]):
            yield from ((at, name, value) for value in ODD.get(sort.rstrip("?"), []))
        if draft.payload:
            yield from ((at, None, payload) for payload in PAYLOADS)


def plant(drafts, oddity, folder):
    at, name, value = oddity
    drafts = [*drafts[:at], draft := copy.copy(drafts[at]), *drafts[at + 1 :]]
    if name is None:
        draft.payload = value
    else:
        draft.record = draft.record | {name: value}
    shutil.rmtree(folder / "study.seals")
    write(drafts, folder)
    return f"{draft.kind}.{name or 'payload'} = {str(value)[:50]}"


@pytest.fixture
def watched(recorded, tmp_path, monkeypatch):
    """A project with a module that no reader may import, beside a folder that nothing may change."""
    (tmp_path / "outside").mkdir()
    (tmp_path / "outside/kept.txt").write_text("kept")
    recorded.write("planted.py", "raise SystemExit('imported')")
    monkeypatch.chdir(recorded.folder)
    monkeypatch.syspath_prepend(recorded.folder)
    yield recorded
    assert "planted" not in sys.modules
    assert {path.name: path.read_text() for path in (tmp_path / "outside").iterdir()} == {"kept.txt": "kept"}


def crash(*arguments):
    error = CliRunner().invoke(cli, list(map(str, arguments))).exception
    if error is None or isinstance(error, Unusable) or (isinstance(error, SystemExit) and error.code in (1, 2, 3)):
        return None
    place = [frame for frame in traceback.extract_tb(error.__traceback__) if "/ledger/" in frame.filename][-1]
    return f"{arguments[0]}: {error!r:.90} at {place.filename.rpartition('/ledger/')[2]}:{place.lineno}"


@pytest.mark.parametrize("share", [0.005, pytest.param(sized(0.15, 1), marks=pytest.mark.heavy)])
@pytest.mark.parametrize("source", ["recorded", "generated"])
def test_reading_commands_never_crash(watched, tmp_path, source, share):
    drafts = drafts_of(watched) if source == "recorded" else richest_history().drafts
    other = write(drafts, tmp_path / "other")
    assert ours(other) == HOLDS
    cases, crashes = list(oddities(drafts)), {}
    calls = [seq for seq, draft in enumerate(drafts, 1) if draft.kind == "intent"]
    for oddity in random.Random(0).sample(cases, int(len(cases) * share)):
        what = plant(drafts, oddity, watched.folder)
        commands = [["verify"], ["show", "r1"]]
        if ours(watched / "study.ledger") == HOLDS:
            odd = drafts[oddity[0]]
            call = next(seq for seq in (oddity[0] + 1, odd.ref, calls[0]) if seq in calls)
            commands += [["show", "r1", "--by", "n", "--json"], ["show", "--call", call], ["log", "--all", "--bodies"]]
            commands += [["diff", "r1", f"{other}:r1"], ["diff", f"{other}:r1", "r1", "--json"]]
            commands += [["restore", "r1", tmp_path / "restored"]]
        for found in filter(None, (crash(*command) for command in commands)):
            if crashes.setdefault(found, what) is what:
                print(f"{found}  <-  {what}", flush=True)
        shutil.rmtree(tmp_path / "restored", ignore_errors=True)
    assert not crashes


def richest_history():
    histories = (RandomHistory(seed, 70) for seed in range(12))
    return max(histories, key=lambda history: len({draft.kind for draft in history.drafts}))


@pytest.mark.parametrize("count", [6, pytest.param(sized(25, 150), marks=pytest.mark.heavy)])
def test_a_replay_never_crashes(watched, count):
    drafts = drafts_of(watched)
    cases = list(oddities(drafts))
    random.Random(0).shuffle(cases)
    crashes = []
    for oddity in cases:
        what = plant(drafts, oddity, watched.folder)
        if ours(watched / "study.ledger") == HOLDS:
            process = watched.start("replay", "--provider-disabled", "--json", env=watched.bare_env)
            try:
                stderr = process.communicate(timeout=60)[1]
            finally:
                process.kill()
            if "seals/console.py" in stderr or process.returncode not in (0, 1, 2, 3):
                crashes.append(f"{what}: {stderr.splitlines()[-4:]}")
            if not (count := count - 1):
                break
    assert not crashes, "\n".join(crashes)


def test_a_few_bytes_of_a_value_cannot_ask_for_gigabytes():
    assert from_tree({"$array": ["<U99999999", [200], ["a"] * 200]}).nbytes < 10_000
    with pytest.raises(Unusable):
        from_tree({"$fraction": ["1e999999999", None]})
