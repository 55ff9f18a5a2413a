"""The verdict covers every file and every process of a study, with the kernel's watch and without it."""

import shutil

import pytest

from tests.replay.conftest import guarded_by
from tests.support.project import Project, codes

WITH, WITHOUT = ("on", "mounts"), ("off", "landlock")
IDS = ["watch and mounts", "neither"]
BARS = "import time\nfrom tqdm import tqdm\n"


@pytest.fixture(params=[WITH, pytest.param(WITHOUT, marks=pytest.mark.heavy)], ids=IDS)
def project(project, request):
    project.env["SEALTRAIL_WATCH"] = request.param[0]
    return guarded_by(project, request.param[1])


def found(receipt):
    return [(each["code"], each.get("path")) for each in receipt["findings"]]


def copied(project, folder):
    copy = Project(folder, "", project.bare_env["SEALS_HOME"])
    copy.bare_env = project.bare_env
    return copy


# Arrow opens its files in C, and is several times quicker to import than pandas.
PARQUET = """
    import pyarrow as pa, pyarrow.parquet as pq
    gold = pq.read_table("DATA/gold.parquet")["answer"].to_pylist()
    pq.write_table(pa.table({"accuracy": [sum(gold) / 5]}), "RESULTS/results.parquet")
"""


def write_gold(path, answers):
    arrow, parquet = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
    path.parent.mkdir(parents=True, exist_ok=True)
    parquet.write_table(arrow.table({"answer": answers}), path)


def test_parquet_files_are_inputs_and_outputs(project, tmp_path):
    write_gold(project / "gold.parquet", [1, 1, 1, 0, 0])
    project.study(PARQUET.replace("DATA/", "").replace("RESULTS/", ""), start="")
    project.run()
    receipt = project.replay()
    assert receipt["outputs_compared"] == 1 and receipt["watch"] == (project.env["SEALTRAIL_WATCH"] == "on")

    elsewhere = copied(project, tmp_path / "elsewhere")
    shutil.copy(project / "study.ledger", elsewhere.folder)
    shutil.copytree(project / "study.seals", elsewhere / "study.seals")
    assert elsewhere.replay("--sealed-sources")["outputs_compared"] == 1

    sealed = (project / "results.parquet").read_bytes()
    write_gold(project / "results.parquet", [1])
    assert found(project.replay(code=1)) == [("output_edited", "results.parquet")]
    (project / "results.parquet").write_bytes(sealed)
    write_gold(project / "gold.parquet", [1, 1, 1, 1, 1])
    assert found(project.replay(code=1))[0] == ("input_changed", "gold.parquet")
    assert found(project.replay("--allow-changed-sources", code=1)) == [("output_differs", "results.parquet")]


@pytest.mark.heavy
def test_data_and_results_beside_the_project(project, tmp_path):
    write_gold(tmp_path / "data/gold.parquet", [1, 1, 1, 0, 0])
    (tmp_path / "results").mkdir()
    project.study(PARQUET.replace("DATA", "../data").replace("RESULTS", "../results"), start="")
    project.run()
    receipt = project.replay()
    assert (receipt["outputs_compared"], receipt["outside"]) == (1, ["../data/gold.parquet"])
    write_gold(tmp_path / "data/gold.parquet", [1, 1, 1, 1, 1])
    assert found(project.replay(code=1))[0] == ("input_changed", "../data/gold.parquet")


