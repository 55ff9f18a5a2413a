"""Each way in which a study can leave its record is a finding."""

import shutil

import pytest

from tests.support.project import Project, codes
from tests.support.provider import Provider, refusing_socket

STUDY = """
    import json
    def legal(x):
        if x > 5:
            raise ledger.Rejected("too large")
    @ledger.action(check=legal)
    def measure(x):
        return 2 * x
    def trial(n):
        ask(f"trial {n}")
        ledger.score("right", 1)
        return n + 10
    answer = ask("Name the largest planet today")
    with ledger.task(phase="fit"):
        ledger.fact("size", measure(3))
    ledger.map(trial, [{"n": 0}, {"n": 1}])
    ask("last")
    json.dump({"answer": answer, "scale": 1}, open("out.json", "w"))
    print("the result is good")
    # END
"""


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    folder = tmp_path_factory.mktemp("findings")
    with Provider() as provider:
        project = Project(folder / "first", provider.url, folder / "keys")
        project.study(STUDY)
        project.run()
    return project


@pytest.fixture
def copy(recorded, tmp_path):
    shutil.copytree(recorded.folder, tmp_path / "copy")
    return Project(tmp_path / "copy", "", recorded.bare_env["SEALS_HOME"])


SWALLOW = 'try:\n    answer = ask("Name the smallest planet today")\nexcept BaseException:\n    os._exit(0)\n#'
CHANGES = {
    "a word": ("largest", "smallest", ["request_differs"], "messages[0].content: Name the [-largest-]{+smallest+}"),
    "a swallowed stop": ("answer = ask(", SWALLOW, ["request_differs"], "smallest"),
    "one too many": ("# END", 'ask("last")', ["request_extra"], "recorded once, and its return is used up"),
    "never made": ('ask("last")', "", ["request_missing"], "never asked for it"),
    "a cold cache": ("# END", 'client.get("http://127.0.0.1:1/vocab.bin")', ["request_extra"], "/vocab.bin was never"),
    "a fact": ("measure(3))", "measure(3) + 1)", ["fact_differs"], "'size'"),
    "a renamed fact": ('"size"', '"mass"', ["fact_extra", "fact_missing"], "'mass'"),
    "a score": ('"right", 1', '"right", 1 - n', ["score_differs"], "'right'"),
    "a verdict": ("x > 5", "x > 2", ["action_verdict_differs"], "was accepted, and its check now rejects it"),
    "an action's argument": ("measure(3)", "measure(4)", ["action_differs"], "3 became 4"),
    "a cell's value": ("n + 10", "10", ["cell_differs"], "11"),
    "a schedule": ('{"n": 1}', '{"n": 2}', ["schedule_differs"], "Its cells"),
    "an output": ('"scale": 1', '"scale": 2', ["output_differs"], "[-1-]{+2+}"),
    "an output's name": ("out.json", "put.json", ["output_missing", "output_extra"], "The run wrote it"),
    "printed text": ("is good", "is bad", ["print_differs"], "[-good-]{+bad+}"),
    "a crash": ("# END", "1 / 0", ["study_failed"], "ZeroDivisionError"),
    "curl": ("# END", 'try: os.system("curl -V")\nexcept OSError: pass', ["action_extra"], "<program>"),
}


@pytest.mark.parametrize(("old", "new", "expected", "words"), CHANGES.values(), ids=CHANGES)
def test_a_change_is_found_and_named(copy, old, new, expected, words):
    copy.edit(old, new)
    receipt = copy.replay("--allow-changed-sources", code=1)
    assert codes(receipt) == expected
    assert words in receipt["findings"][0]["message"]
    assert not receipt["ok"] and receipt["allow_changed_sources"] and not receipt["source_and_evidence_seals"]


def test_a_finding_names_its_task_and_event_also_in_junit(copy, tmp_path):
    copy.edit("measure(3))", "measure(3) + 1)")
    [finding] = copy.replay("--allow-changed-sources", "--junit", tmp_path / "junit.xml", code=1)["findings"]
    assert "phase" in finding["task"] and finding["seq"] == copy.events("fact")[0].seq
    assert "fact_differs" in (tmp_path / "junit.xml").read_text()


def test_a_swallowed_connection_is_denied_and_named(copy):
    with refusing_socket() as sock:
        sock.listen(), sock.setblocking(False)
        address = sock.getsockname()
        copy.edit("# END", f"import socket\ntry: socket.create_connection({address}).send(b'x')\nexcept OSError: pass")
        receipt = copy.replay("--allow-changed-sources", code=1)
        with pytest.raises(BlockingIOError):
            sock.accept()
    assert codes(receipt) == ["outgoing_connection"]
    assert receipt["guard"]["denied"] == [f"127.0.0.1:{address[1]}"]


def test_a_copy_replays_with_every_count_and_is_left_as_it_was(copy):
    (copy / "out.json").unlink()
    before = copy.snapshot()
    receipt = copy.replay()
    counts = ("reconstructed_llm_requests", "accepted_replays_inert", "scientific_facts_recomputed")
    counts += ("scores_recomputed", "outputs_compared", "scheduled_rows")
    assert [receipt[name] for name in counts] == [4, 1, 1, 2, 1, 2]
    assert receipt["source_and_evidence_seals"] and receipt["accounting"] and not receipt["notes"]
    assert copy.snapshot() == before


def test_a_changed_source_is_a_finding_unless_the_sealed_one_is_run(copy):
    copy.edit("# END", "# a comment")
    assert codes(copy.replay(code=1)) == ["source_changed"]
    (copy / "study.py").unlink()
    receipt = copy.replay("--sealed-sources")
    assert receipt["sealed_sources"] and receipt["reconstructed_llm_requests"] == 4


def test_sealed_sources_under_an_untrusted_key_run_nothing(copy, tmp_path):
    copy.bare_env["SEALS_HOME"] = str(tmp_path / "a reviewer")
    receipt = copy.replay("--sealed-sources", code=3)
    assert "not_replayed" in codes(receipt) and receipt["guard"] == {}
    assert copy.replay("--sealed-sources", "--key", next(copy.folder.glob("study.seals/*.pem")))["ok"]


def test_a_volatile_output_is_skipped_and_disclosed(copy):
    copy.edit('"scale": 1', '"scale": 2')
    receipt = copy.replay("--allow-changed-sources", "--volatile", "*.json")
    assert (receipt["volatile"], receipt["outputs_compared"]) == (["*.json"], 0)


def test_an_audits_checks_are_in_the_receipt(copy):
    checks = """
        import numpy
        def check_count(revision): return 7
        def check_quiet(revision): pass
        def check_false(revision): return numpy.float64(1) > 2
        def check_raises(revision): assert 1 > 2
    """
    copy.write("audit.py", checks)
    receipt = copy.replay("--audit", "audit.py", code=1)
    assert receipt["checks"] == {"count": 7, "quiet": True, "false": False, "raises": False}
    assert codes(receipt) == ["audit_failed"] * 2 and len(receipt["audit"]["sha256"]) == 64


def test_an_output_edited_after_the_run_is_a_finding(copy):
    copy.write("out.json", "{}")
    assert codes(copy.replay(code=1)) == ["output_edited"]


def test_an_open_revision_and_an_empty_one_are_inconclusive(project):
    project.study("pass", start="")
    project.run(code=3)
    assert codes(project.replay(code=3)) == ["nothing_to_check"]
    project.study('ask("a"); raise SystemExit(5)')
    project.run(code=5)
    assert codes(project.replay(code=3)) == ["open_revision"]
