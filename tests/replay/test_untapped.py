"""A replay sends nothing, even where no kernel guards it."""

import pytest

from tests.support.project import LIGHT


@pytest.mark.parametrize(("line", "watch"), [("python -S worker.py", "off"), ("flag=-S; python $flag worker.py", "on")])
def test_a_shell_that_starts_an_untapped_python_is_not_replayed(project, provider, line, watch):
    project.write("worker.py", LIGHT.replace('os.environ["OPENAI_BASE_URL"]', repr(provider.url)) + 'print(ask("a"))')
    project.write("all.sh", line)
    project.ledger("run", "bash", "all.sh", code=None, env=project.env | {"SEALTRAIL_WATCH": watch})
    if watch == "on" and not project.events("uncaptured"):
        pytest.skip("needs the watch")
    done = project.command("replay", code=2, env=project.bare_env | {"SEALTRAIL_GUARD": "audit"})
    assert "keep a replay from sending" in done.stderr and len(provider.requests) == 1
