"""`ledger export --replayable`: what a reviewer gets, what stays private, and that tampering with it is caught."""

import base64
import hashlib
import json
import os
import shutil
import subprocess
import zipfile

import pytest
from markdown_it import MarkdownIt

from ledger.chain.store import Store
from ledger.credentials import unpacking
from ledger.files.project import MAX_STORED_BYTES
from samples.simulated_provider import SimulatedProvider
from seals.digests import digest_file
from seals.envelope import sign
from seals.keys import load_signer
from seals.store import read_seal
from tests.ledger.money import test_jobs as jobs
from tests.spec import verifier
from tests.support.histories import sql
from tests.support.project import ASK, Project, codes
from tests.support.provider import Provider
from tests.support.stamp_service import StampService

GENERATE = """
lines = open("data/questions.txt").read().split() + [os.environ["COLOUR"]]
replies = [ask(line, temperature=0.5, model="simulated/m") for line in lines]
open("answers.txt", "w").write("\\n".join(replies) + "\\n")
open("README.md", "w").write("An output.\\n")
"""
ANALYZE = """
import ledger
right = open("answers.txt").read().count("re:")
open("table.tex", "w").write(f"{right} right\\n")
ledger.score("right", right)
"""
QUESTION = "Is <b>it</b> [so](https://example.org) | `really`?"
LOOKALIKE = "ghp_" + "a1B2c3D4e5F6g7H8i9J0" + "k1L2m3N4o5P6q7R8"


@pytest.fixture(scope="module")
def author(tmp_path_factory):
    """r1 and r2 are drafts, r3 reuses r2 and overwrites its output, and r4 reads that. The export is in ../export."""
    base = tmp_path_factory.mktemp("author")
    with Provider() as provider, StampService(base / "service") as service:
        project = Project(base / "my étude", provider.url, base / "keys")
        project.env["COLOUR"] = "teal"
        project.write("ledger.toml", f"question = '{QUESTION}'\n[timestamp]\nurl = '{service.url}'\n")
        project.write(".gitignore", "data/\n")
        project.write("data/questions.txt", "one two")
        project.write("draft.py", "import ledger\nprint('DRAFT-idea')\nledger.score('early', 0.25)")
        project.ledger("run", "draft.py")
        project.write("generate.py", ASK + GENERATE + "open('answers.txt', 'a').write(ask('DRAFT-prompt'))")
        project.ledger("run", "generate.py")
        project.write("generate.py", ASK + GENERATE)
        project.ledger("run", "--reuse", "r2", "generate.py")
        project.write("analyze.py", ANALYZE)
        project.ledger("run", "analyze.py")
    project.said = project.ledger("export", "--replayable", "../export").stdout
    (base / "author.pem").write_text(project.command("seals", "fingerprint", "--pem").stdout)
    return project


def as_reviewer(folder, author, tmp_path):
    reviewer = Project(folder, "", tmp_path / "reviewer-keys")
    (tmp_path / "home").mkdir(exist_ok=True)
    reviewer.env = reviewer.bare_env = {**reviewer.bare_env, "HOME": str(tmp_path / "home")}
    shutil.copy(author / "../author.pem", folder)
    return reviewer


@pytest.fixture
def reviewer(author, tmp_path):
    return as_reviewer(shutil.copytree(author / "../export", tmp_path / "download"), author, tmp_path)


def everything(folder):
    """Every byte in a folder, every body unpacked, and every seal's statement."""
    found = [path.read_bytes() for path in folder.rglob("*") if path.is_file()]
    with Store(folder / "study.ledger") as store:
        found += [event.data or b"" for event in store.select()]
    seals = [*folder.glob("study.seals/*.json"), folder / "manifest.json"]
    return b"".join([*found, *(base64.b64decode(json.loads(seal.read_bytes())["payload"]) for seal in seals)])


def second_verdict(project):
    return verifier.verify(project / "study.ledger", read_seal(project / "manifest.json").signers)


def replayed(project, code=0):
    result = project.replay("--all", "--key", "author.pem", code=code)
    assert result["ok"] == (code == 0)
    return {each["revision"]: codes(each) for each in result["revisions"]}


