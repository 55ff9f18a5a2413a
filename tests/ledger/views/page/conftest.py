"""One browser, and one ledger with a revision for each kind of study."""

import shutil

import pytest

from tests.ledger.views.page import studies
from tests.support.browser import chromium
from tests.support.pages import Page, viewing
from tests.support.project import Project
from tests.support.provider import Provider


@pytest.fixture(scope="package")
def running_browser(tmp_path_factory):
    with chromium(tmp_path_factory.mktemp("profile")) as running:
        yield running


@pytest.fixture
def browser(running_browser):
    """A test fails if the page's script did, or if the page broke its own policy."""
    running_browser.get_log("browser")
    yield running_browser
    running_browser.get("about:blank")
    assert [entry["message"] for entry in running_browser.get_log("browser") if entry["source"] != "network"] == []


@pytest.fixture(scope="package")
def recorded(tmp_path_factory):
    """r1 and r2 ran two arms, r3 froze on a quarantined reply, and r4 is a pipeline with no `import ledger`."""
    base = tmp_path_factory.mktemp("page")
    with Provider(studies.answer) as provider:
        project = Project(base / "my étude", provider.url, base / "keys")
        project.study(studies.ARMS, protocol=studies.PROTOCOL)
        project.run()
        project.edit("quick", "slow")
        project.run()
        project.study(studies.FREEZING, protocol=studies.PROTOCOL + studies.ATTESTED)
        project.run(code=3)
        for name, text in studies.PIPELINE.items():
            project.write(name, text)
        project.ledger("run", "bash", "all.sh")
    project.ledger("report", "r1", "-o", base / "saved.html")
    return project


@pytest.fixture
def copy(recorded, tmp_path):
    return Project(shutil.copytree(recorded.folder, tmp_path / "copy"), "", recorded.env["SEALS_HOME"])


@pytest.fixture(scope="package")
def served_url(recorded):
    with viewing(recorded) as url:
        yield url


@pytest.fixture
def saved(browser, recorded):
    return Page(browser, (recorded.folder.parent / "saved.html").as_uri())


@pytest.fixture
def served(browser, served_url):
    return Page(browser, served_url)


@pytest.fixture(params=["saved", pytest.param("served", marks=pytest.mark.heavy)])
def page(request):
    """Each of the two pages in turn."""
    return request.getfixturevalue(request.param)


@pytest.fixture
def report(browser, tmp_path):
    """Saves a project's page and opens it."""

    def save(project, *arguments, code=0):
        project.ledger("report", *arguments, "-o", tmp_path / "page.html", code=code)
        return Page(browser, (tmp_path / "page.html").as_uri()).open()

    return save
