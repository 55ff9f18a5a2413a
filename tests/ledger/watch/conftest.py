import pytest

from ledger.watch.client import VARIABLE, available


@pytest.fixture(scope="session")
def kernel_allows():
    return available()


@pytest.fixture
def watched(project, kernel_allows, tmp_path):
    """A project with a home folder of its own, where the kernel can watch."""
    if not kernel_allows:
        pytest.skip("this kernel allows no watch")
    return _at_home(project, tmp_path)


@pytest.fixture(params=["on", "off"])
def either(request, project, tmp_path):
    """The same, once with the watch and once without."""
    if request.param == "on":
        request.getfixturevalue("watched")
    project.env[VARIABLE], project.watched = request.param, request.param == "on"
    return _at_home(project, tmp_path)


def _at_home(project, tmp_path):
    project.home = tmp_path / "home"
    project.home.mkdir(exist_ok=True)
    project.env["HOME"] = project.bare_env["HOME"] = str(project.home)
    return project