def test_it_survives_a_zip_file_and_git_on_windows_and_replays_elsewhere(author, tmp_path):
    zipfile.ZipFile(shutil.make_archive(tmp_path / "upload", "zip", author / "../export")).extractall(tmp_path / "repo")
    (tmp_path / "ignore").write_text("*.ledger\n*.txt\n")
    settings = [f"core.excludesFile={tmp_path}/ignore", "core.autocrlf=true", "user.name=a", "user.email=a@example.org"]
    for step in ("init", "add -A", "commit -m export", "clone . ../clone"):
        git = ["git", *(word for each in settings for word in ("-c", each)), *step.split()]
        subprocess.run(git, cwd=tmp_path / "repo", check=True, capture_output=True)
    reviewer = as_reviewer(tmp_path / "clone", author, tmp_path)
    verdict = reviewer.verify("--key", "author.pem", "--tsa-cert", author / "../service/root.pem")
    assert (verdict["whole"], len(verdict["stamps"]), second_verdict(reviewer)) == (["r3", "r4"], 8, ("holds", None))
    reviewer.command("seals", "check", "--key", "author.pem")
    assert replayed(reviewer) == {"r3": [], "r4": []}
    assert (reviewer / "table.tex").read_text() == "3 right\n"
    assert "Only r3, r4" in reviewer.command("replay", "r2", code=2).stderr
    assert "nothing can be added" in reviewer.ledger("note", "mine", code=2).stderr


def test_nothing_that_only_a_withheld_revision_had_is_in_it_but_their_scores_are(author, reviewer):
    assert b"DRAFT-idea" in author.stored_bytes() and b"DRAFT-prompt" in author.stored_bytes()
    assert b"DRAFT" not in everything(reviewer.folder)
    assert reviewer.show("r1")["scores"][0]["mean"] == 0.25
    paths = str(author.folder), os.path.realpath(os.path.expanduser("~"))
    for said in ("every prompt, reply", "COLOUR", "data/questions.txt", "programs", "accounting: r1, r2", *paths):
        assert said in author.said


def test_its_readme_has_what_a_methods_section_needs_and_keeps_text_as_text(reviewer):
    text = (reviewer / "README.md").read_text()
    for fact in (
        "**These results are simulated.** r3",
        "replay --all --key author.pem",
        "| `simulated/m` | `127.0.0.1` | `m` | 3 |",
        "`temperature` `0.5`",
        "3 requests, 3 replies, 0 retries, 3 reused",
        "with no reuse",
        "`answers.txt` from r3",
        "| completed | 0 | `early` mean 0.25 (n = 1) |",
        "    httpx==",
        "`README.md` is `project.README.md`",
    ):
        assert fact in text
    html = MarkdownIt().enable("table").render(text)
    assert "Is &lt;b&gt;it&lt;/b&gt; [so](https://example.org) | `really`?" in html


def test_an_edited_file_is_caught_even_if_the_author_signs_the_manifest_again(author, reviewer, monkeypatch):
    for name in ("table.tex", "project.README.md", "generate.py"):
        (reviewer / name).write_bytes((reviewer / name).read_bytes() + b"# edited\n")
    assert codes(reviewer.verify("--key", "author.pem", code=1)) == ["changed"] * 3
    reviewer.command("seals", "check", "--key", "author.pem", code=1)
    resign(reviewer, author, monkeypatch)
    assert replayed(reviewer, 1) == {"r3": ["source_changed", "output_edited"], "r4": ["output_edited"]}


def resign(project, author, monkeypatch, **stated):
    monkeypatch.setenv("SEALS_HOME", author.env["SEALS_HOME"])
    statement = read_seal(project / "manifest.json").statement
    statement.files = {name: digest_file(project / name) for name in statement.files}
    statement.predicate |= stated
    (project / "manifest.json").write_bytes(sign(statement, load_signer()))


@pytest.mark.parametrize("kinds", ["'intent', 'return'", "'return'", "'input'", "'origin'", "'registration'"])
def test_no_part_of_a_whole_revision_can_be_withheld_even_by_its_author(kinds, author, reviewer, monkeypatch):
    last = f"SELECT max(seq) FROM events WHERE kind IN ({kinds}) GROUP BY kind"
    sql(reviewer / "study.ledger", f"UPDATE events SET body = NULL, salt = NULL WHERE seq IN ({last})")
    resign(reviewer, author, monkeypatch)
    reviewer.verify("--key", "author.pem", code=1)
    assert second_verdict(reviewer)[0] == "broken"


def test_other_tampering_is_caught(reviewer):
    first, second, *_ = sorted(reviewer.folder.glob("study.seals/*.tsr"))
    shutil.copy(first, second)
    reviewer.write("httpx.py", "")
    assert codes(reviewer.verify("--key", "author.pem", code=1)) == ["changed", "added"]
    (reviewer / "manifest.json").unlink()
    assert replayed(reviewer, 1) == {None: ["missing_body"]}


