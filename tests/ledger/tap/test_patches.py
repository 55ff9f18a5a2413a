"""The table of patches is complete and true, and a library that has changed is refused in plain words."""

import ast
import json
import re
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

import pytest

from ledger.tap import patches
from tests.support.project import LIGHT

TAP = Path(patches.__file__).parent
OPTIONAL = {"_wrap_proxy_error"}
"""Used only behind a test that it exists."""
PUBLIC = {"_getframe", "_exit", "_replace", "_asdict", "_fields"}


@pytest.mark.parametrize("name", [name for name, needed in patches.PATCHES.items() if needed])
def test_the_installed_library_has_every_name(name):
    if find_spec(name.partition(".")[0]) is None:
        pytest.skip(f"{name} isn't installed")
    assert patches.missing(name, import_module(name)) == []


@pytest.mark.parametrize("name", ["Popen._gone", "Popen#_gone", "Popen._execute_child(gone)", "os:_gone", "gone:x"])
def test_each_kind_of_name_can_be_found_missing(name):
    assert not patches.has(import_module("subprocess"), name)


def test_every_private_name_that_the_tap_reads_from_another_object_is_in_the_table():
    nodes = [node for file in TAP.rglob("*.py") for node in ast.walk(ast.parse(file.read_text("utf-8")))]
    attributes = [node for node in nodes if isinstance(node, ast.Attribute) and re.match("_[^_]", node.attr)]
    of_self = [node for node in attributes if getattr(node.value, "id", "") in ("self", "cls")]
    read = {node.attr for node in attributes if isinstance(node.ctx, ast.Load)}
    ours = {node.attr for node in of_self if isinstance(node.ctx, ast.Store)}
    ours |= {node.name for node in nodes if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef)}
    listed = set(re.findall(r"\w+", " ".join(patches.PATCHES.values())))
    unlisted = {name for name in read - ours - listed - PUBLIC - OPTIONAL if not name.startswith("_sealtrail")}
    assert not unlisted, "Add these to ledger/tap/patches.py."


def test_every_patched_module_is_in_the_table(project):
    project.study(
        """
        import json, sys
        hooks = sys.modules["ledger.tap.hooks"]
        print(json.dumps([*hooks._on_import, *hooks._checked]), file=sys.stderr)
        raise SystemExit(4)
        """,
        "",
    )
    for _ in ("run", "resume"):
        (line,) = (line for line in project.run(code=4).stderr.splitlines() if line.startswith("["))
        assert set(json.loads(line)) - set(patches.PATCHES) == set(), "Add these to ledger/tap/patches.py."


def test_a_library_that_lacks_a_name_is_refused_even_if_the_study_catches_errors(project, provider, tmp_path):
    library = tmp_path / "site-packages/httpx.py"
    library.parent.mkdir()
    library.write_text('__version__ = "9.0"\nclass HTTPTransport: pass')
    project.study("try:\n    import httpx\nexcept Exception:\n    pass\nask('a')", LIGHT)
    said = project.run(code=2, env=project.env | {"PYTHONPATH": str(library.parent)}).stderr
    assert "can't record httpx 9.0: httpx has no `HTTPTransport.handle_request`" in said
    assert "Traceback" not in said and not provider.requests


def test_the_studys_own_module_may_have_a_patched_librarys_name(project):
    project.write("requests.py", "PROMPTS = ['a']")
    project.study("import requests\nask(requests.PROMPTS[0])", LIGHT)
    project.run()
