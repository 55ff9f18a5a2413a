import pytest

from tests.support.project import Project
from tests.support.provider import Provider


@pytest.fixture
def provider():
    with Provider() as running:
        yield running


@pytest.fixture
def project(tmp_path, provider):
    return Project(tmp_path / "my étude", provider.url, tmp_path / "keys")
