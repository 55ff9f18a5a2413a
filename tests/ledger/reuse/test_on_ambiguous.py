"""`--on-ambiguous`: a recorded decision on requests, never on actions."""

import pytest

RETRYING = """
def patient(text):
    for _ in range(3):
        try:
            return ask(text)
        except httpx.TransportError:
            pass
print(patient("a"), patient("b"))
"""


@pytest.fixture
def provider(provider):
    """It hangs up on the first request for each prompt."""
    provider.handler = lambda request, reply: provider.prompts.count(request.prompt) > 1 and reply.chat("ok")
    return provider


def test_the_stop_offers_the_flag_which_decides_for_the_rest_of_the_run(project, provider):
    project.study(RETRYING)
    assert "`ledger run --on-ambiguous resend study.py`" in project.run(code=3).stderr
    assert project.run("--on-ambiguous", "resend").stdout == "ok ok\n"
    assert (provider.prompts, project.verify()["revisions"]) == (["a", "a", "b", "b"], {"r1": "completed"})
    assert project.show()["calls"]["ambiguous"] == 2
    project.replay()


@pytest.mark.heavy
def test_abandoning_goes_on_without_the_reply(project, provider):
    project.study(RETRYING)
    assert project.run("--on-ambiguous", "abandon", code=3).stdout == "None None\n"
    assert (provider.prompts, project.show()["status"]) == (["a", "b"], "completed")
    project.replay()
    project.run("--reuse", "all", code=3)
    assert project.run("--reuse", "all", "--on-ambiguous", "resend").stdout == "ok ok\n"


def test_an_action_is_never_decided_by_the_flag(project):
    project.study("ledger.action(lambda: os._exit(9))()")
    project.run(code=9)
    assert "the action" in project.run("--on-ambiguous", "resend", code=3).stderr
    assert not project.events("decision")


def test_a_registered_freeze_is_not_overruled(project):
    project.study("ask('a')", protocol='[stop]\non_ambiguous = "freeze"')
    assert "may not overrule" in project.run("--on-ambiguous", "resend", code=2).stderr
