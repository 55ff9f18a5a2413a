"""A replay sends nothing, even where no kernel guards it."""

import pytest

from tests.support.project import LIGHT


@pytest.mark.parametrize(
    ("line", "watch", "code"),
    [
        ("python -S worker.py", "off", 2),
        ("flag=-S; python $flag worker.py", "on", 2),
        pytest.param("flag=-S; python $flag worker.py", "off", 1, marks=pytest.mark.heavy),
    ],
)
def test_a_shell_that_starts_an_untapped_python_is_not_replayed(project, provider, line, watch, code):
    project.write("worker.py", LIGHT.replace('os.environ["OPENAI_BASE_URL"]', repr(provider.url)) + 'print(ask("a"))')
    project.write("all.sh", line)
    project.ledger("run", "bash", "all.sh", code=None, env=project.env | {"SEALTRAIL_WATCH": watch})
    if watch == "on" and not project.events("uncaptured"):
        pytest.skip("needs the watch")
    done = project.command("replay", code=code, env=project.bare_env | {"SEALTRAIL_GUARD": "audit"})
    assert "keep a replay from sending" in " ".join((done.stdout + done.stderr).split()) and len(provider.requests) == 1