def test_private_and_outside_files_are_left_out_until_the_reviewer_is_given_them(project, tmp_path):
    project.write("ledger.toml", 'private = ["patients/**"]')
    project.write("patients/list.txt", "PRIVATE-names")
    project.write("../corpus/big.txt", "OUTSIDE-words")
    project.write("study.py", "print(len(open('patients/list.txt').read()), len(open('../corpus/big.txt').read()))")
    project.run()
    done = json.loads(project.ledger("export", "--replayable", "--json", "../else/where").stdout)
    assert {each["path"]: each["why"] for each in done["left_out"]} == {
        "../corpus/big.txt": "outside",
        "patients/list.txt": "private",
    }
    export = Project(tmp_path / "else/where", "", project.env["SEALS_HOME"])
    published = everything(export.folder)
    assert b"PRIVATE" not in published and b"OUTSIDE" not in published
    assert hashlib.sha256(b"PRIVATE-names").hexdigest() in (export / "README.md").read_text()
    assert sorted(export.replay("--sealed-sources", code=3)["unchecked"]) == ["../corpus/big.txt", "patients/list.txt"]
    export.write("patients/list.txt", "PRIVATE-names")
    export.write("../corpus/big.txt", "OUTSIDE-words")
    export.replay("--all")


@pytest.mark.heavy
def test_an_edit_in_between_stays_unchecked_when_its_writer_is_withheld(project, tmp_path):
    project.write(".gitignore", "labels.txt")
    project.write("label.py", "open('labels.txt', 'w').write('a')")
    project.write("study.py", "print(open('labels.txt').read())")
    project.ledger("run", "label.py")
    project.write("labels.txt", "b")
    project.run()
    project.ledger("export", "--replayable", "r2", "../export")
    export = Project(tmp_path / "export", "", project.env["SEALS_HOME"])
    assert export.replay(code=3)["unchecked"] == ["labels.txt"]
    assert "`labels.txt` **edited by hand** after r1" in (export / "README.md").read_text()


@pytest.mark.heavy
def test_an_export_cannot_show_an_earlier_script_in_place_of_the_one_that_ran(project, tmp_path):
    for word in ("honest", "other"):
        project.write("study.py", f"print('{word}')")
        project.run()
    project.ledger("export", "--replayable", "r1", "r2", "../export")
    export = Project(tmp_path / "export", "", project.env["SEALS_HOME"])
    export.write("study.py", "print('honest')")
    assert codes(export.replay("r2", code=1))[0] == "source_changed"


@pytest.mark.parametrize("watch", ["on", pytest.param("off", marks=pytest.mark.heavy)])
def test_what_make_only_looked_at_and_rebuilt_is_no_input_and_stays_private(watch, project, tmp_path):
    project.env["SEALTRAIL_WATCH"] = watch
    (project / "Makefile").write_text("table.txt: words.txt\n\tcp words.txt table.txt\n")
    project.write("words.txt", "DRAFT")
    project.ledger("run", "make")
    project.write("table.txt", "DRAFT, edited by hand")
    os.utime(project / "table.txt", (0, 0))
    project.write("words.txt", "final")
    assert "edited" not in project.ledger("run", "make").stderr
    project.ledger("export", "--replayable", "../export")
    assert b"DRAFT" not in everything(tmp_path / "export")
    Project(tmp_path / "export", "", project.env["SEALS_HOME"]).replay("--all")


@pytest.mark.heavy
def test_a_parquet_file_that_was_overwritten_with_no_watch_stays_private(project, tmp_path):
    project.env["SEALTRAIL_WATCH"] = "off"
    for word in ("DRAFT", "final"):
        project.write(
            "study.py", f"import pandas\npandas.DataFrame({{'x': ['{word}']}}).to_parquet('r', compression=None)"
        )
        project.run()
    project.ledger("export", "--replayable", "../export")
    assert b"DRAFT" not in everything(tmp_path / "export")


@pytest.mark.heavy
def test_an_export_inside_the_project_is_no_part_of_the_next(project, tmp_path):
    project.write("study.py", "print('DRAFT')")
    project.run()
    project.ledger("export", "--replayable", "first")
    project.edit("DRAFT", "final")
    project.run()
    project.ledger("export", "--replayable", "../second")
    assert b"DRAFT" not in everything(tmp_path / "second")