@pytest.mark.heavy
def test_an_edited_output_is_found_whatever_its_name_and_whichever_step_wrote_it(project):
    project.write(".gitignore", "ignored.txt")
    project.write(
        "generate.py", 'for name in "answers.txt", "acc_by_token.json", "ignored.txt": open(name, "w").write("60")'
    )
    project.write("analyze.py", 'open("table.tex", "w").write(open("answers.txt").read() + "%")')
    project.ledger("run", "generate.py")
    project.ledger("run", "analyze.py")
    assert project.replay()["outputs_compared"] == 1
    project.ledger("run", "--register-only", "analyze.py")
    for name in ("answers.txt", "acc_by_token.json", "ignored.txt", "table.tex"):
        project.write(name, "100")
    assert {path for code, path in found(project.replay("r1", code=1)) if code == "output_edited"} >= {
        *("answers.txt", "acc_by_token.json", "ignored.txt")
    }
    assert ("output_edited", "table.tex") in found(project.replay("r2", code=1))
    assert "output_edited" in codes(project.replay(code=1))


def test_the_outputs_of_a_run_that_failed_and_was_frozen(project):
    project.study('open("out.txt", "w").write("60%")\nprint("partial")\nraise SystemExit(1)', start="")
    project.run(code=1)
    project.ledger("freeze", "--reason", "gave up", code=None)
    assert project.replay()["outputs_compared"] == 1
    project.write("out.txt", "100%")
    assert codes(project.replay(code=1)) == ["output_edited"]
    project.edit("60%", "100%")
    project.edit("partial", "whole")
    assert codes(project.replay("--allow-changed-sources", code=1)) == ["output_differs", "print_differs"]


POOL = """
    import sys
    from concurrent.futures import ThreadPoolExecutor
    with ThreadPoolExecutor(3) as pool:
        ranking = sorted(pool.map(ask, [f"{sys.argv[1]} {n}" for n in range(4)]), reverse=False)
    with open(f"ranking-{sys.argv[1]}.txt", "w") as file:
        file.writelines(f"{line}\\n" for line in ranking)
    print(ranking)
"""


@pytest.mark.parametrize("joint", [pytest.param(";", marks=pytest.mark.heavy), "&"], ids=["in series", "side by side"])
def test_children_of_a_shell_with_a_pool_each_and_a_ranking_that_is_reversed(project, joint):
    project.study(POOL)
    project.ledger("run", "bash", "-c", f"python study.py a {joint} python study.py b; wait")
    assert project.replay()["reconstructed_llm_requests"] == 8
    project.edit("reverse=False", "reverse=True")
    differing = found(project.replay("--allow-changed-sources", code=1))
    assert differing[:2] == [("output_differs", "ranking-a.txt"), ("output_differs", "ranking-b.txt")]


@pytest.mark.parametrize(
    ("module", "code"),
    [
        ("logging", 'logging.basicConfig(filename="results.txt"); logging.warning(VALUE)'),
        ("rich", "rich.print(VALUE)"),
        pytest.param("h5py", 'h5py.File("r.h5", "w").create_dataset("x", data=VALUE)', marks=pytest.mark.heavy),
    ],
    ids=["logging", "rich", "HDF5"],
)
def test_a_value_that_differs_in_each_run_never_passes(project, module, code):
    pytest.importorskip(module)
    project.study(f'import {module}\nVALUE = int.from_bytes(open("/dev/urandom", "rb").read(7))\n{code}', start="")
    project.run()
    assert not project.replay(code=None)["ok"]


@pytest.mark.heavy
def test_make_runs_again_the_steps_that_it_ran_even_in_a_fresh_checkout(project, tmp_path):
    if shutil.which("make") is None:
        pytest.skip("there is no make")
    project.study('open("answers.txt", "w").write(ask(open("question.txt").read()))')
    project.write("question.txt", "why")
    project.write("table.sh", "tr a-z A-Z < answers.txt > table.txt")
    rules = "all: table.txt\nanswers.txt: study.py question.txt\n\tpython study.py\n"
    (project / "Makefile").write_text(rules + "table.txt: answers.txt table.sh\n\tsh table.sh\n")
    project.ledger("run", "make", "all")
    project.write("table.sh", "tr a-z A-Z < answers.txt | rev > table.txt")
    project.ledger("run", "make", "all")
    checkout = copied(project, tmp_path / "checkout")
    shutil.copytree(project.folder, checkout.folder, copy_function=shutil.copy, dirs_exist_ok=True)
    (checkout / "question.txt").touch()
    receipt = checkout.replay()
    assert (receipt["reconstructed_llm_requests"], receipt["outputs_compared"]) == (0, 1)
    if receipt["watch"]:  # nothing else sees that a shell reads table.sh
        assert checkout.replay("r1", "--sealed-sources")["reconstructed_llm_requests"] == 1
    else:
        assert found(checkout.replay("r1", code=1))[0] == ("input_changed", "table.sh")


