"""Files, folders and locales as people have them."""

import json
import unicodedata

import pytest

from tests.faults.studies import START
from tests.support.project import Project, codes

ASK = START.replace('answer, mark = reply.split("#")', "answer, mark = reply, ''")
QUESTION = "Le café aide-t-il ? 日本語"
NFC, NFD = (unicodedata.normalize(form, "données été") for form in ("NFC", "NFD"))


def as_on_windows(path):
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))


def test_a_protocol_a_script_keys_and_seals_with_bom_and_crlf(project, provider, tmp_path):
    protocol = f'question = "{QUESTION}"\nmethods = """\none\ntwo"""\n[budget]\ncalls = 1\n'
    project.study('import helper\nledger.fact("f", ask(helper.TEXT))', ASK, protocol)
    project.write("helper.py", 'TEXT = """é\nb"""\n')
    public = tmp_path / "author.pem"
    project.command("seals", "keygen")
    public.write_text(project.command("seals", "fingerprint", "--pem").stdout)
    for path in (*project.folder.iterdir(), tmp_path / "keys/signing-key.pem", public):
        as_on_windows(path)
    project.run()
    assert provider.prompts == ["é\nb"]
    registered = project.events("registration")[0].body["protocol"]
    assert (registered["question"], registered["methods"], registered["budget"]["calls"]) == (QUESTION, "one\ntwo", 1)

    for path in (project / "study.seals").iterdir():
        as_on_windows(path)
    project.ledger("note", "added to seals that were saved again")
    for env in (project.env, project.bare_env):
        env["SEALS_HOME"] = str(tmp_path / "a reviewer")
    assert codes(project.verify(code=3)) == ["untrusted_key"]
    project.verify("--key", public)
    project.command("seals", "check", "--key", public)
    assert project.replay("--key", public)["scientific_facts_recomputed"] == 1


def test_a_script_whose_line_ends_git_changed_is_a_finding_that_names_the_cause(project):
    project.study('ask("a")', ASK)
    project.run()
    (project / "study.py").write_bytes((project / "study.py").read_bytes().replace(b"\n", b"\r\n"))
    assert "line end" in project.command("seals", "check", code=1).stdout
    assert codes(project.replay(code=1)) == ["source_changed"]
    project.replay("--sealed-sources")


def test_a_protocol_in_utf16_is_refused_by_name(project, provider):
    project.study('ask("a")', ASK)
    (project / "ledger.toml").write_text("[budget]\ncalls = 0\n", encoding="utf-16")
    assert "UTF-8" in project.run(code=2).stderr
    assert not provider.requests


@pytest.mark.parametrize(
    "locale",
    [pytest.param({"LC_ALL": "C.UTF-8"}, marks=pytest.mark.heavy), {"LC_ALL": "C", "PYTHONUTF8": "0"}],
    ids=["UTF-8", "C"],
)
@pytest.mark.parametrize("name", [pytest.param("plain", marks=pytest.mark.heavy), NFD], ids=["ASCII", "NFD"])
def test_names_and_text_through_every_command(tmp_path, provider, locale, name):
    project = Project(tmp_path / f"my {name}", provider.url, tmp_path / f"keys {name}")
    project.write(f"{name}/in {name}.txt", QUESTION)
    project.study(
        """
        import glob
        (source,) = glob.glob("*/in *.txt")
        with open(source, encoding="utf-8") as file, open(source + ".out", "a", encoding="utf-8") as out:
            with ledger.task(language="français"):
                out.write(ledger.fact("réponse", ask(file.read())))
        if os.path.exists("../armed"):
            os.remove("../armed")
            os.kill(os.getpid(), 9)
        """,
        ASK,
        f'question = "{QUESTION}"',
    )
    usual = dict(project.bare_env)
    for env in (project.env, project.bare_env):
        env.update(locale)
    (tmp_path / "armed").touch()
    project.run(code=137)
    project.run()
    output = project / f"{name}/in {name}.txt.out"
    assert provider.prompts == [QUESTION] and output.read_text("utf-8") == f"re: {QUESTION}"
    project.verify()
    assert project.show()["status"] == "completed"
    assert "r1" in project.ledger("show").stdout
    assert project.replay()["outputs_compared"] == 1
    assert json.loads(project.command("seals", "check", "--json").stdout)["files"] == 4
    project.command("replay", "--provider-disabled", env=usual)

    project.write(f"{name}/in {name}.txt", "autre thé")
    assert "input_changed" in codes(project.replay(code=1))
    project.run()
    assert "autre th" in project.ledger("diff", "r1", "r2", code=None).stdout


def test_two_names_that_differ_only_in_their_normal_form_are_two_files(project, provider):
    project.write(NFC, "composed")
    if (project / NFD).exists():
        pytest.skip("this file system takes the two names for one")
    project.write(NFD, "decomposed")
    project.study(f"for name in {[NFC, NFD]}: ask(open(name).read())", ASK)
    project.run()
    assert provider.prompts == ["composed", "decomposed"]
    project.replay()
    project.write(NFD, "changed")
    found = json.loads(project.command("seals", "check", "--json", code=1).stdout)["findings"]
    assert [finding["path"] for finding in found] == [NFD]


def test_a_revision_that_was_registered_with_no_watch_and_runs_with_one(project):
    project.write("notes.txt", "nothing reads this")
    project.write("study.py", "print(1)")
    project.run("--register-only", env=project.env | {"SEALTRAIL_WATCH": "off"})
    project.run()
    assert project.events("output") == [] and project.replay()["findings"] == []