@pytest.mark.heavy
def test_a_batch_counts_as_its_requests_and_replays_even_if_its_submission_is_withheld(project, tmp_path):
    project.write("ledger.toml", jobs.PRICES)
    with SimulatedProvider() as provider:
        project.env["OPENAI_BASE_URL"] = provider.base_url
        project.write("submit.py", jobs.START + jobs.CLIENT + jobs.SUBMIT + "open('id', 'w').write(batch)")
        project.write("study.py", jobs.START + jobs.CLIENT + "batch = open('id').read()" + jobs.FETCH)
        project.ledger("run", "submit.py")
        project.run()
        project.run("--reuse", "r2")
    for folder, named in (("all", ["r1", "r2"]), ("last", ["r3"])):
        project.ledger("export", "--replayable", *named, tmp_path / folder)
        Project(tmp_path / folder, "", project.env["SEALS_HOME"]).replay("--all")
        assert "| `simulated/echo` | 50 |" in (tmp_path / folder / "README.md").read_text()
    assert "`max_tokens` `20`" in (tmp_path / "all/README.md").read_text()


def test_a_script_with_its_key_written_in_is_published_without_it_and_replays(project, tmp_path):
    project.study(f"API_KEY = '{LOOKALIKE}'\nprint(ask('one'))")
    project.run()
    project.ledger("export", "--replayable", "../export")
    assert LOOKALIKE.encode() not in everything(tmp_path / "export")
    Project(tmp_path / "export", "", project.env["SEALS_HOME"]).replay("--all")


@pytest.mark.heavy
def test_what_looks_like_a_credential_stops_it(project, tmp_path):
    """The file is too large to store, so recording never looked into it. It is searched in two pieces."""
    project.write("large.txt", ("." * (unpacking.CHUNK_BYTES - 10) + f" {LOOKALIKE} ").ljust(MAX_STORED_BYTES + 1, "."))
    project.write("study.py", "print(open('large.txt').read(1))")
    project.run()
    refusal = project.ledger("export", "--replayable", "../export", code=2).stderr
    assert "large.txt (ghp_…, 40 characters)" in refusal and LOOKALIKE not in refusal
    mine = {**project.env, "GITHUB_TOKEN": LOOKALIKE}
    refusal = project.ledger("export", "--replayable", "--allow-lookalikes", "../export", code=2, env=mine).stderr
    assert "a credential of yours" in refusal
    assert sorted(os.listdir(tmp_path)) == ["keys", project.folder.name]
    project.ledger("export", "--replayable", "--allow-lookalikes", "../export")
    assert (tmp_path / "export/large.txt").read_bytes() == (project / "large.txt").read_bytes()


def test_an_open_revision_and_one_with_a_quarantined_reply_are_refused(project):
    project.study("ask('one')", protocol='[[attest]]\nvia = "response"\nmodels = { m = "another" }')
    project.run("--register-only")
    assert "r1 is open" in project.ledger("export", "--replayable", "r1", "../export", code=2).stderr
    project.run(code=3)
    assert "quarantined" in project.ledger("export", "--replayable", "../export", code=2).stderr


APPEND = "open(name, 'a').close()\n"


@pytest.mark.parametrize(
    ("code", "watch"),
    [
        (f"{APPEND}open(name, 'w').write('final')\nprint(open(name).read())", "on"),
        pytest.param("with open(name, 'a') as f:\n f.truncate(0)\n f.write('final')", "on", marks=pytest.mark.heavy),
        pytest.param(f"{APPEND}os.truncate(name, 0)\nprint('emptied')", "off", marks=pytest.mark.heavy),
        pytest.param("os.system(f'echo a >> {name}; echo final > {name}')", "on", marks=pytest.mark.heavy),
    ],
)
def test_a_draft_stays_private_if_its_file_was_appended_to_and_then_emptied(code, watch, project, tmp_path):
    project.env["SEALTRAIL_WATCH"] = watch
    for script in ("open(name, 'a').write('DRAFT')", code):
        project.study(script, "import os\nname = 'rows.txt'\n")
        project.run()
    assert "r2 can be replayed" in project.ledger("export", "--replayable", "r2", "../export").stdout
    assert b"DRAFT" not in everything(tmp_path / "export")
    Project(tmp_path / "export", "", project.env["SEALS_HOME"]).replay("--all")


@pytest.mark.heavy
@pytest.mark.parametrize(
    "code", ["open(name, 'a').write('more')", f"{APPEND}text = open(name).read()\nopen(name, 'w').write(text[1:])"]
)
def test_a_draft_that_was_kept_or_read_is_public_and_the_export_says_so(code, project, tmp_path):
    for script in ("open(name, 'a').write('DRAFT')", code):
        project.study(script, "name = 'rows.txt'\n")
        project.run()
    assert "withheld revisions wrote: rows.txt" in project.ledger("export", "--replayable", "r2", "../export").stdout
    Project(tmp_path / "export", "", project.env["SEALS_HOME"]).replay("--all")