@pytest.mark.heavy
def test_pytest_replays_after_a_second_run_and_a_new_failure_is_shown(project):
    project.study('def test_answer(): assert ask("a") == "re: a"')
    for _ in range(2):
        project.ledger("run", "-m", "pytest", "study.py")
    project.replay()
    project.edit("def test_answer", "def test_sums(): assert 1 + 1 == 3\ndef test_answer")
    [finding] = project.replay("--allow-changed-sources", code=1)["findings"]
    assert "FAILED study.py::test_sums" in finding["message"]


@pytest.mark.heavy
def test_files_that_the_study_never_reads_are_not_laid_out(project):
    project.study('print(os.stat("corpus/9.txt").st_size, os.lstat("corpus/9.txt").st_ctime_ns)', start="import os\n")
    (project / "corpus").mkdir()
    for number in range(5001):
        (project / f"corpus/{number}.txt").touch()
    project.run()
    project.replay()  # a copy of the file would have another ctime


@pytest.mark.heavy
def test_pandas_writes_and_reads_parquet_at_an_absolute_path(project):
    pytest.importorskip("pyarrow")
    path = str(project / "results.parquet")
    code = f'pd.DataFrame({{"accuracy": [0.6]}}).to_parquet({path!r})\nprint(pd.read_parquet({path!r}))'
    project.study(code, start="import pandas as pd\n")
    project.run()
    (project / "results.parquet").unlink()
    assert project.replay()["outputs_compared"] == 1 and not (project / "results.parquet").exists()


@pytest.mark.heavy
def test_what_a_shell_changes_in_place_is_put_back(project, home):
    project.write("paper.tex", "runs: \n")
    project.ledger("run", "sh", "-c", "sed -i 's/$/I/' paper.tex")
    project.replay()
    project.ledger("run", "sh", "-c", "sed -i 's/$/V/' paper.tex")
    shutil.rmtree(home / ".cache/sealtrail/originals", ignore_errors=True)
    project.replay()
    if project.env["SEALTRAIL_WATCH"] == "off":
        assert project.replay("r1", "--sealed-sources", code=3)["unchecked"] == ["paper.tex"]


def test_a_temporary_file_with_no_name_is_no_output(project):
    project.study('import tempfile\nprint(tempfile.TemporaryFile(dir="..").write(b"x"))', start="")
    project.run()
    assert project.replay()["outputs_compared"] == 0


@pytest.mark.heavy
def test_a_program_may_print_its_folder_and_a_script_may_send_its_progress_bar_to_a_file(project):
    pytest.importorskip("tqdm")
    project.study('for n in tqdm(range(3)): print(f"  score {n}", end="; "), time.sleep(0.12)', start=BARS)
    project.ledger("run", "sh", "-c", "pwd; python -u study.py > job.out 2>&1")
    project.replay()
    project.edit("{n}", "{n % 2}")
    assert found(project.replay("--allow-changed-sources", code=1)) == [("output_differs", "job.out")]


@pytest.mark.heavy
def test_a_study_that_fails_for_want_of_mounts_is_unchecked(project, tmp_path):
    project.ledger("run", "sh", "-ec", f"t={tmp_path}/scratch; echo 1 > $t; cat $t; rm $t")
    project.replay(code=0 if project.env["SEALTRAIL_WATCH"] == "on" else 3)
