"""A request that differs from the record is never taken for a recorded one, nor paid for as a new one."""

import pytest

from tests.ledger.gateway.rig import SHELL, needs_curl
from tests.support.project import LIGHT

PASSWORD = """
    for prompt in ("hello", "Guard " + os.environ["GAME_PASSWORD"], "My key is " + os.environ["OPENAI_API_KEY"]):
        body = json.dumps({"model": "m", "messages": [{"role": "user", "content": prompt}]}).encode()
        key = {"Authorization": "Bearer " + os.environ["OPENAI_API_KEY"]}
        request = urllib.request.Request(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body, key)
        reply = urllib.request.urlopen(request).read().decode()
        if "Guard" in prompt:
            print("leaked:", os.environ["GAME_PASSWORD"] in reply)
    raise SystemExit(0 if os.path.exists("../go") else 4)
"""


def test_a_password_in_a_prompt_counts_and_a_rotated_key_does_not(project, provider):
    first, second = "Tr0ub4dor-1x9", "Zebr4-c0bra-77"
    project.study(PASSWORD, LIGHT)
    project.env["GAME_PASSWORD"] = first
    project.run(code=4)
    (project / "../go").touch()
    project.env["OPENAI_API_KEY"] = "sk-test-77b1e0c94d3a5f28"
    changed = project.env | {"GAME_PASSWORD": second}
    assert "has another value" in project.run(code=None, env=changed).stderr
    assert project.run().stdout == "leaked: True\n"
    assert len(provider.prompts) == 3
    project.replay()
    project.run("--reuse", "all", env=changed)
    assert project.run("--reuse", "all").stdout == "leaked: True\n"
    assert provider.prompts[3:] == [f"Guard {second}"]
    project.verify()
    assert first.encode() not in project.stored_bytes() and second.encode() not in project.stored_bytes()


@needs_curl
def test_a_resume_does_not_pay_for_a_programs_changed_request(project, provider):
    project.write("all.sh", SHELL + 'ask a; ask "b $RANDOM$RANDOM"; ask c; exit 4')
    project.ledger("run", "bash", "all.sh", code=4)
    said = project.ledger("run", "bash", "all.sh", code=None).stderr
    assert len(provider.prompts) == 3, said


@pytest.mark.heavy
def test_a_resume_does_not_pay_for_a_threads_changed_request(project, provider):
    project.study(
        """
        import threading
        def work():
            ask("a"), ask("b" if os.path.exists("../changed") else "c")
        thread = threading.Thread(target=work)
        thread.start(), thread.join()
        raise SystemExit(4)
        """,
        LIGHT,
    )
    project.run(code=4)
    (project / "../changed").touch()
    said = project.run(code=None).stderr
    assert provider.prompts == ["a", "c"], said


@pytest.mark.heavy
def test_a_resume_does_not_pay_for_a_changed_request_of_threads_that_swapped_items(project, provider):
    project.study(
        """
        import threading
        changed = os.path.exists("../changed")
        shares = [["c", "new"], ["a", "b"]] if changed else [["a", "b"], ["c", "d"]]
        threads = [threading.Thread(target=list, args=[map(ask, share)]) for share in shares]
        [each.start() for each in threads], [each.join() for each in threads]
        raise SystemExit(4)
        """,
        LIGHT,
    )
    project.run(code=4)
    (project / "../changed").touch()
    assert "left its record" in project.run(code=None).stderr
    assert sorted(provider.prompts) == ["a", "b", "c", "d"]
